"""A deep ensemble: members that start from different heads and each see their own mirror images."""

import numpy as np
import torch
from torch import Tensor, nn

from merit_training.experiments.classifier import Classifier, Stacked
from merit_training.experiments.rivals import Rival
from merit_training.staging.augment import uniform
from merit_training.staging.learner import Batch
from merit_training.staging.settings import Settings

MEMBERS = 5  # together about the arithmetic of MERIT's nine views


class Ensemble(Classifier):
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


RIVALS = [Rival("Ensemble", Ensemble, ("uncertainty", "ood"), 12)]
