"""The uncertainty-aware methods of the paper's Table 1."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_training.experiments.baselines import Baseline
from merit_training.experiments.baselines.classifier import Classifier, Stacked
from merit_training.staging.augment import uniform
from merit_training.staging.corrupt import corrupt
from merit_training.staging.learner import Batch
from merit_training.staging.losses import dirichlet_divergence
from merit_training.staging.settings import Settings

MEMBERS = 5  # together about the arithmetic of MERIT's nine views


class Ensemble(Classifier):
    """A deep ensemble: members that start from different heads and each see their own mirror images."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.members = [Stacked(settings, base_rate) for _ in range(MEMBERS)]
        self.registered = nn.ModuleList(self.members)

    def forward(self, batch: Batch, done: float) -> Tensor:
        rois, labels = batch
        mirrored = (torch.where(uniform(0, 1, rois) < 0.5, rois, rois.flip(-1)) for _ in self.members)
        return torch.stack(
            [member((own, labels), done) for member, own in zip(self.members, mirrored, strict=True)]
        ).mean()

    def sample(self, rois: Tensor) -> Tensor:
        return torch.stack([member.logits(rois) for member in self.members])


DRAWS = 10
RATE = 0.2


class Dropout(Stacked):
    """MC dropout (Gal and Ghahramani 2016): channels are dropped after each stage of the backbone, at test time too."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        for stage in cast(nn.Module, self.encoder.backbone).children():
            if isinstance(stage, nn.Sequential):
                stage.register_forward_hook(lambda _, __, maps: functional.dropout2d(maps, RATE, training=True))

    def sample(self, rois: Tensor) -> Tensor:
        return torch.stack([self.logits(rois) for _ in range(DRAWS)])


class Variational(Stacked):
    """Variational inference (Subedar et al. 2019): a mean-field Gaussian head, fitted by the ELBO."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.rho = nn.Parameter(torch.full_like(self.head.weight, -3.0))

    def forward(self, batch: Batch, done: float) -> Tensor:
        spread = functional.softplus(self.rho)
        from_unit_normal = ((spread**2 + self.head.weight**2 - 1) / 2 - spread.log()).sum()
        return functional.cross_entropy(self.sample(batch[0])[0], batch[1]) + from_unit_normal / self.training_cases

    def sample(self, rois: Tensor) -> Tensor:
        """Local reparameterisation: each logit is drawn from its own Gaussian."""
        features = self.features(rois)
        spread = (functional.linear(features.square(), functional.softplus(self.rho).square()) + 1e-8).sqrt()
        return self.head(features) + spread * torch.randn(DRAWS, *spread.shape, device=spread.device)


PRECISION = 100


class PriorNet(Stacked):
    """Prior networks (Malinin and Gales 2018): a sharp Dirichlet for proper images, and a flat one for corrupted ones.

    Its alphas are exp(logits), so their mean is the softmax that every classifier predicts with.
    """

    def forward(self, batch: Batch, done: float) -> Tensor:
        rois, labels = batch
        outside = corrupt(rois)[0][: len(rois) // 2]
        logits = self.logits(torch.cat([rois, outside])).double().clamp(-20, 20)
        target = torch.ones_like(logits)
        target[: len(rois)] += (PRECISION - logits.shape[-1]) * functional.one_hot(labels, logits.shape[-1])
        return dirichlet_divergence(target, logits.exp()).mean()


BASELINES = [
    Baseline("Ensemble", Ensemble, ("uncertainty", "ood"), 12),
    Baseline("Concat, softmax entropy", Stacked, ("uncertainty", "ood", "multiview"), 11),
    Baseline("MC dropout", Dropout, ("uncertainty", "ood"), 13),
    Baseline("Variational inference", Variational, ("uncertainty", "ood"), 14),
    Baseline("PriorNet", PriorNet, ("uncertainty", "ood"), 15),
]
