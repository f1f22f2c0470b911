"""Whether the scan holds all of a structure."""

import numpy as np

from merit_staging.measurements.region import Box, bounding_box, widened
from merit_staging.scan import Scan

SIDES = (("bottom", "top"), ("front", "back"), ("right", "left"))
HIDDEN_SHARE = 0.01  # of the volume: a dome that just reaches the last slice is whole
REACH_MM = 2.0  # masks often stop a little short of the edge
TAPER_MM = 6.0  # how far in from the edge the narrowing is judged


def cut_sides(scan: Scan, mask: np.ndarray) -> list[str]:
    """The patient's sides on which the scan's faces or its padding hide part of a mask that is not empty."""
    steps = [(max(round(REACH_MM / mm), 1), max(round(TAPER_MM / mm), 1)) for mm in scan.spacing_mm]
    box = widened(bounding_box(mask), 2 * (REACH_MM + TAPER_MM + max(scan.spacing_mm)), scan.spacing_mm)
    mask, padding = mask[box], _padding(scan.voxels, box)
    sides = [(axis, end) for axis in range(scan.is_slice, 3) for end in (0, 1)]
    contacts = [_contact(mask, padding, axis, end, *steps[axis]) for axis, end in sides]
    # Blank all round: the image was masked to the organ, which says nothing of its field of view.
    if all(touching > outline / 2 for touching, _, outline in contacts[-4:]):
        contacts = [_contact(mask, np.zeros_like(mask), axis, end, *steps[axis]) for axis, end in sides]
    # Carry the narrowing of the cross-section on beyond the edge, until none is left.
    hidden = [
        touching**2 * steps[axis][1] / (2 * max(near - touching, 0.1 * touching, 1))
        for (axis, _), (touching, near, _) in zip(sides, contacts, strict=True)
    ]
    limit = HIDDEN_SHARE * np.count_nonzero(mask)
    return [SIDES[axis][end] for (axis, end), voxels in zip(sides, hidden, strict=True) if voxels > limit]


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


def _contact(mask: np.ndarray, padding: np.ndarray, axis: int, end: int, reach: int, taper: int) -> list[int]:
    """How many lines along `axis` leave the mask within `reach` voxels of the edge, within `taper` more, and at all."""
    if end:
        mask, padding = np.flip(mask, axis), np.flip(padding, axis)
    outline, last = mask.any(axis, keepdims=True), mask.argmax(axis, keepdims=True)
    touching, near = (
        outline & ((beyond < 0) | np.take_along_axis(padding, np.maximum(beyond, 0), axis))
        for beyond in (last - reach, last - reach - taper)
    )
    return [int(lines.sum()) for lines in (touching, near, outline)]
