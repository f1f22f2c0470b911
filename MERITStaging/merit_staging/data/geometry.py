"""Small geometry that segmenting, measuring and the views share."""

import numpy as np
from scipy import ndimage

Box = tuple[slice, ...]


def bounding_box(mask: np.ndarray) -> Box:
    """Of a 3D mask that is not empty."""
    z = np.flatnonzero(mask.any(axis=(1, 2)))
    shadow = np.asarray(mask[z[0] : z[-1] + 1].any(axis=0))
    spans = z, np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def slice_areas(labels: np.ndarray, label: int) -> np.ndarray:
    """Pixels in each slice; counted slice by slice, which is several times faster than along two axes."""
    return np.array([np.count_nonzero(plane == label) for plane in labels])


def widened(box: Box, margin_mm: float, spacing_mm: tuple[float, ...]) -> Box:
    margins = (int(np.ceil(margin_mm / step)) for step in spacing_mm)
    return tuple(slice(max(side.start - n, 0), side.stop + n) for side, n in zip(box, margins, strict=True))


def central_slices(areas: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` slices, spread evenly over those with 70% or more of the largest of `areas`."""
    large = np.flatnonzero(areas >= 0.7 * areas.max())
    return np.unique(large[((np.arange(count) + 0.5) / count * len(large)).astype(int)])


def interior(masks: np.ndarray, margin_mm: float, pixel_mm: tuple[float, ...]) -> np.ndarray:
    """Each slice of a stack without its rim."""
    size = [1, *(2 * max(round(margin_mm / step), 1) + 1 for step in pixel_mm)]
    return ndimage.minimum_filter(masks, size, mode="constant")


def robust_sd(values: np.ndarray) -> float:
    """The SD of a normal distribution with the same median absolute deviation."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))))
