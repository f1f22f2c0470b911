"""Decision averaging (Simonyan and Zisserman 2014): each view is a classifier, and their probabilities are summed."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from merit_training.experiments.classifier import VIEWS, ViewByView
from merit_training.experiments.rivals import Rival
from merit_training.staging.learner import Batch
from merit_training.staging.settings import Settings


class PredSum(ViewByView):
    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.head = nn.Linear(self.encoder.width, len(base_rate))

    def sample(self, rois: Tensor) -> Tensor:
        return self.head(self.features(rois)).transpose(0, 1)

    def forward(self, batch: Batch, done: float) -> Tensor:
        return functional.cross_entropy(self.sample(batch[0]).flatten(0, 1), batch[1].repeat(VIEWS))


RIVALS = [Rival("PredSum", PredSum, ("multiview",), 22)]
