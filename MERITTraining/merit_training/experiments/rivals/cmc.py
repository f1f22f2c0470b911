"""Contrastive multiview coding (Tian et al. 2020), over all pairs of views, with a classifier on their features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_training.experiments.classifier import VIEWS, ViewByView
from merit_training.experiments.rivals import Rival
from merit_training.staging.learner import Batch
from merit_training.staging.settings import Settings

CODE = 128
TEMPERATURE = 0.07


def contrastive_loss(codes: Tensor) -> Tensor:
    """For codes [N, view, dimensions]: each view has to pick out its own patient in every other view."""
    codes = functional.normalize(codes.float(), dim=-1)
    similarity = torch.einsum("nvd,mwd->vwnm", codes, codes) / TEMPERATURE
    by_pair = -similarity.log_softmax(-1).diagonal(dim1=-2, dim2=-1).mean(-1)
    others = 1 - torch.eye(codes.shape[1], device=codes.device)
    return (by_pair * others).sum() / others.sum()


class Cmc(ViewByView):
    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.project = nn.Linear(self.encoder.width, CODE)
        self.head = nn.Linear(VIEWS * self.encoder.width, len(base_rate))

    def logits(self, rois: Tensor) -> Tensor:
        return self.head(self.features(rois).flatten(1))

    def forward(self, batch: Batch, done: float) -> Tensor:
        features = self.features(batch[0])
        fit = functional.cross_entropy(self.head(features.flatten(1)), batch[1])
        return fit + contrastive_loss(self.project(features))


RIVALS = [Rival("CMC", Cmc, ("multiview",), 21)]
