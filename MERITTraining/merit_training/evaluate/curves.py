"""The points of each curve, as (x, y). A curve that is not defined has none."""

import numpy as np

from merit_training.evaluate.metrics import bin_of

Curve = tuple[np.ndarray, np.ndarray]
THRESHOLDS = np.arange(1, 100) / 100
_NONE = np.empty(0), np.empty(0)


def roc(truth: np.ndarray, score: np.ndarray) -> Curve:
    """Sensitivity against 1 - specificity."""
    if truth.all() or not truth.any():
        return _NONE
    cases, positives = _running_totals(truth, -score)
    return np.r_[0, cases - positives] / np.sum(~truth), np.r_[0, positives] / np.sum(truth)


def reliability(truth: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The share of positives against the mean probability, and the number of cases, in each bin that has any."""
    bins = np.unique(bin_of(probability), return_inverse=True)[1]
    counts = np.bincount(bins)
    return np.bincount(bins, probability) / counts, np.bincount(bins, truth) / counts, counts


def risk_coverage(wrong: np.ndarray, uncertainty: np.ndarray) -> Curve:
    """The error rate against the share of cases kept, as the most uncertain are set aside. Ties go together."""
    kept, errors = _running_totals(wrong, uncertainty)
    return kept / max(len(wrong), 1), errors / kept


def risk_coverage_area(wrong: np.ndarray, uncertainty: np.ndarray) -> float:
    """The error rate averaged over all coverages (AURC); lower is better."""
    coverage, risk = risk_coverage(wrong, uncertainty)
    return float(np.diff(coverage, prepend=0) @ risk) if len(wrong) else np.nan


def net_benefit(truth: np.ndarray, probability: np.ndarray) -> Curve:
    """The decision curve: true positives less false positives at the threshold's odds, per case."""
    if not len(truth):
        return _NONE
    acted = probability >= THRESHOLDS[:, None]
    return THRESHOLDS, (acted & truth).mean(1) - (acted & ~truth).mean(1) * THRESHOLDS / (1 - THRESHOLDS)


def _running_totals(marked: np.ndarray, key: np.ndarray) -> Curve:
    """How many cases, and how many marked ones, lie at or below each distinct key."""
    ranks = np.unique(key, return_inverse=True)[1]
    return np.bincount(ranks).cumsum(), np.bincount(ranks, marked).cumsum()
