"""From evidence to Dirichlet and opinion (Eqs. 3-6).

Classes lie along the last axis, and the prior's weight W is their number. Only `+ * / sum` are used, so NumPy arrays
and torch tensors both work, and training runs the very code that staging does.
"""

from typing import Any, TypeAlias

Array: TypeAlias = Any  # np.ndarray or torch.Tensor


def base_rate_of(counts: Array) -> Array:
    """Eq. 4: each class's share. An empty class counts as half a case, since a Dirichlet needs every alpha > 0."""
    counts = counts + 0.5 * (counts == 0)
    return counts / counts.sum(-1)[..., None]


def concentration(evidence: Array, base_rate: Array) -> Array:
    """Eq. 3: the Dirichlet's alpha is the evidence plus the base rate, weighed as W observations."""
    return evidence + base_rate * evidence.shape[-1]


def strength(evidence: Array) -> Array:
    """S, the sum of the alphas, whatever the base rate."""
    return evidence.sum(-1) + evidence.shape[-1]


def belief(evidence: Array) -> Array:
    """Eq. 6: the mass that the evidence commits to each class."""
    return evidence / strength(evidence)[..., None]


def uncertainty(evidence: Array) -> Array:
    """Eq. 6: the mass left uncommitted; 1 without evidence."""
    return evidence.shape[-1] / strength(evidence)


def probability(evidence: Array, base_rate: Array) -> Array:
    """Eqs. 17 and 18: the Dirichlet's mean alpha / S, which shares out the uncertainty by the base rate."""
    return concentration(evidence, base_rate) / strength(evidence)[..., None]


def least_evidence(probabilities: Array, base_rate: Array) -> Array:
    """Find the least evidence that gives these probabilities: Jøsang's uncertainty maximisation. NumPy alone."""
    ratios = probabilities / base_rate
    return probabilities.shape[-1] * base_rate * (ratios / ratios.min(-1, keepdims=True) - 1)
