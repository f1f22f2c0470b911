"""MERIT itself, and its variants that differ only in settings."""

from torch import Tensor

from merit_training.experiments.rivals import Rival
from merit_training.staging.learner import MeritLearner, Prediction
from merit_training.staging.settings import PAPER, Settings


class Gated(MeritLearner):
    """As `merit train` makes it by default: it flags a scan by its atypicality, not by the opinion's uncertainty."""

    def predict(self, rois: Tensor) -> Prediction:
        return super().predict(rois)[0], self.network(rois)[2]


_FAST = {name: getattr(Settings(), name) for name in PAPER if name not in ("epochs", "slices")}
_PAPER = {name: PAPER[name] for name in _FAST}

MERIT = Rival("MERIT", MeritLearner, ("uncertainty", "ood", "fusion", "multiview"), 90)
NO_PRIOR = Rival("MERIT without a prior", MeritLearner, (), changes={"base_rate": "uniform"})
RIVALS = [
    MERIT,
    Rival("MERIT with corrupted views", Gated, ("ood",), 91, {"corrupted_views": _FAST["corrupted_views"]}),
    Rival("Cumulative fusion alone", MeritLearner, ("fusion",), 40, {"fusion": "cumulative"}),
    Rival("Constraint fusion alone", MeritLearner, ("fusion",), 41, {"fusion": "constraint"}),
    Rival("fast", MeritLearner, ("presets",), 1, _FAST),
    Rival("paper", MeritLearner, ("presets",), 2, _PAPER),
]
