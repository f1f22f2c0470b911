"""All that is fitted on held-out cases, by training or by `merit calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from merit_staging.calibration.conformal import Guarantees, fit_guarantees
from merit_staging.calibration.limits import Limits, fit_limits
from merit_staging.calibration.ordinal import Calibration, fit_calibration
from merit_staging.core.records import Record
from merit_staging.fusion.opinion import concentration
from merit_staging.result import Quality


@dataclass(frozen=True, eq=False)
class Observation:
    """What the networks and the quality step made of one case; `evidence` [K] is fused over views and slices."""

    evidence: np.ndarray
    atypicality: float
    quality: Quality


class Rates(Record):
    """What conformal sets, rule-out and rule-in are asked to keep."""

    level: float = Field(0.9, ge=0.5, lt=1)
    sensitivity: float = Field(0.9, ge=0.5, lt=1)
    specificity: float = Field(0.9, ge=0.5, lt=1)


class Trust(Record):
    """`class_counts` are those of the cases that it was fitted on."""

    class_counts: list[int]
    calibration: Calibration
    guarantees: Guarantees
    limits: Limits


def fit_trust(observations: Sequence[Observation], classes: np.ndarray, base_rate: np.ndarray, rates: Rates) -> Trust:
    alpha = concentration(np.array([seen.evidence for seen in observations]), base_rate)
    calibration = fit_calibration(alpha, classes)
    atypicality = np.array([seen.atypicality for seen in observations])
    return Trust(
        class_counts=np.bincount(classes, minlength=len(base_rate)).tolist(),
        calibration=calibration,
        guarantees=fit_guarantees(calibration.apply(alpha), classes, rates.level, rates.sensitivity, rates.specificity),
        limits=fit_limits([seen.quality for seen in observations], atypicality, classes),
    )
