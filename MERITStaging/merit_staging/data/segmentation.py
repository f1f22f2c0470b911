"""Masks of one scan, whether a user drew them or a segmenter sampled them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from merit_staging.core.records import Flag

ORGANS = ("liver", "spleen")


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Label maps are uint8 in canonical orientation; `structures[n]` has the label n + 1.

    `labels` is the consensus of `samples`. A user's mask has no samples, and so no uncertainty and no error bars.
    `uncertainty` is uint8, in percent. `interval_widths` is how a segmenter widens each measurement's spread.
    """

    labels: np.ndarray
    structures: tuple[str, ...] = ORGANS
    samples: Sequence[np.ndarray] = ()
    uncertainty: np.ndarray | None = None
    interval_widths: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()

    @property
    def masks(self) -> tuple[np.ndarray, ...]:
        """The consensus, and then every sample."""
        return self.labels, *self.samples

    def label(self, structure: str) -> int:
        return self.structures.index(structure) + 1
