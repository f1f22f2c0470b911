"""Deep canonically correlated autoencoders (Wang et al. 2015), with a classifier on the views' joined codes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_training.experiments.classifier import VIEWS, ViewByView
from merit_training.experiments.rivals import Rival
from merit_training.networks.merit import local_views
from merit_training.staging.learner import Batch
from merit_training.staging.settings import Settings

CODE = 16
DECODED_PX = 24


def canonical_correlations(first: Tensor, second: Tensor, ridge: float = 1e-3) -> Tensor:
    """Of two [samples, dimensions]: the singular values of their whitened cross-covariance."""

    def whitened(codes: Tensor) -> Tensor:
        centred = (codes - codes.mean(0)).double() / (len(codes) - 1) ** 0.5
        root = torch.linalg.cholesky(centred.T @ centred + ridge * torch.eye(codes.shape[1], device=codes.device))
        return torch.linalg.solve_triangular(root, centred.T, upper=False)

    return torch.linalg.svdvals(whitened(first) @ whitened(second).T)


class Dccae(ViewByView):
    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.encode = nn.Linear(self.encoder.width, CODE)
        self.decode = nn.Sequential(nn.Linear(CODE, 128), nn.ReLU(), nn.Linear(128, DECODED_PX**2))
        self.head = nn.Linear(VIEWS * CODE, len(base_rate))

    def logits(self, rois: Tensor) -> Tensor:
        return self.head(self.encode(self.features(rois)).flatten(1))

    def forward(self, batch: Batch, done: float) -> Tensor:
        rois, labels = batch
        codes = self.encode(self.features(rois))
        # The method is for two views: each is paired with the next, and all pairs count as its samples.
        correlation = canonical_correlations(codes.flatten(0, 1), codes.roll(1, 1).flatten(0, 1)).mean()
        originals = functional.adaptive_avg_pool2d(local_views(rois), DECODED_PX).flatten(2)
        reconstruction = functional.mse_loss(self.decode(codes), originals)
        return functional.cross_entropy(self.head(codes.flatten(1)), labels) + reconstruction - correlation


RIVALS = [Rival("DCCAE", Dccae, ("multiview",), 20)]
