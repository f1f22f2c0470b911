"""Whether the scan holds all of a structure."""

import numpy as np

from merit_staging.measurements.region import Box, bounding_box, widened
from merit_staging.scan import Scan

SIDES = (("bottom", "top"), ("front", "back"), ("right", "left"))
# A tip that just reaches the edge hides next to no volume; the share is of the structure's outline seen from that side.
CUT_SHARE = 0.03
REACH_MM = 2.0  # masks often stop a little short of the edge


def cut_sides(scan: Scan, mask: np.ndarray) -> list[str]:
    """The patient's sides on which a mask that is not empty runs into the scan's faces or its padding."""
    reach = [max(round(REACH_MM / step), 1) for step in scan.spacing_mm]
    box = widened(bounding_box(mask), 2 * REACH_MM, scan.spacing_mm)
    mask, padding = mask[box], _padding(scan.voxels, box)
    sides = [(axis, end) for axis in range(scan.is_slice, 3) for end in (0, 1)]
    shares = [_contact(mask, padding, axis, end, reach[axis]) for axis, end in sides]
    if min(shares[-4:]) > 0.5:  # blank all round: the image was masked to the organ, which says nothing of its field
        shares = [_contact(mask, np.zeros_like(mask), axis, end, reach[axis]) for axis, end in sides]
    return [SIDES[axis][end] for (axis, end), share in zip(sides, shares, strict=True) if share > CUT_SHARE]


def _padding(voxels: np.ndarray, box: Box) -> np.ndarray:
    """The voxels of `box` that are blank all the way to the end of their row or column, which a dark lung is not."""
    lowest = voxels[box[0]].min()
    padding = np.zeros(voxels[box].shape, bool)
    for axis in 1, 2:
        lines = voxels[(*box[:axis], slice(None), *box[axis + 1 :])]
        filled = (lines != 0) & (lines != lowest)
        first = filled.argmax(axis, keepdims=True)
        last = filled.shape[axis] - 1 - np.flip(filled, axis).argmax(axis, keepdims=True)
        index = np.arange(filled.shape[axis])[box[axis]].reshape((-1, 1) if axis == 1 else -1)
        padding |= (index < first) | (index > last) | ~filled.any(axis, keepdims=True)
    return padding


def _contact(mask: np.ndarray, padding: np.ndarray, axis: int, end: int, reach: int) -> float:
    """The share of the lines along `axis` that leave the mask within `reach` voxels of padding or of a face."""
    if end:
        mask, padding = np.flip(mask, axis), np.flip(padding, axis)
    beyond = mask.argmax(axis, keepdims=True) - reach
    cut = (beyond < 0) | np.take_along_axis(padding, np.maximum(beyond, 0), axis)
    return float(cut[mask.any(axis, keepdims=True)].mean())
