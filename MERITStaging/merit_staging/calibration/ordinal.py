"""Calibrated probabilities: a proportional-odds model (McCullagh 1980) on the raw Dirichlet.

All endpoints follow one severity score, so they cannot contradict each other, and few cases suffice to fit it.
"""

import numpy as np

from merit_staging.core.records import Record
from merit_staging.fusion.opinion import base_rate_of


class OrdinalModel(Record):
    """P(class > k) = sigmoid(weights . raw log-odds of the endpoints - cuts[k]), at the class shares `prevalence`."""

    weights: list[float]
    cuts: list[float]
    prevalence: list[float]

    def apply(self, alpha: np.ndarray) -> np.ndarray:
        return _probabilities(_log_odds(alpha) @ self.weights, np.array(self.cuts))


def above(shares: np.ndarray) -> np.ndarray:
    """Merge classes into endpoints: [..., k] is the sum over all classes higher than k."""
    return np.cumsum(shares[..., :0:-1], -1)[..., ::-1]


def median_class(probabilities: np.ndarray) -> np.ndarray:
    """The ordinal decision: it is off by the fewest stages on average, and, unlike the mode, uses the middle ones."""
    return (above(probabilities) > 0.5).sum(-1)


def fit_ordinal(alpha: np.ndarray, classes: np.ndarray) -> OrdinalModel:
    """Maximum likelihood, with weak priors that keep a small or perfectly separated cohort from certainty."""
    from scipy.optimize import minimize

    count = alpha.shape[1]
    odds = _log_odds(alpha)
    centre, spread = odds.mean(0), max(float(odds.mean(1).std()), 1e-6)
    # Half a case of each class at the mean score keeps the cuts finite and apart where a class is absent.
    features = np.vstack([(odds - centre) / spread, np.zeros((count, count - 1))])
    labels = np.concatenate([classes, np.arange(count)])
    cases = np.concatenate([np.ones(len(classes)), np.full(count, 0.5)])

    def unpack(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights, gaps = np.split(parameters, 2)
        return weights, np.cumsum(gaps)

    def cost(parameters: np.ndarray) -> float:
        weights, cuts = unpack(parameters)
        likelihood = _probabilities(features @ weights, cuts)[np.arange(len(labels)), labels]
        prior = weights.sum() ** 2 / 50 + np.square(weights - weights.mean()).sum() / 4
        return float(prior - cases @ np.log(likelihood + 1e-300))

    bounds = [(0, None)] * (count - 1) + [(None, None)] + [(1e-3, None)] * (count - 2)
    weights, cuts = unpack(minimize(cost, np.full(2 * (count - 1), 0.5), bounds=bounds).x)
    weights = weights / spread
    return OrdinalModel(
        weights=weights.tolist(),
        cuts=(cuts + centre @ weights).tolist(),
        prevalence=base_rate_of(np.bincount(classes, minlength=count)).tolist(),
    )


def _log_odds(alpha: np.ndarray) -> np.ndarray:
    return np.log(above(alpha)) - np.log(np.cumsum(alpha[..., :-1], -1))


def _probabilities(score: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    at_most = 1 / (1 + np.exp(np.clip(score[..., None] - cuts, -30, 30)))
    return np.diff(at_most, prepend=0, append=1)
