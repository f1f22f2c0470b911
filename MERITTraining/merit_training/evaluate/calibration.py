"""How well probabilities are calibrated: slope and intercept (Cox 1958) and ECE, each with a 95% interval."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from merit_training.evaluate import metrics
from merit_training.evaluate.bootstrap import RESAMPLES, Z_95, Bootstrap, Estimate

_SUREST = 1e-9


def calibration_slope(truth: np.ndarray, probability: np.ndarray, patients: np.ndarray) -> Estimate:
    """Regress the truth on the log-odds. 1 is right, and below it the probabilities are too extreme.

    It is not defined unless the two sides overlap.
    """
    odds = logit(probability.clip(_SUREST, 1 - _SUREST))
    positive, negative = odds[truth], odds[~truth]
    if not (len(positive) and len(negative) and positive.min() < negative.max() and negative.min() < positive.max()):
        return Estimate(np.nan)
    return _last_coefficient(truth, np.column_stack([np.ones(len(odds)), odds - odds.mean()]), 0 * odds, patients)


def calibration_intercept(truth: np.ndarray, probability: np.ndarray, patients: np.ndarray) -> Estimate:
    """Find the shift of the log-odds that makes the mean probability right. Below 0 the probabilities are too high."""
    if truth.all() or not truth.any():
        return Estimate(np.nan)
    return _last_coefficient(truth, np.ones((len(truth), 1)), logit(probability.clip(_SUREST, 1 - _SUREST)), patients)


def _last_coefficient(truth: np.ndarray, design: np.ndarray, offset: np.ndarray, patients: np.ndarray) -> Estimate:
    """Fit a logistic regression. Wald's interval takes the sandwich variance over patients, or the model's if larger.

    The sandwich alone is too small where errors are few.
    """

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = offset + design @ weights
        return np.logaddexp(0, odds).sum() - odds @ truth, design.T @ (expit(odds) - truth)

    def information(weights: np.ndarray) -> np.ndarray:
        fitted = expit(offset + design @ weights)
        return design.T * (fitted * (1 - fitted)) @ design

    start = np.zeros(design.shape[1])
    weights = minimize(cost, start, jac=True, hess=information, method="trust-exact", options={"gtol": 1e-8}).x
    value, patient = float(weights[-1]), np.unique(patients, return_inverse=True)[1]
    if min(len(set(patient[side])) for side in (truth, ~truth)) < 2:
        return Estimate(value)
    inverse, count = np.linalg.pinv(information(weights))[-1], patient.max() + 1
    influence = np.bincount(patient, design @ inverse * (truth - expit(offset + design @ weights)))
    error = float(np.sqrt(max(influence @ influence * count / (count - 1), inverse[-1])))
    return Estimate(value, value - Z_95 * error, value + Z_95 * error)


def ece_interval(truth: np.ndarray, probability: np.ndarray, bootstrap: Bootstrap) -> Estimate:
    """Give ECE with an interval for the ECE of the population, which for a calibrated model is zero.

    Chance only ever adds to the bins' absolute gaps, so percentiles of resampled ECEs lie too high. By the triangle
    inequality, ECE errs by no more than the summed errors of the gaps, and that sum gives the lower end.
    """
    value = metrics.ece(truth, probability)
    if np.isnan(value) or bootstrap.patients < 2:
        return Estimate(value)
    gaps = metrics.calibration_gaps(truth, probability)
    errors = metrics.calibration_gaps(truth, probability, weights=bootstrap) - gaps
    # No resample moves a bin that has no wrong answer, so also draw the answers as the probabilities promise them.
    confidence = metrics.likeliest(probability)[1]
    bins = metrics.bin_of(confidence)
    counts, promised = np.bincount(bins, minlength=metrics.BINS), np.bincount(bins, confidence, metrics.BINS)
    right = np.random.default_rng(0).binomial(counts, (promised / counts.clip(1)).clip(0, 1), (RESAMPLES, metrics.BINS))
    both = np.array([errors, (right - promised) / len(confidence)])
    below = np.percentile(np.abs(both).sum(-1), 97.5, axis=1).max()
    above = np.percentile(np.abs(both @ np.sign(gaps)), 95, axis=1).max()
    return Estimate(value, max(value - float(below), 0.0), min(value + float(above), 1.0))
