"""The spleen's length."""

import numpy as np

from merit_staging.data.geometry import bounding_box
from merit_staging.data.measurements import SPLEEN_HEIGHT, SPLEEN_LENGTH
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.segment.masks import largest_piece

# The poles are the outermost points in one of these directions, which lie 14 degrees apart at most.
_GRID = np.mgrid[-4:5, -4:5, -4:5].reshape(3, -1)
_DIRECTIONS = _GRID[:, np.abs(_GRID).max(axis=0) == 4].astype(np.float32)


def spleen_lengths(scan: Scan, segmentation: Segmentation) -> dict[str, np.ndarray]:
    """Measure from pole to pole and from head to foot, on the consensus and then on every sample."""
    label, steps_mm = segmentation.label("spleen"), scan.grid.affine[:, :3]
    lengths = [_lengths_mm(labels == label, steps_mm, not segmentation.samples) for labels in segmentation.masks]
    return dict(zip((SPLEEN_LENGTH, SPLEEN_HEIGHT), np.transpose(lengths), strict=True))


def _lengths_mm(mask: np.ndarray, steps_mm: np.ndarray, may_have_specks: bool) -> tuple[float, float]:
    if not mask.any():
        return np.nan, np.nan
    mask = mask[bounding_box(mask)]
    mask = largest_piece(mask) if may_have_specks else mask
    z, y = np.nonzero(mask.any(axis=2))
    rows = mask[z, y]
    ends = np.concatenate([rows.argmax(axis=1), rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)])
    points_mm = (np.column_stack([np.tile(z, 2), np.tile(y, 2), ends]) @ steps_mm.T).astype(np.float32)
    poles_mm = points_mm[np.unique((_DIRECTIONS.T @ points_mm.T).argmax(axis=1))]
    height_mm = float(np.ptp(points_mm[:, 2]) + abs(steps_mm[2, 0]))  # each end slice holds half its thickness more
    return max(float(np.linalg.norm(poles_mm[:, None] - poles_mm, axis=2).max()), height_mm), height_mm
