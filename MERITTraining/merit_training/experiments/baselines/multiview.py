"""The multi-view methods of the paper's Table 4."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_training.experiments.baselines import Baseline
from merit_training.experiments.baselines.classifier import Classifier, ImageEncoder, ViewByView
from merit_training.staging.learner import Batch
from merit_training.staging.settings import Settings

_DCCAE_CODE = 16
DECODED_PX = 24


def canonical_correlations(first: Tensor, second: Tensor, ridge: float = 1e-3) -> Tensor:
    """Of two [samples, dimensions]: the singular values of their whitened cross-covariance."""

    def whitened(codes: Tensor) -> Tensor:
        centred = (codes - codes.mean(0)).double() / (len(codes) - 1) ** 0.5
        root = torch.linalg.cholesky(centred.T @ centred + ridge * torch.eye(codes.shape[1], device=codes.device))
        return torch.linalg.solve_triangular(root, centred.T, upper=False)

    return torch.linalg.svdvals(whitened(first) @ whitened(second).T)


class Dccae(ViewByView):
    """Deep canonically correlated autoencoders (Wang et al. 2015), with a classifier on the views' joined codes."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.encode = nn.Linear(self.encoder.width, _DCCAE_CODE)
        self.decode = nn.Sequential(nn.Linear(_DCCAE_CODE, 128), nn.ReLU(), nn.Linear(128, DECODED_PX**2))
        self.head = nn.Linear(self.view_count * _DCCAE_CODE, len(base_rate))

    def logits(self, rois: Tensor) -> Tensor:
        return self.head(self.encode(self.features(rois)).flatten(1))

    def forward(self, batch: Batch, done: float) -> Tensor:
        rois, labels = batch
        codes = self.encode(self.features(rois))
        # The method is for two views: each is paired with the next, and all pairs count as its samples.
        correlation = canonical_correlations(codes.flatten(0, 1), codes.roll(1, 1).flatten(0, 1)).mean()
        originals = functional.adaptive_avg_pool2d(self.crop(rois), DECODED_PX).flatten(2)
        reconstruction = functional.mse_loss(self.decode(codes), originals)
        return functional.cross_entropy(self.head(codes.flatten(1)), labels) + reconstruction - correlation


class SingleView(Classifier):
    """One patch at a time (Hectors et al. 2021): any window in training, and the central one at test time."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.encoder = ImageEncoder(settings, 1)
        self.head = nn.Linear(self.encoder.width, len(base_rate))

    def logits(self, rois: Tensor) -> Tensor:
        cases = torch.arange(len(rois), device=rois.device)
        view = torch.randint_like(cases, self.view_count) if self.training else self.view_count // 2
        return self.head(self.encoder(self.crop(rois)[cases, view][:, None]))


_CMC_CODE = 128
TEMPERATURE = 0.07


def contrastive_loss(codes: Tensor) -> Tensor:
    """For codes [N, view, dimensions]: each view has to pick out its own patient in every other view."""
    codes = functional.normalize(codes.float(), dim=-1)
    similarity = torch.einsum("nvd,mwd->vwnm", codes, codes) / TEMPERATURE
    by_pair = -similarity.log_softmax(-1).diagonal(dim1=-2, dim2=-1).mean(-1)
    others = 1 - torch.eye(codes.shape[1], device=codes.device)
    return (by_pair * others).sum() / others.sum()


class Cmc(ViewByView):
    """Contrastive multiview coding (Tian et al. 2020) over all pairs of views, with a classifier on top."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.project = nn.Linear(self.encoder.width, _CMC_CODE)
        self.head = nn.Linear(self.view_count * self.encoder.width, len(base_rate))

    def logits(self, rois: Tensor) -> Tensor:
        return self.head(self.features(rois).flatten(1))

    def forward(self, batch: Batch, done: float) -> Tensor:
        features = self.features(batch[0])
        fit = functional.cross_entropy(self.head(features.flatten(1)), batch[1])
        return fit + contrastive_loss(self.project(features))


class PredSum(ViewByView):
    """Decision averaging (Simonyan and Zisserman 2014): the views' own probabilities are summed."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.head = nn.Linear(self.encoder.width, len(base_rate))

    def sample(self, rois: Tensor) -> Tensor:
        return self.head(self.features(rois)).transpose(0, 1)

    def forward(self, batch: Batch, done: float) -> Tensor:
        return functional.cross_entropy(self.sample(batch[0]).flatten(0, 1), batch[1].repeat(self.view_count))


HIDDEN = 128


class Attention(ViewByView):
    """Gated attention (Ilse et al. 2018): the views' decisions are averaged with learnt weights."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.head = nn.Linear(self.encoder.width, len(base_rate))
        self.hidden = nn.Linear(self.encoder.width, 2 * HIDDEN)
        self.score = nn.Linear(HIDDEN, 1, bias=False)

    def logits(self, rois: Tensor) -> Tensor:
        features = self.features(rois)
        value, gate = self.hidden(features).chunk(2, -1)
        return (self.score(value.tanh() * gate.sigmoid()).softmax(1) * self.head(features)).sum(1)


BASELINES = [
    Baseline("DCCAE", Dccae, ("multiview",), 20),
    Baseline("SingleView", SingleView, ("multiview",), 10),
    Baseline("CMC", Cmc, ("multiview",), 21),
    Baseline("PredSum", PredSum, ("multiview",), 22),
    Baseline("Attention", Attention, ("multiview",), 23),
]
