"""Networks with their losses, as the training loop takes them."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_staging.fusion.opinion import probability, uncertainty
from merit_staging.views.layout import WINDOW_PX
from merit_training.networks.merit import Merit, crop_local
from merit_training.staging.corrupt import corrupt
from merit_training.staging.losses import opinion_loss, overall_loss
from merit_training.staging.settings import Settings

Batch = tuple[Tensor, Tensor]  # regions of interest [N, 160, 160], and their classes
Prediction = tuple[Tensor, Tensor]  # uncalibrated probabilities [N, K], and uncertainty [N]
_CORRUPTION_WEIGHT = 10.0  # as much as all the views' losses together


class Learner(nn.Module):
    """Anything that learns classes from regions of interest."""

    base_rate: Tensor
    training_cases: int  # set before the first step
    replayable = False  # as a CUDA graph

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("base_rate", torch.tensor(base_rate), persistent=False)

    def forward(self, batch: Batch, done: float) -> Tensor:
        """The loss, with the share `done` of the run behind it."""
        raise NotImplementedError

    def predict(self, rois: Tensor) -> Prediction:
        raise NotImplementedError

    def opinion(self, evidence: Tensor) -> Prediction:
        return probability(evidence.double(), self.base_rate), uncertainty(evidence.double())


class MeritLearner(Learner):
    replayable = True

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.network = Merit(settings, len(base_rate))

    def forward(self, batch: Batch, done: float) -> Tensor:
        rois, labels = batch
        views, balance = crop_local(rois, self.network.layout), self.settings.final_lambda * done
        if not self.network.gated:
            evidence = self.network.read(views, rois).evidence
            return overall_loss(evidence, labels, self.base_rate, balance, self.network.fuse)

        # Some views of every case are corrupted in place, which costs no extra pass. They give no evidence.
        draws = torch.rand(views.shape[:2], device=rois.device)
        chosen = draws.topk(self.settings.corrupted_views).indices
        cases = torch.arange(len(rois), device=rois.device)[:, None]
        where = torch.zeros_like(views)
        with torch.autocast(rois.device.type, enabled=False):
            corrupted = corrupt(views[cases, chosen].flatten(0, 1))
        views[cases, chosen], where[cases, chosen] = (part.unflatten(0, chosen.shape) for part in corrupted)
        evidence, _, log_odds = self.network.read(views, rois)
        assert log_odds is not None
        intact = torch.ones_like(draws).scatter(1, chosen, 0)
        clean = self.network.in_layout(intact, intact.new_ones(len(rois)))[..., None]
        staging = overall_loss(evidence * clean, labels, self.base_rate, balance, self.network.fuse)
        # Each cell of a strided convolution is centred on a multiple of the stride.
        reach = WINDOW_PX // log_odds.shape[-1] // 2
        target = functional.adaptive_avg_pool2d(
            functional.pad(where, [reach, -reach] * 2, "replicate"), log_odds.shape[-1]
        )
        return staging + _CORRUPTION_WEIGHT * functional.binary_cross_entropy_with_logits(log_odds, target)

    def predict(self, rois: Tensor) -> Prediction:
        return self.opinion(self.network.fuse.views(self.network(rois)[0].double()))


class GlobalLearner(Learner):
    """The global view alone, as the paper pre-trains its transformer."""

    replayable = True

    def __init__(self, settings: Settings, base_rate: np.ndarray, global_encoder: nn.Module) -> None:
        super().__init__(settings, base_rate)
        self.global_encoder = global_encoder

    def forward(self, batch: Batch, done: float) -> Tensor:
        rois, labels = batch
        return opinion_loss(self._evidence(rois), labels, self.base_rate, self.settings.final_lambda * done).mean()

    def predict(self, rois: Tensor) -> Prediction:
        return self.opinion(self._evidence(rois))

    def _evidence(self, rois: Tensor) -> Tensor:
        return functional.softplus(self.global_encoder(rois).float())
