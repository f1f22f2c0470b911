"""Table 4's ablations: MERIT without its global view, with nothing else, and with a CNN in the transformer's place."""

from functools import partial

import numpy as np
from torch import Tensor, nn

from merit_training.experiments.classifier import ImageEncoder
from merit_training.experiments.rivals import Rival
from merit_training.networks.merit import GlobalEncoder
from merit_training.staging.learner import GlobalLearner, MeritLearner
from merit_training.staging.settings import Settings

DILATIONS = (1, 1, 2, 4)  # a trunk with fewer stages takes the last of these
_NO_TRANSFORMER = {"vit_pretraining": 0.0}


class Silent(nn.Module):
    """Logits whose softplus is no evidence at all, which every operator ignores."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, rois: Tensor) -> Tensor:
        return rois.new_full((len(rois), self.classes), -1e4)


def local_only(settings: Settings, base_rate: np.ndarray) -> MeritLearner:
    learner = MeritLearner(settings, base_rate)
    learner.network.whole = Silent(len(base_rate))
    return learner


def global_only(settings: Settings, base_rate: np.ndarray) -> GlobalLearner:
    return GlobalLearner(settings, base_rate, GlobalEncoder(settings, len(base_rate)))


def global_cnn(settings: Settings, base_rate: np.ndarray, dilated: bool = False) -> MeritLearner:
    learner, encoder = MeritLearner(settings, base_rate), ImageEncoder(settings, 1)
    stages = [stage for stage in encoder.trunk if isinstance(stage, nn.Sequential)]
    for stage, rate in zip(stages, DILATIONS[-len(stages) :], strict=True):
        for layer in stage.modules():
            if dilated and isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                layer.dilation = layer.padding = (rate, rate)
    learner.network.whole = nn.Sequential(nn.Unflatten(0, (-1, 1)), encoder, nn.Linear(encoder.width, len(base_rate)))
    return learner


RIVALS = [
    Rival("Local views only", local_only, ("multiview",), 30, _NO_TRANSFORMER),
    Rival("Global view only", global_only, ("multiview",), 31),
    Rival("CNN for the global view", global_cnn, ("multiview",), 32, _NO_TRANSFORMER),
    Rival("Dilated CNN for the global view", partial(global_cnn, dilated=True), ("multiview",), 33, _NO_TRANSFORMER),
]
