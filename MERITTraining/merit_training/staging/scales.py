"""Bring the folds' networks to one scale, and tell whether they have converged.

One calibration serves all folds, so a fold that calls everyone S1 beside one that calls everyone S4 would ruin it.
"""

import numpy as np

from merit_staging.calibration.fit import Scale

REFERENCE_CASES = 96
_GAINS = 0.2, 5.0
_MOST_GAIN_RATIO = 2.0


def reference_rows(count: int) -> np.ndarray:
    """Choose the cases that every fold's network reads."""
    return np.sort(np.random.default_rng(0).permutation(count)[:REFERENCE_CASES])


def fit_scales(odds: np.ndarray, learnt: np.ndarray) -> list[Scale]:
    """Match each fold's raw log-odds [fold, case, K - 1] to the folds' mean, in level and spread. No label is used.

    Only the cases that a fold has `learnt` [fold, case] set its scale, so its held-out cases stay unseen.
    """
    scales = []
    for own, rows in zip(odds, learnt, strict=True):
        target, own = odds[:, rows].mean(0), own[rows]
        gain = float(np.clip(odds[:, rows].mean(2).std(1).mean() / max(own.mean(1).std(), 1e-9), *_GAINS))
        scales.append(Scale(gain=gain, shift=(target.mean(0) - gain * own.mean(0)).tolist()))
    return scales


def has_converged(odds: np.ndarray, learnt: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether the folds agree in level and spread, and beat any constant answer on their own training cases."""
    scores = odds.mean(2)
    spreads = scores.std(1)
    agree = np.ptp(scores.mean(1)) <= spreads.mean() and spreads.max() <= _MOST_GAIN_RATIO * spreads.min()
    errors = np.abs((odds > 0).sum(2) - labels)[learnt].mean()
    return bool(agree and errors < np.abs(labels - np.median(labels)).mean())
