"""How well sampled masks match raters' masks. Masks are boolean arrays."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from merit_staging.data.geometry import bounding_box


def surface_distances(first: np.ndarray, second: np.ndarray, spacing_mm: Sequence[float]) -> tuple[float, float]:
    """The mean and 95th percentile, in mm, from either mask's surface voxels to the other's; NaN if one is empty."""
    if not (first.any() and second.any()):
        return np.nan, np.nan
    box = bounding_box(first | second)
    neighbours = ndimage.generate_binary_structure(3, 1)[slice(1, 2) if len(first) == 1 else slice(None)]
    surfaces = (mask[box] & ~ndimage.binary_erosion(mask[box], neighbours) for mask in (first, second))
    # Counted from one: KDTree crashes on ties at zero in a process that flushes denormal numbers.
    one, other = ((np.argwhere(surface) + 1) * spacing_mm for surface in surfaces)
    distances = np.concatenate([KDTree(other).query(one)[0], KDTree(one).query(other)[0]])
    return float(distances.mean()), float(np.percentile(distances, 95))


def energy_distance(samples: Sequence[np.ndarray], raters: Sequence[np.ndarray]) -> float:
    """The squared generalised energy distance, 2 E d(S, Y) - E d(S, S') - E d(Y, Y'), with d = 1 - IoU.

    The means run over all pairs, a mask with itself included, so it is 0 where the two sets are the same.
    """
    return 2 * _mean_distance(samples, raters) - _mean_distance(samples, samples) - _mean_distance(raters, raters)


def _mean_distance(firsts: Sequence[np.ndarray], seconds: Sequence[np.ndarray]) -> float:
    """Two empty masks are no distance apart."""
    pairs = product(firsts, seconds)
    return float(np.mean([np.count_nonzero(a ^ b) / (np.count_nonzero(a | b) or 1) for a, b in pairs]))


def relative_sd(masks: Sequence[np.ndarray], size: float) -> float:
    """The SD of the masks' sizes, as a share of `size` voxels."""
    if len(masks) < 2 or not size:
        return np.nan
    return float(np.std([np.count_nonzero(mask) for mask in masks], ddof=1) / size)
