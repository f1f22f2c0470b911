"""The answer in a population with other class shares than the calibration cases had (Saerens et al. 2002)."""

from collections.abc import Mapping, Sequence

import numpy as np

from merit_staging.core.errors import MeritError

Shares = Sequence[float] | Mapping[str, float]


def checked_prevalence(shares: Shares, classes: Sequence[str]) -> np.ndarray:
    """Read fractions or percentages, in the classes' order or by name. Of two classes, the higher one's may suffice."""
    try:
        by_name = isinstance(shares, Mapping) and set(shares) == set(classes)
        values = np.atleast_1d(np.array([shares[name] for name in classes] if by_name else shares, float))  # type: ignore[call-overload]
    except (TypeError, ValueError):
        values = np.zeros(0)
    if len(classes) == 2 and values.shape == (1,):
        values = np.array([1 - values[0], values[0]])
    whole = np.isclose(values.sum(), [1, 100], rtol=0.025).any()
    if values.shape != (len(classes),) or not (values > 0).all() or not whole:
        raise MeritError(
            "bad_prevalence",
            f"The prevalence {shares!s:.80} does not fit this model.",
            f"Give a share above zero for each of {', '.join(classes)}, adding up to 1 or to 100.",
        )
    return values / values.sum()


def shift(probabilities: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Bayes' rule for a change of prevalence alone."""
    weighted = probabilities * new / old
    return weighted / weighted.sum(-1, keepdims=True)


def estimate_prevalence(probabilities: np.ndarray, calibration: Sequence[float] | np.ndarray) -> np.ndarray:
    """The most likely class shares of unlabelled cases, by EM on their probabilities at the calibration prevalence."""
    old = new = np.asarray(calibration, float)
    for _ in range(10_000):
        previous, new = new, shift(np.asarray(probabilities), old, new).mean(0)
        if np.abs(new - previous).max() < 1e-7:
            break
    return new
