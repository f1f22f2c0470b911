"""Masks of one scan, whether a user drew them or a segmenter sampled them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from merit_staging.core.records import Flag
from merit_staging.data.geometry import Box, bounding_box

ORGANS = ("liver", "spleen")
NOT_SPLEEN, PIXEL_SIZE_LOST = "mask_not_spleen", "pixel_size_lost"  # the codes of flags


class MaskFile(NamedTuple):
    """A file, with the SHA-256 that it had when it was read."""

    path: Path
    sha256: str


class Region(NamedTuple):
    """One structure that is not empty: its bounding box in the scan, and its voxels within that."""

    box: Box
    inside: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> "Region":
        box = bounding_box(mask)
        return cls(box, mask[box].copy())

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        whole = np.zeros(shape, bool)
        whole[self.box] = self.inside
        return whole


class Layer(NamedTuple):
    """A label map of structures that do not overlap."""

    labels: np.ndarray
    names: list[str]


def add_to_layers(layers: list[Layer], name: str, region: Region, value: int | None = None) -> int:
    """Paint a region into the first layer with room, or a new one, and give its index. Its label is the next free."""
    free = (len(names) < 255 and not labels[region.box][region.inside].any() for labels, names in layers)
    index = next((n for n, is_free in enumerate(free) if is_free), len(layers))
    if index == len(layers):
        layers.append(Layer(np.zeros_like(layers[0].labels), []))
    labels, names = layers[index]
    names.append(name)
    labels[region.box][region.inside] = value or len(names)
    return index


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Label maps are uint8 in canonical orientation; `structures[n]` has the label n + 1.

    `labels` is the consensus of `samples`. A user's mask has no samples, and so no uncertainty and no error bars.
    `uncertainty` is uint8, in percent. `interval_widths` is how a segmenter widens each measurement's spread.
    `confidence` is how sure a network is of each structure, from 0 to 1. `unmeasured` structures are given no size.

    `drawn` are the structures that a user's mask settles, if only as empty, and `further` its other ones, which may
    overlap. A mask from a case's folder names the file that was `corrected`, and the fingerprint of any it `corrects`.
    """

    labels: np.ndarray
    structures: tuple[str, ...] = ORGANS
    samples: Sequence[np.ndarray] = ()
    uncertainty: np.ndarray | None = None
    interval_widths: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    confidence: Mapping[str, float] = field(default_factory=dict)
    unmeasured: frozenset[str] = frozenset()
    drawn: frozenset[str] = frozenset()
    further: Mapping[str, Region] = field(default_factory=dict)
    corrected: MaskFile | None = None
    corrects: str | None = None

    @property
    def masks(self) -> tuple[np.ndarray, ...]:
        """The consensus, and then every sample."""
        return self.labels, *self.samples

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same structures, however they were numbered, layered and saved."""
        masks = ((name, self.labels == self.label(name)) for name in self.structures)
        regions = {name: Region.of(mask) for name, mask in masks if mask.any()} | dict(self.further)
        digest = hashlib.sha256()
        for name, (box, inside) in sorted(regions.items()):
            digest.update(repr((name, box)).encode() + np.packbits(inside).tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def layers(self) -> list[Layer]:
        """All structures as label maps. The first is `labels`, with the further ones that overlap none of it."""
        layers = [Layer(self.labels.copy() if self.further else self.labels, list(self.structures))]
        for name, region in self.further.items():
            add_to_layers(layers, name, region)
        return layers

    def label(self, structure: str) -> int:
        return self.structures.index(structure) + 1

    def is_flagged(self, code: str) -> bool:
        return any(flag.code == code for flag in self.flags)
