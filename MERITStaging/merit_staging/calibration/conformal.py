"""Statements with a known error rate, by split conformal prediction within each class (Vovk 2012).

The stage, the set and the rulings all come from one interval of classes, so that they cannot disagree. Its core is
conditional on the truth, and so holds at any prevalence; it is then only ever widened.
"""

import math

import numpy as np

from merit_staging.calibration.ordinal import above, quantile_class
from merit_staging.core.records import Record
from merit_staging.data.results import Ruling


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

    @property
    def gives_sets(self) -> bool:
        return None not in self.in_set

    @property
    def gives_rulings(self) -> list[bool]:
        return [None not in pair for pair in zip(self.rule_out, self.rule_in, strict=True)]

    def interval(self, probabilities: np.ndarray) -> tuple[int, int]:
        """Find the lowest and the highest class that cannot be excluded, under any of `probabilities` [..., K].

        Where every class can be, the lowest is given as the last class and the highest as the first.
        """
        probabilities = np.atleast_2d(probabilities)
        lows, highs = [probabilities.shape[1] - 1], [0]
        if self.gives_sets:
            members = np.flatnonzero((probabilities >= np.array(self.in_set)).any(0)).tolist()
            lows, highs = lows + members, highs + members
        # A set that holds each class at `level` keeps that sensitivity and specificity by itself.
        kept = self.level if self.gives_sets else 0
        for k, (positive, out, sure) in enumerate(
            zip(above(probabilities).T, self.rule_out, self.rule_in, strict=True)
        ):
            if out is not None and self.sensitivity > kept and positive.max() >= out:
                highs.append(k + 1)
            if sure is not None and self.specificity > kept and positive.min() <= sure:
                lows.append(k)
        return min(lows), max(highs)


def widened(interval: tuple[int, int], probabilities: np.ndarray) -> tuple[int, int]:
    """Take in the middle half of the probabilities, so that nothing is ruled in below 75%, or out above 25%."""
    low, high = (int(quantile_class(probabilities, quartile)) for quartile in (0.25, 0.75))
    return min(interval[0], low), max(interval[1], high)


def ruling(interval: tuple[int, int], endpoint: int) -> Ruling:
    """Rule on the endpoint that parts class `endpoint` from the next."""
    return "rule-in" if interval[0] > endpoint else "rule-out" if interval[1] <= endpoint else "indeterminate"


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
