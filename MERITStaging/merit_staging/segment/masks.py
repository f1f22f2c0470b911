"""From a network's logits to smooth masks on the scan's grid."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from merit_staging.data.geometry import bounding_box
from merit_staging.segment.working_grid import WorkingGrid

SURE = 6.0  # log odds beyond this would only pull an interpolated outline towards the surer side
_NINE_TO_ONE = 2.197
_DOUBT = -3.66  # an uncertainty of 5%; less is given as none


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Each structure against its strongest competitor: [structures, z, y, x], positive for at most one in a voxel."""
    competitors = [np.delete(logits, label, axis=0).max(axis=0) for label in range(1, len(logits))]
    return np.clip(logits[1:] - competitors, -SURE, SURE)


def largest_piece(mask: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(mask)
    return mask if count < 2 else pieces == np.bincount(pieces[mask]).argmax()


def confidence(odds: np.ndarray) -> float:
    """The volume that is over 90% sure to be a structure, as a share of that which is over 10% sure."""
    return int(np.count_nonzero(odds > _NINE_TO_ONE)) / (int(np.count_nonzero(odds > -_NINE_TO_ONE)) or 1)


def solid(mask: np.ndarray) -> np.ndarray:
    """The largest piece of a mask that is not empty, with its holes filled."""
    box = bounding_box(mask)
    rim = [(int(side > 1),) * 2 for side in mask.shape]  # a single slice is closed above and below
    outside = ndimage.label(~np.pad(largest_piece(mask[box]), rim))[0]
    inner = tuple(slice(margin, side - margin) for (margin, _), side in zip(rim, outside.shape, strict=True))
    result = np.zeros_like(mask)
    result[box] = outside[inner] != outside.flat[0]
    return result


def make_solid(odds: np.ndarray, structure: int) -> None:
    """Overrule, in place, a structure's islands and those of its holes that no other structure claims."""
    found = odds[structure] > 0
    if not found.any():
        return
    kept = solid(found)
    odds[structure][found & ~kept] = -SURE / 2
    holes = kept & (odds.max(axis=0) <= 0)
    odds[:, holes] = -SURE
    odds[structure][holes] = SURE / 2


def mean_odds(samples: Sequence[np.ndarray]) -> np.ndarray:
    """The log odds of the samples' mean probability."""
    probability = sum(1 / (1 + np.exp(-odds)) for odds in samples) / np.float32(len(samples))
    return np.log(probability / (1 - probability))


def to_labels(odds: np.ndarray, grid: WorkingGrid, single: Sequence[int] = ()) -> np.ndarray:
    """Interpolating the odds, not the labels, leaves no steps. Structures in `single` lose any crumbs that makes."""
    labels = np.zeros(grid.native_shape, np.uint8)
    for structure, field in enumerate(odds):
        if (found := field > 0).any():
            planes, box = grid.enlarge(field, bounding_box(found))
            inside = (plane > 0 for plane in planes)
            masks = largest_piece(np.array(list(inside))) if structure in single else inside
            for plane, mask in zip(labels[box], masks, strict=True):
                np.maximum(plane, mask * np.uint8(structure + 1), out=plane)
    return labels


def to_uncertainty(odds: np.ndarray, grid: WorkingGrid) -> np.ndarray:
    """In percent: twice the chance that the consensus is wrong, so 100 at even odds."""
    percent = np.zeros(grid.native_shape, np.uint8)
    for field in odds:
        if (doubtful := field > _DOUBT).any():
            planes, box = grid.enlarge(field, bounding_box(doubtful))
            for plane, values in zip(percent[box], map(np.abs, planes), strict=True):
                np.maximum(plane, (200 / (1 + np.exp(values)) * (values < -_DOUBT)).astype(np.uint8), out=plane)
    return percent
