"""Whether the scan holds all of a structure.

It is cut off where it runs into a face of the scan, padding, the rim of the field of view or the noise beyond a coil's
reach, and its narrowing, carried on beyond that edge, would hide over 1% of it. So a dome that just reaches the last
slice keeps its volume. In an image that was masked to the organ, only the scan's faces count.
"""

import numpy as np
from scipy import ndimage

from merit_staging.data.geometry import Box, bounding_box, widened
from merit_staging.data.scan import Scan

SIDES = (("bottom", "top"), ("front", "back"), ("right", "left"))
HIDDEN_SHARE = 0.01  # of the volume: a dome that just reaches the last slice is whole
REACH_MM = 2.0  # masks often stop a little short of the edge
TAPER_MM = 6.0  # how far in from the edge the narrowing is judged
NOISE_SHARE = 0.1  # of bright tissue's signal; the body wall has more, even with its fat suppressed
_CELL_MM = 3.0


def cut_sides(scan: Scan, mask: np.ndarray) -> list[str]:
    """The patient's sides on which the scan's faces or its padding hide part of a mask that is not empty."""
    steps = [(max(round(REACH_MM / mm), 1), max(round(TAPER_MM / mm), 1)) for mm in scan.spacing_mm]
    box = widened(bounding_box(mask), 2 * (REACH_MM + TAPER_MM + max(scan.spacing_mm)), scan.spacing_mm)
    mask = mask[box].copy()  # a view keeps the scan's strides, and powers of two thrash the cache
    padding = _padding(scan.voxels, box, scan.spacing_mm[1:])
    depths = {(axis, end): depth for axis in range(scan.is_slice, 3) for end, depth in enumerate(_depths(mask, axis))}

    def contacts(padding: np.ndarray) -> list[list[int]]:
        return [_contact(depth, padding, axis, end, *steps[axis]) for (axis, end), depth in depths.items()]

    found = contacts(padding)
    # Blank all round: the image was masked to the organ, which says nothing of its field of view.
    if all(touching > outline / 2 for touching, _, outline in found[-4:]):
        found = contacts(np.zeros_like(mask))
    # Carry the narrowing of the cross-section on beyond the edge, until none is left.
    hidden = {
        SIDES[axis][end]: touching**2 * steps[axis][1] / (2 * max(near - touching, 0.1 * touching, 1))
        for (axis, end), (touching, near, _) in zip(depths, found, strict=True)
    }
    limit = HIDDEN_SHARE * np.count_nonzero(mask)
    return [side for side, voxels in hidden.items() if voxels > limit]


def _depths(mask: np.ndarray, axis: int) -> list[np.ndarray]:
    """How far from its start, and from its end, each line along `axis` first meets the mask; its length if never."""
    met = mask.any(axis, keepdims=True)
    return [np.where(met, lines.argmax(axis, keepdims=True), mask.shape[axis]) for lines in (mask, np.flip(mask, axis))]


def _padding(voxels: np.ndarray, box: Box, pixel_mm: tuple[float, ...]) -> np.ndarray:
    """The voxels of `box` that are blank or noise to the end of their row or column, which a dark lung is not."""
    noise, strides = _noise_ceiling(voxels), [max(round(_CELL_MM / mm), 1) for mm in pixel_mm]
    lowest, (slices, rows, columns) = voxels[box[0]].min(), box
    height, width = voxels.shape[1:]
    y, x = np.arange(height)[rows, None], np.arange(width)[columns]
    padding = np.empty(voxels[box].shape, bool)
    for blank, plane in zip(padding, voxels[slices], strict=True):
        filled = (plane != 0) & (plane != lowest) & _near_signal(plane, noise, strides)
        (front, back), (right, left) = _depths(filled[:, columns], 0), _depths(filled[rows], 1)
        blank[:] = (y < front) | (y >= height - back) | (x < right) | (x >= width - left)
    return padding


def _noise_ceiling(voxels: np.ndarray) -> float:
    sample = voxels.ravel()[:: voxels.size // 20_000 | 1]
    low = np.percentile(sample, 1)
    return float(low + NOISE_SHARE * (np.median(sample[sample >= sample.mean()]) - low))


def _near_signal(plane: np.ndarray, noise: float, strides: list[int]) -> np.ndarray:
    """Where most pixels around are above the noise: a majority keeps edges in place, and drops bright specks."""
    above = (plane[:: strides[0], :: strides[1]] > noise).astype(np.float32)
    cells = ndimage.uniform_filter(above, 5) > 0.5
    return cells.repeat(strides[0], 0).repeat(strides[1], 1)[: plane.shape[0], : plane.shape[1]]


def _contact(depth: np.ndarray, padding: np.ndarray, axis: int, end: int, reach: int, taper: int) -> list[int]:
    """How many lines along `axis` leave the mask within `reach` voxels of the edge, within `taper` more, and at all."""
    outline, padding = depth < padding.shape[axis], np.flip(padding, axis) if end else padding
    touching, near = (
        outline & ((beyond < 0) | np.take_along_axis(padding, np.maximum(beyond, 0), axis))
        for beyond in (depth - reach, depth - reach - taper)
    )
    return [int(lines.sum()) for lines in (touching, near, outline)]
