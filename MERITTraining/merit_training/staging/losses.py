"""The evidential losses (Eqs. 12-15). They work in float64, since fused evidence overflows anything narrower."""

import torch
from torch import Tensor
from torch.nn import functional

from merit_staging.fusion.operators import ViewFusion
from merit_staging.fusion.opinion import concentration

_MIN_RATE = 1e-6  # digamma(0) is infinite
_MAX_EVIDENCE = 1e20  # ten views under constraint fusion still fit in float64


def integrated_cross_entropy(alpha: Tensor, truth: Tensor) -> Tensor:
    """Eq. 12: the cross-entropy to expect of a draw from the Dirichlet. `truth` is one-hot."""
    return torch.digamma(alpha.sum(-1)) - (truth * torch.digamma(alpha)).sum(-1)


def dirichlet_divergence(alpha: Tensor, beta: Tensor) -> Tensor:
    """Eq. 13: KL[Dir(alpha) || Dir(beta)]."""
    total = alpha.sum(-1, keepdim=True)
    normalisers = total[..., 0].lgamma() - beta.sum(-1).lgamma() + (beta.lgamma() - alpha.lgamma()).sum(-1)
    return normalisers + ((alpha - beta) * (alpha.digamma() - total.digamma())).sum(-1)


def opinion_loss(evidence: Tensor, labels: Tensor, base_rate: Tensor, balance: float) -> Tensor:
    """Eq. 14 for each opinion in evidence [N, ..., K]: `balance` is lambda, the price of evidence for wrong classes."""
    evidence, base_rate = evidence.double(), base_rate.double().clamp(min=_MIN_RATE)
    classes = evidence.shape[-1]
    truth = functional.one_hot(labels, classes).reshape(len(labels), *[1] * (evidence.ndim - 2), classes)
    misleading = concentration(evidence * (1 - truth), base_rate)
    fit = integrated_cross_entropy(concentration(evidence, base_rate), truth)
    return fit + balance * dirichlet_divergence(misleading, base_rate * classes)


def overall_loss(evidence: Tensor, labels: Tensor, base_rate: Tensor, balance: float, fuse: ViewFusion) -> Tensor:
    """Eq. 15, averaged over a batch of evidence [N, view, K]: every view's loss, and the combined opinion's."""
    evidence = evidence.double().clamp(max=_MAX_EVIDENCE)
    opinions = torch.cat([evidence, fuse.views(evidence)[:, None]], 1)
    return opinion_loss(opinions, labels, base_rate, balance).sum(1).mean()
