"""MERIT itself, its variants that differ in settings, and Table 4's ablations of its global view."""

from functools import partial
from typing import cast

import numpy as np
from torch import Tensor, nn

from merit_staging.views.layout import ROI_PX
from merit_training.experiments.baselines import Baseline
from merit_training.experiments.baselines.classifier import ImageEncoder
from merit_training.networks.merit import make_global_encoder
from merit_training.staging.learner import GlobalLearner, MeritLearner, Prediction
from merit_training.staging.settings import PAPER, Settings

DILATIONS = (1, 1, 2, 4)  # a backbone with fewer stages takes the last of these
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
    learner.network.global_encoder = Silent(len(base_rate))
    return learner


def global_only(settings: Settings, base_rate: np.ndarray) -> GlobalLearner:
    return GlobalLearner(settings, base_rate, make_global_encoder(settings, len(base_rate)))


def global_cnn(settings: Settings, base_rate: np.ndarray, dilated: bool = False) -> MeritLearner:
    learner, encoder = MeritLearner(settings, base_rate), ImageEncoder(settings, 1, ROI_PX)
    stages = [stage for stage in cast(nn.Module, encoder.backbone).children() if isinstance(stage, nn.Sequential)]
    for stage, rate in zip(stages[::-1], DILATIONS[::-1], strict=False):
        for layer in stage.modules():
            if dilated and isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                layer.dilation = layer.padding = (rate, rate)
    learner.network.global_encoder = nn.Sequential(
        nn.Unflatten(0, (-1, 1)), encoder, nn.Linear(encoder.width, len(base_rate))
    )
    return learner


class Gated(MeritLearner):
    """As in `merit train`, it flags a scan by its out-of-distribution score, not by the opinion's uncertainty."""

    def predict(self, rois: Tensor) -> Prediction:
        return super().predict(rois)[0], self.network(rois)[2]


_FAST = {name: getattr(Settings(), name) for name in PAPER if name not in ("epochs", "slices")}
_PAPER = {name: PAPER[name] for name in _FAST}

MERIT = Baseline("MERIT", MeritLearner, ("uncertainty", "ood", "fusion", "multiview"), 90)
NO_PRIOR = Baseline("MERIT without a prior", MeritLearner, (), changes={"base_rate": "uniform"})

BASELINES = [
    Baseline("Local views only", local_only, ("multiview",), 30, _NO_TRANSFORMER),
    Baseline("Global view only", global_only, ("multiview",), 31),
    Baseline("CNN for the global view", global_cnn, ("multiview",), 32, _NO_TRANSFORMER),
    Baseline("Dilated CNN for the global view", partial(global_cnn, dilated=True), ("multiview",), 33, _NO_TRANSFORMER),
    Baseline("Transformer for the global view", MeritLearner, ("multiview",), 34, {"global_encoder": "transformer"}),
    MERIT,
    Baseline("MERIT with corrupted views", Gated, ("ood",), 91, {"corrupted_views": _FAST["corrupted_views"]}),
    Baseline("Cumulative fusion alone", MeritLearner, ("fusion",), 40, {"fusion": "cumulative"}),
    Baseline("Constraint fusion alone", MeritLearner, ("fusion",), 41, {"fusion": "constraint"}),
    Baseline("fast", MeritLearner, ("presets",), 1, _FAST),
    Baseline("paper", MeritLearner, ("presets",), 2, _PAPER),
]
