"""What each view added to the answer, and how far the views disagree."""

from math import comb

import numpy as np

from merit_staging.fusion.operators import ViewFusion
from merit_staging.fusion.opinion import probability, uncertainty


def coalitions(players: int) -> np.ndarray:
    """List every subset of the players as [subset, player], the empty one first and the full one last."""
    return (np.arange(2**players)[:, None] >> np.arange(players)) & 1


def shapley(values: np.ndarray) -> np.ndarray:
    """Compute each player's exact Shapley value [player, class] from the `values` [subset, class] of `coalitions`."""
    players = len(values).bit_length() - 1
    present = coalitions(players)
    weight = np.array([1 / (players * comb(players - 1, others)) for others in range(players)])
    others = present.sum(1, keepdims=True) - present
    return (weight[others] * (2 * present - 1)).T @ values


def view_shares(evidence: np.ndarray, base_rate: np.ndarray, fusion: ViewFusion) -> np.ndarray:
    """Share the raw probability out among the views [view, class], for evidence [slice, view, class].

    A view that is left out gives no evidence, which every operator ignores; so no view at all gives the base rate.
    """
    present = coalitions(evidence.shape[1])
    return shapley(probability(fusion.slices(present[:, None, :, None] * evidence), base_rate))


def conflicts(evidence: np.ndarray, base_rate: np.ndarray) -> np.ndarray:
    """Each view's mean degree of conflict (0..1) with the others, for evidence [view, class].

    Two opinions conflict by the distance between their probabilities, times the certainty of both (Jøsang 2016).
    """
    probabilities = probability(evidence, base_rate)
    certainty = 1 - uncertainty(evidence)
    distance = np.abs(probabilities[:, None] - probabilities).sum(-1) / 2
    return (distance * np.outer(certainty, certainty)).sum(1) / max(len(evidence) - 1, 1)
