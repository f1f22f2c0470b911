"""Fusion in evidence space, where no operator divides by the evidence and so none fails at total conflict."""

from functools import reduce
from typing import Literal

from merit_staging.fusion.opinion import Array

Rule = Literal["hybrid", "cumulative", "constraint"]


def cumulative(first: Array, second: Array) -> Array:
    """Eqs. 8 and 10: independent, partial observations add up."""
    return first + second


def constraint(first: Array, second: Array) -> Array:
    """Eq. 9: two whole judgements reinforce each other where they agree."""
    return first + second + first * second / first.shape[-1]


def averaging(evidence: Array) -> Array:
    """Sources that depend on each other (second-last axis), such as neighbouring slices, count as one."""
    return evidence.sum(-2) / evidence.shape[-2]


def fuse_views(evidence: Array, rule: Rule = "hybrid") -> Array:
    """Fuse [..., view, class], the global view last. "hybrid" is Eq. 7; the others use one operator throughout."""
    *local, whole = (evidence[..., view, :] for view in range(evidence.shape[-2]))
    among_local = constraint if rule == "constraint" else cumulative
    with_whole = cumulative if rule == "cumulative" else constraint
    return with_whole(reduce(among_local, local), whole)


def fuse_slices(evidence: Array, rule: Rule = "hybrid") -> Array:
    """Fuse [..., slice, view, class]: each slice as the paper does, then their average."""
    return averaging(fuse_views(evidence, rule))
