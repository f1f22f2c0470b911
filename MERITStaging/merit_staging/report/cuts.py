"""The whole volume for the report: axial slices, and coronal and sagittal cuts, each with its outlines apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from merit_staging.data.geometry import Box, bounding_box, central_slices, robust_sd, slice_areas, widened
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.report.colours import FURTHER, OUTLINES

MOST_SLICES = 96
_WIDEST_PX, _OUTLINES_PX = 512, 560
_PALETTE = [0, 0, 0, *(part for colour in OUTLINES for part in ImageColor.getrgb(colour))]
_MARGIN_MM = 40  # around the organs, where a scan has too many slices to show


@dataclass(frozen=True)
class Window:
    """The intensities that are shown as black and as white."""

    low: float
    high: float

    @classmethod
    def of(cls, scan: Scan, segmentation: Segmentation | None) -> "Window":
        """Put the first structure, as a rule the liver, at a middle grey, where the eye sees most of its texture."""
        if segmentation is None:
            return cls(*np.percentile(scan.voxels, [0.5, 99.8]))
        slices = central_slices(slice_areas(segmentation.labels, 1), 5)
        voxels, labels = scan.voxels[slices], segmentation.labels[slices]
        inside = voxels[labels == 1] if (labels == 1).any() else voxels
        level, spread = float(np.median(inside)), robust_sd(inside)
        if scan.is_ct:
            return cls(level - 220, level + 150)
        low = float(min(max(np.percentile(voxels, 2), min(0, 2 * level - voxels.max())), level - 4 * spread))
        beside = 1.15 * np.median(voxels[labels == 2]) if (labels == 2).any() else level  # a spleen is bright in T2
        return cls(low, float(max(level + 0.6 * (level - low), level + 4 * spread, beside)))

    def grey(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels - self.low) * (255 / (self.high - self.low or 1))).clip(0, 255).astype(np.uint8)


def cuts(scan: Scan, segmentation: Segmentation) -> Iterator[tuple[str, Image.Image]]:
    """Draw each cut, named as `axial-12` by its index in the scan's own file, and its `axial-12-outlines`.

    Axial slices run from the head down. Pixels are square, and the head is up.
    """
    labels, window = segmentation.labels, Window.of(scan, segmentation)
    if scan.is_slice or not labels.any():
        return
    organs = bounding_box(labels)
    box = _field(scan, window, organs)
    axial = range(len(labels))[box[0]][::-1]
    planes = {"axial": axial[:: math.ceil(len(axial) / MOST_SLICES)], **_through(labels, organs)}
    further = np.zeros_like(labels)
    for number, region in enumerate(segmentation.further.values()):
        further[region.box][region.inside] = number % 255 + 1
    for axis, (plane, indices) in enumerate(planes.items()):
        spacing_mm = np.delete(scan.spacing_mm, axis)
        for index in indices:
            place: Any = (*box[:axis], index, *box[axis + 1 :])
            pixels, marked, others = (each[place][:: -1 if axis else 1] for each in (scan.voxels, labels, further))
            size_mm = (spacing_mm * pixels.shape)[::-1]
            own = labels.shape[axis] - 1 - index if axis in scan.grid.flipped else index
            grey = Image.fromarray(window.grey(pixels))
            size = _size_px(size_mm, min(_WIDEST_PX, size_mm.max() / spacing_mm.min()))
            yield f"{plane}-{own}", grey.resize(size, Image.Resampling.BICUBIC)
            if marked.any() or others.any():
                yield f"{plane}-{own}-outlines", _outlines(marked, others, _size_px(size_mm, _OUTLINES_PX))


def _field(scan: Scan, window: Window, organs: Box) -> Box:
    """Leave out the air around the body and, of a long scan, what lies far from the organs."""
    slab = scan.voxels[organs[0]]
    body = slab[:: max(len(slab) // 6, 1)].max(axis=0) > window.low + 0.2 * (window.high - window.low)
    body = ndimage.minimum_filter(body, 3)
    body[organs[1:]] = True
    slices = widened(organs, _MARGIN_MM, scan.spacing_mm)[0] if len(scan.voxels) > MOST_SLICES else slice(None)
    return slices, *widened(bounding_box(body[None])[1:], 12, scan.spacing_mm[1:])


def _through(labels: np.ndarray, organs: Box) -> dict[str, list[int]]:
    """Choose three coronal cuts over the organs' depth, and sagittal ones through both liver lobes and the spleen."""
    shadows = [(labels[organs] == label).sum(axis=(0, 1)).cumsum() for label in (1, 2)]
    sagittal = [
        organs[2].start + int(np.searchsorted(shadow, share * shadow[-1]))
        for shadow, shares in zip(shadows, ((0.35, 0.85), (0.5,)), strict=True)
        for share in shares * bool(shadow[-1])
    ]
    coronal = [int(organs[1].start + share * (organs[1].stop - organs[1].start)) for share in (0.25, 0.5, 0.75)]
    return {"coronal": sorted(set(coronal)), "sagittal": sorted(set(sagittal))}


def _size_px(size_mm: np.ndarray, longest_px: float) -> tuple[int, int]:
    width, height = np.maximum(np.rint(size_mm * longest_px / size_mm.max()), 1).astype(int).tolist()
    return width, height


def _outlines(labels: np.ndarray, further: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """Draw a line two pixels wide around each label, on a clear ground. Only the part that holds it is enlarged."""
    lines, scale = np.zeros(size[::-1], np.uint8), np.divide(size[::-1], labels.shape)
    if further.any():
        lines[_edges(np.asarray(Image.fromarray(further).resize(size, Image.Resampling.NEAREST)))] = FURTHER + 1
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box is None:
            continue
        top, left = np.maximum(scale * [side.start - 2 for side in box], 0).astype(int)
        bottom, right = np.minimum(scale * [side.stop + 2 for side in box] + 1, lines.shape).astype(int)
        y0, x0, y1, x1 = np.minimum(np.divide([top, left, bottom, right], [*scale, *scale]), 2 * labels.shape).tolist()
        mask = Image.fromarray((labels == label) * np.uint8(255))
        inside = (
            np.asarray(mask.resize((right - left, bottom - top), Image.Resampling.BILINEAR, (x0, y0, x1, y1))) > 127
        )
        lines[top:bottom, left:right][_edges(inside)] = (label - 1) % len(OUTLINES) + 1
    picture = Image.fromarray(lines)
    picture.putpalette(_PALETTE)
    return picture


def _edges(labels: np.ndarray) -> np.ndarray:
    around = np.pad(labels, 1)
    edges = (labels != around[2:, 1:-1]) | (labels != around[:-2, 1:-1])
    return edges | (labels != around[1:-1, 2:]) | (labels != around[1:-1, :-2])
