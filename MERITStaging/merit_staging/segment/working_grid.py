"""A scan as a segmenter's network sees it, and the way back. Training and segmenting share this code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from merit_staging.core.errors import MeritError
from merit_staging.data.geometry import Box
from merit_staging.data.scan import Scan
from merit_staging.data.separable import span, weigh_slices

MAX_VOXELS = 24_000_000  # a whole body has half as many at the bundled segmenter's spacing
_MAX_TILT_COSINE = np.cos(np.radians(12))


def normalise(voxels: np.ndarray) -> np.ndarray:
    """Air becomes 0 and bright tissue 1, whatever the scanner's units and however much air surrounds the body."""
    values = voxels.ravel()[:: voxels.size // 20_000 | 1]
    low = np.percentile(values, 1)
    tissue = values[values >= low + (values.mean() - low) / 2]
    span = np.percentile(tissue, 97) - low if tissue.size else 0
    return np.clip((voxels - low) / (span or 1), 0, 2).astype(np.float32, copy=False)


def _weights(count: int, new_count: int) -> np.ndarray:
    """[new_count, count]: averages by overlap where it shrinks an axis, and interpolates linearly where it enlarges."""
    step = count / new_count
    centres = np.clip((np.arange(new_count) + 0.5) * step - 0.5, 0, count - 1)
    weights = np.clip((max(step, 1) + 1) / 2 - np.abs(centres[:, None] - np.arange(count)), 0, 1)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _weighed(lines: np.ndarray, weights: np.ndarray, window: tuple[float, float] | None = None) -> Iterator[np.ndarray]:
    """Apply a banded matrix along the first axis, plane by plane, which never copies a large scan."""
    starts = np.argmax(weights > 0, axis=1)
    for row, start, stop in zip(weights, starts, starts + np.count_nonzero(weights, axis=1), strict=True):
        slab = np.clip(lines[start:stop], *window) if window else lines[start:stop]
        yield np.einsum("n,nij->ij", row[start:stop], slab.astype(np.float32, copy=False))


def _shrink(array: np.ndarray, shape: Sequence[int], window: tuple[float, float] | None = None) -> np.ndarray:
    along_z, along_y, along_x = map(_weights, array.shape, shape)
    planes = np.fromiter(_weighed(array, along_z, window), (np.float32, array.shape[1:]), len(along_z))
    return weigh_slices(planes, along_y, along_x)


class _Upright(NamedTuple):
    """An oblique scan's voxel `index` lies at `matrix @ index + offset` on a grid of `shape` along the body's axes."""

    matrix: np.ndarray
    offset: np.ndarray
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class WorkingGrid:
    """The scan's own box, cut into voxels of about the network's spacing."""

    native_shape: tuple[int, ...]
    shape: tuple[int, ...]
    upright: _Upright | None

    @classmethod
    def of(cls, scan: Scan, spacing_mm: Sequence[float]) -> "WorkingGrid":
        """With two spacings (y, x), the scan keeps its own slices."""
        native = np.array(scan.voxels.shape)
        wanted = np.array([scan.spacing_mm[0], *spacing_mm][-3:])
        shape = np.maximum(np.rint(native * scan.spacing_mm / wanted), 1)
        upright, largest = None, shape
        cosines = scan.grid.affine[::-1, :3] / scan.spacing_mm
        if len(spacing_mm) == 3 and cosines.diagonal().min() < _MAX_TILT_COSINE:
            matrix = cosines * (native * scan.spacing_mm / shape) / wanted[:, None]
            largest = np.ceil(np.abs(matrix) @ shape)
            upright = _Upright(matrix, (largest - 1 - matrix @ (shape - 1)) / 2, tuple(map(int, largest)))
        if np.maximum(largest, [1, 16, 16]).prod() > MAX_VOXELS:
            extent = " x ".join(f"{side:.0f}" for side in (native * scan.spacing_mm)[::-1])
            raise MeritError(
                "field_of_view_too_large",
                f"The scan measures {extent} mm: over {MAX_VOXELS:,} voxels at the segmenter's spacing, its limit.",
                "Check the voxel size in its header, or crop it.",
            )
        return cls(scan.voxels.shape, tuple(map(int, shape)), upright)

    def image(self, voxels: np.ndarray, window: tuple[float, float] | None = None) -> np.ndarray:
        """The network's input, from intensities clipped to `window`."""
        return self._straightened(normalise(_shrink(voxels, self.shape, window)))

    def shares(self, mask: np.ndarray) -> np.ndarray:
        """How much of each of the input's voxels a mask fills."""
        return self._straightened(_shrink(mask, self.shape))

    def along_scan(self, field: np.ndarray) -> np.ndarray:
        """Put a field over the network's input on `shape`, whose axes are the scan's."""
        if self.upright is None:
            return field
        return ndimage.affine_transform(field, *self.upright[:2], self.shape, order=1, mode="nearest")

    def enlarge(self, field: np.ndarray, box: Box) -> tuple[Iterator[np.ndarray], Box]:
        """Interpolate the `box` of a field on `shape` to the scan's voxels, slice by slice, and say which those are."""
        native_box, used, weights = [], [], []
        for matrix, side in zip(map(_weights, self.shape, self.native_shape), box, strict=True):
            native_box.append(span(matrix[:, side].sum(axis=1)))
            used.append(span(matrix[native_box[-1]].sum(axis=0)))
            weights.append(matrix[native_box[-1], used[-1]])
        along_z, along_y, along_x = weights
        return _weighed(weigh_slices(field[tuple(used)], along_y, along_x), along_z), tuple(native_box)

    def _straightened(self, array: np.ndarray) -> np.ndarray:
        if self.upright is None:
            return array
        back = np.linalg.inv(self.upright.matrix)
        return ndimage.affine_transform(
            array, back, -back @ self.upright.offset, self.upright.shape, order=1, mode="grid-constant"
        )
