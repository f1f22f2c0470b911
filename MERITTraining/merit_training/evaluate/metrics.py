"""Statistics of N predictions, in NumPy alone. One that is not defined, such as the AUC of one class, is NaN.

`weights` says how often each case counts. Given as [B, N], it yields B values at once: that is the bootstrap.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

BINS = 10
Weights = Any  # None, an array, or a `Bootstrap`
Value = Any  # a float, or one for each row of the weights


def mean(values: ArrayLike, among: ArrayLike | None = None, *, weights: Weights = None) -> Value:
    """The mean over the cases where `among` holds: of booleans, a share such as sensitivity."""
    values = np.asarray(values, float)
    counted = np.ones(len(values)) if among is None else np.asarray(among, float)
    return _divide(*_totals(np.column_stack([np.where(counted > 0, values, 0), counted]), weights).T)


def majority_rate(truth: ArrayLike) -> float:
    """The accuracy of always answering the commonest class."""
    counts = np.bincount(np.asarray(truth, int), minlength=1)
    return _divide(counts.max(), counts.sum())


def auc(truth: ArrayLike, score: ArrayLike) -> float:
    """The chance that a positive case scores above a negative one."""
    truth, score = np.asarray(truth, bool), np.asarray(score, float)
    return _divide(wins(score[truth], score[~truth]).sum(), truth.sum() * (~truth).sum())


def wins(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How many of `others` each score lies above; a tie counts half."""
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / 2


def brier(truth: ArrayLike, probability: ArrayLike, *, weights: Weights = None) -> Value:
    """The mean squared error of a positive class's probability [N], or summed over all classes [N, K]."""
    truth, probability = np.asarray(truth, int), np.asarray(probability, float)
    if probability.ndim == 1:
        return mean((probability - truth) ** 2, weights=weights)
    return mean(((probability - np.eye(probability.shape[1])[truth]) ** 2).sum(1), weights=weights)


def ece(truth: ArrayLike, probability: ArrayLike, *, weights: Weights = None) -> Value:
    """Eq. 16: the gap between the likeliest class's probability and its accuracy, averaged over ten bins.

    `probability` is the positive class's [N], or every class's [N, K].
    """
    total = np.abs(calibration_gaps(truth, probability, weights=weights)).sum(-1)
    return total if np.ndim(total) else float(total)


def calibration_gaps(truth: ArrayLike, probability: ArrayLike, *, weights: Weights = None) -> np.ndarray:
    """Each bin's right answers less those that its probabilities promise, as a share of all cases."""
    predicted, confidence = likeliest(np.asarray(probability, float))
    gaps = np.eye(BINS)[bin_of(confidence)] * ((predicted == np.asarray(truth, int)) - confidence)[:, None]
    totals = _totals(np.column_stack([gaps, np.ones(len(gaps))]), weights)
    return _divide(totals[..., :-1], totals[..., -1:])


def likeliest(probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest class and its probability, from the positive class's [N] or every class's [N, K]."""
    if probability.ndim == 1:
        return probability > 0.5, np.maximum(probability, 1 - probability)
    return probability.argmax(1), probability.max(1)


def bin_of(probability: np.ndarray) -> np.ndarray:
    """Bin m holds (m/10, (m+1)/10]."""
    return np.searchsorted(np.arange(1, BINS) / BINS, probability.round(12))


def confusion(truth: ArrayLike, predicted: ArrayLike, classes: int, *, weights: Weights = None) -> np.ndarray:
    """Counts by [true, predicted] class."""
    cells = np.eye(classes**2)[np.asarray(truth, int) * classes + np.asarray(predicted, int)]
    counts = _totals(cells, weights)
    return counts.reshape(*counts.shape[:-1], classes, classes)


def kappa(truth: ArrayLike, predicted: ArrayLike, classes: int, power: int = 2, *, weights: Weights = None) -> Value:
    """Cohen's weighted kappa: quadratic, or linear with `power` 1."""
    counts = confusion(truth, predicted, classes, weights=weights)
    penalty = np.abs(np.subtract.outer(range(classes), range(classes))) ** power
    by_chance = np.einsum("...i,...j,ij->...", counts.sum(-1), counts.sum(-2), penalty)
    return 1 - _divide((counts * penalty).sum((-2, -1)) * counts.sum((-2, -1)), by_chance)


def _totals(columns: np.ndarray, weights: Weights) -> np.ndarray:
    return columns.sum(0) if weights is None else weights @ columns


def _divide(above: Any, below: Any) -> Value:
    quotient = above / np.where(below > 0, below, np.nan)
    return quotient if np.ndim(quotient) else float(quotient)
