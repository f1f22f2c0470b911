"""Values that are missing, as those at hand predict them under a normal distribution with mean zero."""

import numpy as np

_PRIOR_CASES = 3
_ROUNDS = 30


def conditional(covariance: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the matrix that takes values (zero where not `known`) to their expectation, and the covariance about it."""
    regression = np.zeros_like(covariance)
    regression[known] = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
    return regression, covariance - covariance @ regression


def fit_covariance(values: np.ndarray, prior_correlation: float = 0.0) -> np.ndarray:
    """Estimate the covariance of [N, columns] with NaN for gaps, by EM.

    Columns that are seldom or never known together keep the `prior_correlation`.
    """
    known = np.isfinite(values)
    filled = np.where(known, values, 0)
    spread = np.sqrt(np.maximum(np.square(filled).sum(0) / np.maximum(known.sum(0), 1), 1e-12))
    prior = np.outer(spread, spread) * (prior_correlation + (1 - prior_correlation) * np.eye(len(spread)))
    patterns, index = np.unique(known, axis=0, return_inverse=True)
    covariance = prior
    for _ in range(1 if known.all() else _ROUNDS):
        total = _PRIOR_CASES * prior
        for number, pattern in enumerate(patterns):
            regression, rest = conditional(covariance, pattern)
            expected = filled[index == number] @ regression
            total = total + expected.T @ expected + len(expected) * rest
        covariance = total / (len(values) + _PRIOR_CASES)
    return covariance


def impute(values: np.ndarray, covariance: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
    """Fill the gaps of [N, columns] with their expectation or, given `rng`, with a draw around it."""
    known, filled = np.isfinite(values), values.copy()
    patterns, index = np.unique(known, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        rows = index == number
        regression, rest = conditional(covariance, pattern)
        guess = np.nan_to_num(values[rows]) @ regression
        if rng:
            guess += rng.multivariate_normal(np.zeros(len(rest)), rest, rows.sum(), check_valid="ignore")
        filled[rows] = np.where(pattern, values[rows], guess)
    return filled
