"""95% intervals from resampling patients, each with all their cases."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from merit_training.evaluate import metrics

RESAMPLES = 2000
Z_95 = NormalDist().inv_cdf(0.975)
_WEIGHTS_AT_ONCE = 2**18  # stays in the processor's cache


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval; NaN where either is not defined."""

    value: float
    low: float = np.nan
    high: float = np.nan


class Bootstrap:
    """One seeded set of resamples, which every statistic of these cases shares."""

    def __init__(self, patients: ArrayLike) -> None:
        distinct, self._patient = np.unique(patients, return_inverse=True)
        self.patients = len(distinct)

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        """Each resample's totals of `values` [N, columns], which lets it stand as a metric's `weights`."""
        by_patient = np.column_stack([np.bincount(self._patient, column) for column in values.T])
        return np.concatenate([block.astype(float) @ by_patient for block in _times_drawn(self.patients)])

    def estimate(self, metric: Callable[..., Any], *arguments: Any) -> Estimate:
        """`metric(*arguments, weights=...)` with its percentile interval, over the resamples where it is defined.

        Resamples that all agree show too few cases, not certainty, and give no interval.
        """
        value = float(metric(*arguments))
        if np.isnan(value) or self.patients < 2:
            return Estimate(value)
        low, high = map(float, np.nanpercentile(metric(*arguments, weights=self), [2.5, 97.5]))
        return Estimate(value, low, high) if high - low > 1e-12 else Estimate(value)

    def proportion(self, hits: np.ndarray, among: np.ndarray | None = None) -> Estimate:
        """A share of cases. Where resampling cannot move it, as at 0 or 1, Wilson's interval on the patients serves."""
        estimate = self.estimate(metrics.mean, hits, among)
        if np.isnan(estimate.value) or np.isfinite(estimate.low):
            return estimate
        return wilson(estimate.value, len(np.unique(self._patient if among is None else self._patient[among])))


@lru_cache(maxsize=3)  # one for each of a report's groups
def _times_drawn(patients: int) -> list[np.ndarray]:
    """How often each resample holds each patient, in blocks of rows."""
    rng, blocks = np.random.default_rng(0), []
    rows = max(_WEIGHTS_AT_ONCE // patients, 1)
    for start in range(0, RESAMPLES, rows):
        size = min(rows, RESAMPLES - start)
        draws = rng.integers(patients, size=(size, patients)) + patients * np.arange(size)[:, None]
        blocks.append(np.bincount(draws.ravel(), minlength=draws.size).astype(np.uint8).reshape(draws.shape))
    return blocks


def wilson(share: float, count: int) -> Estimate:
    pull = Z_95**2 / count
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Estimate(share, *np.clip([(centre - half) / (1 + pull), (centre + half) / (1 + pull)], 0, 1).tolist())
