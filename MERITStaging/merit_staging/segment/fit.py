"""Whether a mask was drawn on this scan. Geometry cannot tell: two patients' scans often share a grid."""

import numpy as np
from scipy import ndimage

from merit_staging.data.geometry import slice_areas
from merit_staging.data.scan import Scan

_SLICES = 5
_PIXEL_MM = 1.5
_EDGE_REACH_MM = 4
_SHIFTS_MM = (12, 20)
_DEVIATION = 0.3  # of the liver's signal above the background
_AIR = 0.04  # of the range of intensities
_MAX_OTHER_TISSUE = 0.25


def fits(scan: Scan, liver: np.ndarray) -> bool:
    """False only on two signs together: the mask takes in other tissue, and its outline follows no edges.

    A liver with a tumour shows the first alone, and a region drawn well inside the liver the second alone.
    """
    areas = slice_areas(liver, True)
    if not areas.any():
        return True
    large = np.flatnonzero(areas >= areas.max() / 3)
    chosen = np.unique(large[np.linspace(0, len(large) - 1, _SLICES).round().astype(int)])
    dy, dx = (max(1, int(_PIXEL_MM / mm)) for mm in scan.spacing_mm[1:])
    pixel_mm = np.multiply(scan.spacing_mm[1:], (dy, dx))
    inside = liver[chosen, ::dy, ::dx]
    raw = scan.voxels[chosen, ::dy, ::dx]
    pixels = ndimage.gaussian_filter(raw, (0, *np.maximum(_PIXEL_MM / pixel_mm, 1)))
    if not inside.any():
        return True
    other = _other_tissue(pixels[inside], *np.percentile(raw, (1, 99)))
    return other <= _MAX_OTHER_TISSUE or _edge_gain(pixels, inside, pixel_mm) >= 1 + 2 * min(other, 0.5)


def _edge_gain(pixels: np.ndarray, inside: np.ndarray, pixel_mm: np.ndarray) -> float:
    """The contrast across the outline, over that across the same outline moved aside: about 1 by chance."""
    outline = inside & ~ndimage.binary_erosion(inside, np.ones((1, 3, 3), bool), border_value=1)
    if not outline.any():
        return np.inf
    z, *where = np.nonzero(outline)
    sigma = (0, *(_EDGE_REACH_MM / pixel_mm))
    weight = inside.astype(np.float32)
    slopes = [ndimage.gaussian_filter(weight, sigma, order)[outline] for order in ((0, 1, 0), (0, 0, 1))]
    normal = np.transpose(slopes) / pixel_mm
    across_mm = _EDGE_REACH_MM * normal / np.maximum(np.linalg.norm(normal, axis=1, keepdims=True), 1e-9)

    def contrast(shift_mm: np.ndarray) -> float:
        points = (np.transpose(where) + (shift_mm + side * across_mm) / pixel_mm for side in (1, -1))
        inner, outer = (ndimage.map_coordinates(pixels, [z, *p.T], order=1, mode="nearest") for p in points)
        return float(np.median(np.abs(inner - outer)))

    angles = np.arange(8) * np.pi / 4
    moved = np.mean([contrast(mm * np.array([np.sin(a), np.cos(a)])) for mm in _SHIFTS_MM for a in angles])
    return contrast(np.zeros(2)) / max(float(moved), 1e-12)


def _other_tissue(values: np.ndarray, low: float, high: float) -> float:
    """The share of the values that are far from their median, or are air."""
    signal = values - low
    typical = np.median(signal)
    return float(np.mean((np.abs(signal - typical) > _DEVIATION * typical) | (signal < _AIR * (high - low))))
