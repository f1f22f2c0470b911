"""Statements with a known error rate, by split conformal prediction within each class (Vovk 2012).

They are conditional on the truth, and so are taken before any correction for prevalence. The sets hold at any class
shares. Rulings, like any sensitivity, hold at any prevalence of their endpoint while the stages on each side of it
keep their mix.
"""

import math
from collections.abc import Sequence

import numpy as np

from merit_staging.calibration.ordinal import above, median_class
from merit_staging.core.records import Record
from merit_staging.data.results import ConformalSet, Ruling, Rulings


class Guarantees(Record):
    """Thresholds on the calibrated probabilities: one a class for the set, and one an endpoint for each ruling.

    Null where there were too few held-out cases to support the stated rate.
    """

    level: float
    sensitivity: float
    specificity: float
    in_set: list[float | None]
    rule_out: list[float | None]
    rule_in: list[float | None]

    def conformal_set(self, probabilities: np.ndarray, classes: Sequence[str]) -> ConformalSet | None:
        if None in self.in_set:
            return None
        # Adding the answer itself, and filling a gap, can only raise the coverage.
        members = np.append(np.flatnonzero(probabilities >= np.array(self.in_set)), median_class(probabilities))
        return ConformalSet(classes=list(classes[members.min() : members.max() + 1]), level=self.level)

    def rulings(self, probabilities: np.ndarray, endpoints: Sequence[str]) -> Rulings:
        rulings = map(_ruling, above(probabilities), self.rule_out, self.rule_in)
        return Rulings(
            endpoints=dict(zip(endpoints, rulings, strict=True)),
            sensitivity=self.sensitivity,
            specificity=self.specificity,
        )


def fit_guarantees(
    probabilities: np.ndarray, classes: np.ndarray, level: float, sensitivity: float, specificity: float
) -> Guarantees:
    endpoints = list(enumerate(above(probabilities).T))
    negated = [_floor(-positive[classes <= k], specificity) for k, positive in endpoints]
    return Guarantees(
        level=level,
        sensitivity=sensitivity,
        specificity=specificity,
        in_set=[_floor(own[classes == k], level) for k, own in enumerate(probabilities.T)],
        rule_out=[_floor(positive[classes > k], sensitivity) for k, positive in endpoints],
        rule_in=[None if value is None else -value for value in negated],
    )


def _floor(scores: np.ndarray, rate: float) -> float | None:
    """What a new score of the same kind reaches with probability `rate` or more; 0.9 takes nine scores."""
    rank = math.floor((1 - rate) * (len(scores) + 1) + 1e-9)
    return float(np.sort(scores)[rank - 1]) if rank else None


def _ruling(probability: float, rule_out: float | None, rule_in: float | None) -> Ruling | None:
    """Nothing is ruled out that is more likely than not, nor the reverse. That only adds to the stated rates."""
    if rule_out is None or rule_in is None:
        return None
    if probability < min(rule_out, rule_in, 0.5):
        return "rule-out"
    return "rule-in" if probability > max(rule_out, rule_in, 0.5) else "indeterminate"
