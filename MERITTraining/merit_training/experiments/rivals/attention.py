"""Gated attention (Ilse et al. 2018): the views' decisions are averaged with learnt weights."""

import numpy as np
from torch import Tensor, nn

from merit_training.experiments.classifier import ViewByView
from merit_training.experiments.rivals import Rival
from merit_training.staging.settings import Settings

HIDDEN = 128


class Attention(ViewByView):
    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.head = nn.Linear(self.encoder.width, len(base_rate))
        self.hidden = nn.Linear(self.encoder.width, 2 * HIDDEN)
        self.score = nn.Linear(HIDDEN, 1, bias=False)

    def logits(self, rois: Tensor) -> Tensor:
        features = self.features(rois)
        value, gate = self.hidden(features).chunk(2, -1)
        return (self.score(value.tanh() * gate.sigmoid()).softmax(1) * self.head(features)).sum(1)


RIVALS = [Rival("Attention", Attention, ("multiview",), 23)]
