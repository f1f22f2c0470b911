"""DeLong's interval and paired test for AUCs, in Obuchowski's form for several cases a patient.

With one case a patient, the two are the same.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from merit_training.evaluate.bootstrap import Z_95, Estimate
from merit_training.evaluate.metrics import auc, wins


def auc_interval(truth: ArrayLike, score: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """No interval where a class has fewer than two patients or the classes do not overlap."""
    truth, value = np.asarray(truth, bool), auc(truth, score)
    if np.isnan(value):
        return Estimate(value)
    error = _standard_error(truth, _placements(truth, score) - value, patients)
    return Estimate(value, *np.clip([value - Z_95 * error, value + Z_95 * error], 0, 1).tolist())


def auc_difference(
    truth: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None
) -> tuple[Estimate, float]:
    """The first score's AUC less the second's on the same cases, and the two-sided p-value."""
    truth, value = np.asarray(truth, bool), auc(truth, first) - auc(truth, second)
    if np.isnan(value):
        return Estimate(value), np.nan
    error = _standard_error(truth, _placements(truth, first) - _placements(truth, second) - value, patients)
    bounds = np.clip([value - Z_95 * error, value + Z_95 * error], -1, 1).tolist()
    return Estimate(value, *bounds), math.erfc(abs(value) / error / math.sqrt(2))


def _placements(truth: np.ndarray, score: ArrayLike) -> np.ndarray:
    """The share of the other class that each case is rightly ordered against."""
    score, placements = np.asarray(score, float), np.empty(len(truth))
    for own, sign in (truth, 1), (~truth, -1):
        placements[own] = wins(sign * score[own], sign * score[~own]) / (~own).sum()
    return placements


def _standard_error(truth: np.ndarray, deviations: np.ndarray, patients: ArrayLike | None) -> float:
    patient = np.arange(len(truth)) if patients is None else np.unique(patients, return_inverse=True)[1]
    m, n, both = (len(np.unique(patient[cases])) for cases in (truth, ~truth, ...))
    if min(m, n) < 2:
        return np.nan
    positive, negative = (np.bincount(patient, deviations * own) / own.sum() for own in (truth, ~truth))
    variance = m / (m - 1) * positive @ positive + n / (n - 1) * negative @ negative
    variance += 2 * both / (both - 1) * positive @ negative
    return math.sqrt(variance) if variance > 1e-20 else np.nan
