"""Fusion in evidence space, where no operator divides by the evidence and so none fails at total conflict."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal

from merit_staging.fusion.opinion import Array

Rule = Literal["hybrid", "cumulative", "constraint"]


def cumulative(first: Array, second: Array) -> Array:
    """Add up independent, partial observations (Eqs. 8 and 10)."""
    return first + second


def constraint(first: Array, second: Array) -> Array:
    """Let two whole judgements reinforce each other where they agree (Eq. 9)."""
    return first + second + first * second / first.shape[-1]


def averaging(evidence: Array) -> Array:
    """Count sources that depend on each other (second-last axis), such as neighbouring slices, as one."""
    return evidence.sum(-2) / evidence.shape[-2]


@dataclass(frozen=True)
class ViewFusion:
    """How one scan's views are fused: by `rule`, with `is_global` saying of each view whether it sees the whole region.

    "hybrid" is Eq. 7: local views add up, and are then constrained by the global ones. The other rules use one
    operator throughout.
    """

    rule: Rule
    is_global: tuple[bool, ...]

    def views(self, evidence: Array) -> Array:
        """Fuse [..., view, class]."""
        local, wide = (
            [evidence[..., view, :] for view, is_global in enumerate(self.is_global) if is_global == wanted]
            for wanted in (False, True)
        )
        among_local = constraint if self.rule == "constraint" else cumulative
        with_global = cumulative if self.rule == "cumulative" else constraint
        return reduce(with_global, [reduce(among_local, local), *wide] if local else wide)

    def slices(self, evidence: Array) -> Array:
        """Fuse [..., slice, view, class]: each slice as the paper does, then their average."""
        return averaging(self.views(evidence))
