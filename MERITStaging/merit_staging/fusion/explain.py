"""What each view added to the answer, and how far the views disagree."""

from math import comb

import numpy as np

from merit_staging.fusion.operators import Rule, fuse_slices
from merit_staging.fusion.opinion import probability, uncertainty


def shapley(evidence: np.ndarray, base_rate: np.ndarray, rule: Rule = "hybrid") -> np.ndarray:
    """Each view's exact share [view, class] of the raw probability, for evidence [slice, view, class].

    A view that is left out gives no evidence, which every operator ignores; so no view at all gives the base rate.
    """
    views = evidence.shape[1]
    present = (np.arange(2**views)[:, None] >> np.arange(views)) & 1
    value = probability(fuse_slices(present[:, None, :, None] * evidence, rule), base_rate)
    weight = np.array([1 / (views * comb(views - 1, others)) for others in range(views)])
    others = present.sum(1, keepdims=True) - present
    return (weight[others] * (2 * present - 1)).T @ value


def conflicts(evidence: np.ndarray, base_rate: np.ndarray) -> np.ndarray:
    """Each view's mean degree of conflict (0..1) with the others, for evidence [view, class].

    Two opinions conflict by the distance between their probabilities, times the certainty of both (Jøsang 2016).
    """
    probabilities = probability(evidence, base_rate)
    certainty = 1 - uncertainty(evidence)
    distance = np.abs(probabilities[:, None] - probabilities).sum(-1) / 2
    return (distance * np.outer(certainty, certainty)).sum(1) / (len(evidence) - 1)
