"""Whether a mask was drawn on this scan. Geometry cannot tell: two patients' scans often share a grid."""

import numpy as np
from scipy import ndimage

from merit_staging.scan import Scan

_SLICES = 5
_PIXEL_MM = 1.5
_EDGE_REACH_MM = 4
_SHIFTS_MM = (12, 20)
_OTHER_TISSUE = 0.3  # of the liver's signal above the background


def fit_figures(scan: Scan, liver: np.ndarray) -> tuple[float, float]:
    """How much better the outline follows edges than when it is moved, and the share of other tissue within it."""
    areas = np.count_nonzero(liver, axis=(1, 2))
    large = np.flatnonzero(areas >= areas.max() / 3)
    chosen = np.unique(large[np.linspace(0, len(large) - 1, _SLICES).round().astype(int)])
    dy, dx = (max(1, int(_PIXEL_MM / mm)) for mm in scan.spacing_mm[1:])
    pixel_mm = np.multiply(scan.spacing_mm[1:], (dy, dx))
    inside = liver[chosen, ::dy, ::dx]
    pixels = ndimage.gaussian_filter(scan.voxels[chosen, ::dy, ::dx], (0, *(_PIXEL_MM / pixel_mm)))
    return _edge_gain(pixels, inside, pixel_mm), _other_tissue(pixels, inside)


def _edge_gain(pixels: np.ndarray, inside: np.ndarray, pixel_mm: np.ndarray) -> float:
    outline = inside & ~ndimage.binary_erosion(inside, np.ones((1, 3, 3), bool), border_value=1)
    if not outline.any():
        return np.inf
    z, *where = np.nonzero(outline)
    sigma = (0, *(_EDGE_REACH_MM / pixel_mm))
    normal = (
        np.array(
            [
                ndimage.gaussian_filter(inside.astype(np.float32), sigma, order)[outline]
                for order in ((0, 1, 0), (0, 0, 1))
            ]
        ).T
        / pixel_mm
    )
    across_mm = _EDGE_REACH_MM * normal / np.maximum(np.linalg.norm(normal, axis=1, keepdims=True), 1e-9)

    def contrast(shift_mm: np.ndarray) -> float:
        points = (np.transpose(where) + (shift_mm + side * across_mm) / pixel_mm for side in (1, -1))
        inner, outer = (ndimage.map_coordinates(pixels, [z, *p.T], order=1, mode="nearest") for p in points)
        return float(np.median(np.abs(inner - outer)))

    angles = np.arange(8) * np.pi / 4
    moved = np.mean([contrast(mm * np.array([np.sin(a), np.cos(a)])) for mm in _SHIFTS_MM for a in angles])
    return contrast(np.zeros(2)) / moved if moved else float(contrast(np.zeros(2)) and np.inf)


def _other_tissue(pixels: np.ndarray, inside: np.ndarray) -> float:
    if not inside.any():
        return 0.0
    low, high = np.percentile(pixels, (1, 99))
    signal = pixels[inside] - low
    typical = np.median(signal)
    return float(np.mean((np.abs(signal - typical) > _OTHER_TISSUE * typical) | (signal < 0.03 * (high - low))))
