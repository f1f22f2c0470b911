"""95% intervals from resampling patients, each with all their cases."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from merit_training.evaluate import metrics

RESAMPLES = 2000
Z_95 = NormalDist().inv_cdf(0.975)
_WEIGHTS_AT_ONCE = 2**19  # bounds the memory, whatever the cohort's size


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval; NaN where either is not defined."""

    value: float
    low: float = np.nan
    high: float = np.nan


class Bootstrap:
    """One seeded set of resamples, which every statistic of these cases shares."""

    def __init__(self, patients: ArrayLike, resamples: int = RESAMPLES, seed: int = 0) -> None:
        distinct, self._patient = np.unique(patients, return_inverse=True)
        count, rng = len(distinct), np.random.default_rng(seed)
        rows = max(_WEIGHTS_AT_ONCE // max(len(self._patient), 1), 1)
        self._blocks = []
        for start in range(0, resamples if count > 1 else 0, rows):
            size = min(rows, resamples - start)
            draws = rng.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
            times = np.bincount(draws.ravel(), minlength=size * count).astype(np.uint8)
            self._blocks.append(times.reshape(size, count).take(self._patient, axis=1))

    def estimate(self, metric: Callable[..., Any], *arguments: Any) -> Estimate:
        """`metric(*arguments, weights=...)` with its percentile interval, over the resamples where it is defined.

        Resamples that all agree show too few cases, not certainty, and give no interval.
        """
        value = float(metric(*arguments))
        if np.isnan(value) or not self._blocks:
            return Estimate(value)
        values = np.concatenate([metric(*arguments, weights=block.astype(float)) for block in self._blocks])
        low, high = map(float, np.nanpercentile(values, [2.5, 97.5]))
        return Estimate(value, low, high) if high - low > 1e-12 else Estimate(value)

    def proportion(self, hits: np.ndarray, among: np.ndarray | None = None) -> Estimate:
        """A share of cases. Where resampling cannot move it, as at 0 or 1, Wilson's interval on the patients serves."""
        estimate = self.estimate(metrics.mean, hits, among)
        if np.isnan(estimate.value) or np.isfinite(estimate.low):
            return estimate
        return wilson(estimate.value, len(np.unique(self._patient if among is None else self._patient[among])))


def wilson(share: float, count: int) -> Estimate:
    pull = Z_95**2 / count
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Estimate(share, *np.clip([(centre - half) / (1 + pull), (centre + half) / (1 + pull)], 0, 1).tolist())
