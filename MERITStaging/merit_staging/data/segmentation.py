"""Masks of one scan, whether a user drew them or a segmenter sampled them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from merit_staging.core.records import Flag

ORGANS = ("liver", "spleen")
NOT_SPLEEN = "mask_not_spleen"  # the code of a flag


class MaskFile(NamedTuple):
    """A file, with the SHA-256 that it had when it was read."""

    path: Path
    sha256: str


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Label maps are uint8 in canonical orientation; `structures[n]` has the label n + 1.

    A mask from a case's folder names the file that the user `corrected`, and the fingerprint of any it `corrects`.

    `labels` is the consensus of `samples`. A user's mask has no samples, and so no uncertainty and no error bars.
    `uncertainty` is uint8, in percent. `interval_widths` is how a segmenter widens each measurement's spread.
    `confidence` is how sure a network is of each structure, from 0 to 1. `unmeasured` structures are given no size.
    """

    labels: np.ndarray
    structures: tuple[str, ...] = ORGANS
    samples: Sequence[np.ndarray] = ()
    uncertainty: np.ndarray | None = None
    interval_widths: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    corrected: MaskFile | None = None
    corrects: str | None = None
    confidence: Mapping[str, float] = field(default_factory=dict)
    unmeasured: frozenset[str] = frozenset()

    @property
    def masks(self) -> tuple[np.ndarray, ...]:
        """The consensus, and then every sample."""
        return self.labels, *self.samples

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same labels, however they were saved."""
        return hashlib.sha256(np.ascontiguousarray(self.labels).data).hexdigest()[:16]

    def label(self, structure: str) -> int:
        return self.structures.index(structure) + 1
