"""All that is fitted on held-out cases, by training or by `merit calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from merit_staging.calibration.conformal import Guarantees, fit_guarantees
from merit_staging.calibration.limits import Limits, fit_limits
from merit_staging.calibration.ordinal import OrdinalModel, fit_ordinal
from merit_staging.core.records import Record
from merit_staging.data.results import Quality
from merit_staging.fusion.opinion import concentration


@dataclass(frozen=True, eq=False)
class Observation:
    """What the networks and the quality step made of one case; `evidence` [K] is fused over views and slices."""

    evidence: np.ndarray
    ood_score: float
    quality: Quality


class Rates(Record):
    """What conformal sets, rule-out and rule-in are asked to keep."""

    level: float = Field(0.9, ge=0.5, lt=1)
    sensitivity: float = Field(0.9, ge=0.5, lt=1)
    specificity: float = Field(0.9, ge=0.5, lt=1)


class Calibration(Record):
    """`class_counts` are those of the cases that it was fitted on."""

    class_counts: list[int]
    ordinal: OrdinalModel
    guarantees: Guarantees
    limits: Limits


def fit_calibration(
    observations: Sequence[Observation], classes: np.ndarray, base_rate: np.ndarray, rates: Rates
) -> Calibration:
    alpha = concentration(np.array([seen.evidence for seen in observations]), base_rate)
    ordinal = fit_ordinal(alpha, classes)
    ood_scores = np.array([seen.ood_score for seen in observations])
    return Calibration(
        class_counts=np.bincount(classes, minlength=len(base_rate)).tolist(),
        ordinal=ordinal,
        guarantees=fit_guarantees(ordinal.apply(alpha), classes, rates.level, rates.sensitivity, rates.specificity),
        limits=fit_limits([seen.quality for seen in observations], ood_scores, classes),
    )
