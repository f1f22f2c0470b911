"""MC dropout (Gal and Ghahramani 2016): channels are dropped after each stage of the trunk, at test time too."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_training.experiments.classifier import Stacked
from merit_training.experiments.rivals import Rival
from merit_training.staging.settings import Settings

DRAWS = 10
RATE = 0.2


class Dropout(Stacked):
    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        for stage in self.encoder.trunk:
            if isinstance(stage, nn.Sequential):
                stage.register_forward_hook(lambda _, __, maps: functional.dropout2d(maps, RATE, training=True))

    def sample(self, rois: Tensor) -> Tensor:
        return torch.stack([self.logits(rois) for _ in range(DRAWS)])


RIVALS = [Rival("MC dropout", Dropout, ("uncertainty", "ood"), 13)]
