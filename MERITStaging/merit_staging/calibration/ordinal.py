"""Calibrated probabilities: a proportional-odds model (McCullagh 1980).

All endpoints follow one severity score, so they cannot contradict each other, and few cases suffice to fit it.
"""

import numpy as np

from merit_staging.core.records import Record
from merit_staging.fusion.opinion import base_rate_of

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


class OrdinalModel(Record):
    """P(class > k) = sigmoid(weights . features - cuts[k]), at the class shares `prevalence`."""

    weights: list[float]
    cuts: list[float]
    prevalence: list[float]

    def apply(self, features: np.ndarray, spread: float = 0.0) -> np.ndarray:
        """Give the class probabilities, averaged over a normal error of the score with the SD `spread`."""
        score = features @ self.weights
        if not spread:
            return self.at(score)
        return np.einsum(
            "...nk,n->...k", self.at(score[..., None] + spread * _NODES), _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
        )

    def at(self, score: np.ndarray) -> np.ndarray:
        """Give the class probabilities at a severity score."""
        return np.diff(_at_most(score, np.array(self.cuts)), prepend=0, append=1)


def above(shares: np.ndarray) -> np.ndarray:
    """Merge classes into endpoints: [..., k] is the sum over all classes higher than k."""
    return np.cumsum(shares[..., :0:-1], -1)[..., ::-1]


def log_odds(alpha: np.ndarray) -> np.ndarray:
    """Give each endpoint's log-odds, from a Dirichlet's alphas or from probabilities."""
    return np.log(above(alpha)) - np.log(np.cumsum(alpha[..., :-1], -1))


def quantile_class(probabilities: np.ndarray, quantile: float) -> np.ndarray:
    return (above(probabilities) > 1 - quantile).sum(-1)


def median_class(probabilities: np.ndarray) -> np.ndarray:
    """Make the ordinal decision. It is off by the fewest stages on average and, unlike the mode, uses middle ones."""
    return quantile_class(probabilities, 0.5)


def fit_on_log_odds(odds: np.ndarray, classes: np.ndarray, prevalence: np.ndarray | None = None) -> OrdinalModel:
    """Calibrate raw log-odds [N, K - 1]. Weak priors keep a small or perfectly separated cohort from certainty."""
    endpoints, spread = odds.shape[1], max(float(odds.mean(1).std()), 1e-6)
    # The weights' sum is nearly free; their differences are held small.
    penalty = np.ones((endpoints,) * 2) / 25 + (np.eye(endpoints) - 1 / endpoints) / 2
    model = fit_ordinal(odds / spread, classes, endpoints + 1, penalty, prevalence=prevalence)
    return OrdinalModel(weights=[each / spread for each in model.weights], cuts=model.cuts, prevalence=model.prevalence)


def fit_ordinal(
    features: np.ndarray,
    classes: np.ndarray,
    count: int,
    penalty: np.ndarray,
    *,
    signed: bool = False,
    prevalence: np.ndarray | None = None,
) -> OrdinalModel:
    """Fit `count` classes by maximum likelihood, less weights . penalty . weights / 2.

    Weights are never negative unless `signed`. With `prevalence`, the classes are reweighted to those shares.
    """
    from scipy.optimize import minimize

    own = base_rate_of(np.bincount(classes, minlength=count))
    prevalence = own if prevalence is None else prevalence
    centre, size = features.mean(0), features.shape[1]
    # Half a case of each class at the mean score keeps the cuts finite and apart where a class is absent.
    centred = np.vstack([features - centre, np.zeros((count, size))])
    labels = np.concatenate([classes, np.arange(count)])
    cases = np.concatenate([(prevalence / own)[classes], np.full(count, 0.5)])
    side = np.eye(count)[labels][:, :-1] - np.eye(count)[labels][:, 1:]  # +1 at the cut above a case, -1 below

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, cuts = parameters[:size], np.cumsum(parameters[size:])
        at_most = _at_most(centred @ weights, cuts)
        likelihood = (side * at_most).sum(1) + (labels == count - 1) + 1e-300
        by_cut = side * at_most * (1 - at_most) * (cases / likelihood)[:, None]
        gradient = centred.T @ by_cut.sum(1) + penalty @ weights, -np.cumsum(by_cut.sum(0)[::-1])[::-1]
        return weights @ penalty @ weights / 2 - cases @ np.log(likelihood), np.concatenate(gradient)

    bounds = [(None if signed else 0, None)] * size + [(None, None)] + [(1e-3, None)] * (count - 2)
    start = np.concatenate([np.zeros(size), np.diff(-log_odds(prevalence), prepend=0)])
    fitted = minimize(cost, start, jac=True, bounds=bounds).x
    weights, cuts = fitted[:size], np.cumsum(fitted[size:])
    return OrdinalModel(
        weights=weights.tolist(), cuts=(cuts + centre @ weights).tolist(), prevalence=prevalence.tolist()
    )


def _at_most(score: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.clip(score[..., None] - cuts, -30, 30)))
