"""Surface nodularity: how far the liver's edge, found on the image, strays from a smooth curve through it.

The mask only says where to look. Points are (y, x) in millimetres from the first pixel's centre.

1. A ray crosses the mask's smoothed outline every millimetre, and is searched 7 mm to either side.
2. The edge is the innermost strong peak of the signal's slope that agrees with the neighbouring rays. It is placed
   between pixels, on a cubic spline of the native image. The liver may be bright or dark.
3. Only unbroken stretches of 40 mm or more count, with a slope at least four times the parenchyma's own variation.
   Bends tighter than 22 mm in radius (tips, fissures) are left out.
4. The value is the edge's mean distance from a local quadratic regression through it (Gaussian weights, SD 8 mm).
5. There is none from under 60 mm of edge, or where noise alone would give over 0.15 mm and over half the value.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from contourpy import contour_generator
from scipy import ndimage

from merit_staging.data.geometry import bounding_box, robust_sd, widened
from merit_staging.data.separable import blur_slices

COARSEST_PIXEL_MM = 2.0
THICKEST_SLICE_MM = 5.0  # thicker ones average nodules away where the surface is upright, and invent them where not
JITTER_MM = 1.1  # what a smooth phantom reads, times the slope of its edge in SDs of the parenchyma's slopes
LOUDEST_JITTER_MM = 0.15  # half of what nodules of 0.5 mm read
SMOOTH_MM = 8.0  # SD of the Gaussian that parts the organ's shape from nodules; outlines have a point every millimetre
SEARCH_MM = 7.0  # to either side of the mask's outline
DEPTH_STEP_MM = 0.5
DEPTHS_MM = np.arange(-SEARCH_MM - 4, SEARCH_MM + 1.1, DEPTH_STEP_MM)  # outwards; the deepest show the noise
TIGHTEST_BEND_MM = 22.0  # tighter bends are the liver's tips and fissures
FAINTEST_POINT, FAINTEST_STRETCH = 2.0, 4.0  # the edge's slope, in SDs of the parenchyma's slopes
LARGEST_JUMP_MM = 2.5  # between neighbouring points of one edge
SHORTEST_STRETCH_MM = 40
LOOSE_END_MM = 5  # at a stretch's ends the reference follows the edge too closely
LEAST_LENGTH_MM = 60


@dataclass(frozen=True)
class Stretch:
    """An unbroken piece of the edge, and the smooth reference beside it, and the edge's slope over the noise."""

    edge: np.ndarray
    reference: np.ndarray
    slope: float

    @property
    def distances_mm(self) -> np.ndarray:
        across = np.sum((self.edge - self.reference) * _normals(self.reference), axis=1)
        return np.abs(across[LOOSE_END_MM:-LOOSE_END_MM])


def splines(images: np.ndarray, pixel_mm: tuple[float, ...]) -> list[np.ndarray]:
    """Cubic-spline coefficients of each slice, which all masks share. The blur makes fine pixels as quiet as coarse."""
    blurred = ndimage.gaussian_filter(images, 0.7 / np.array([np.inf, *pixel_mm]))
    return [ndimage.spline_filter(image, mode="nearest") for image in blurred]


def nodularity_mm(coefficients: list[np.ndarray], liver: np.ndarray, pixel_mm: tuple[float, ...]) -> float:
    """The mean distance over all stretches of all slices; NaN where too little edge is clear, or it may be noise."""
    soft = blur_slices(np.pad(liver, [(0, 0), (1, 1), (1, 1)]), 1.5 / np.array(pixel_mm))
    found = [
        stretch
        for spline, mask in zip(coefficients, soft, strict=True)
        for stretch in _stretches(spline, _outline(mask, pixel_mm), pixel_mm)
    ]
    distances = np.concatenate([[], *(stretch.distances_mm for stretch in found)])
    if len(distances) < LEAST_LENGTH_MM:
        return np.nan
    jitter_mm = np.average([JITTER_MM / each.slope for each in found], weights=[len(each.edge) for each in found])
    return np.nan if jitter_mm > max(LOUDEST_JITTER_MM, distances.mean() / 2) else float(distances.mean())


def _stretches(spline: np.ndarray, outline: np.ndarray, pixel_mm: tuple[float, ...]) -> list[Stretch]:
    """The pieces of one slice's outline that have a clear, unbroken edge and no sharp bend."""
    if len(outline) < 2 * SHORTEST_STRETCH_MM:
        return []
    smooth = _smoothed(outline)
    guide = smooth + _smoothed(outline - smooth)  # a second pass undoes the shrinking
    normals = _normals(smooth)
    bend = np.hypot(*np.gradient(normals, axis=0).T) / np.hypot(*np.gradient(smooth, axis=0).T)

    rays = (guide[:, None] + DEPTHS_MM[:, None] * normals[:, None]) / pixel_mm
    profiles = ndimage.map_coordinates(spline, np.moveaxis(rays, 2, 0), mode="nearest", prefilter=False)
    depth, slope = _edges(profiles)
    polarity = np.sign(slope)
    in_view = ((rays[:, -1] >= 0) & (rays[:, -1] <= np.array(spline.shape) - 1)).all(axis=1)
    polarity[~in_view | (bend > 1 / TIGHTEST_BEND_MM)] = 0

    edge = guide + depth[:, None] * normals
    joined = (polarity != 0) & (polarity == np.roll(polarity, 1)) & (abs(depth - np.roll(depth, 1)) < LARGEST_JUMP_MM)
    order = np.roll(np.arange(len(edge)), -joined.argmin())
    breaks = [*np.flatnonzero(~joined[order]).tolist(), len(order)]
    runs = [order[start:stop] for start, stop in pairwise([0, *breaks]) if stop - start >= SHORTEST_STRETCH_MM]
    clear = [(run, median) for run in runs if (median := float(abs(np.median(slope[run])))) >= FAINTEST_STRETCH]
    return [Stretch(edge[run], _reference(edge[run]), median) for run, median in clear]


def _outline(soft: np.ndarray, pixel_mm: tuple[float, ...]) -> np.ndarray:
    """Trace a padded, blurred mask's largest contour, a point every millimetre, so that `_normals` point out."""
    soft[[0, -1]] = soft[:, [0, -1]] = 0
    if soft.max() <= 0.5:
        return np.empty((0, 2))
    box = widened(bounding_box(soft[None] > 0.5)[1:], 1, (1, 1))
    corner = np.array([side.start - 1 for side in box])
    loops = [(np.asarray(line)[:, ::-1] + corner) * pixel_mm for line in contour_generator(z=soft[box]).lines(0.5)]
    areas = np.array([loop[:-1, 0] @ loop[1:, 1] - loop[1:, 0] @ loop[:-1, 1] for loop in loops])
    largest = np.abs(areas).argmax()
    loop = loops[largest][:: int(np.sign(areas[largest])) or 1]
    along = np.concatenate([[0], np.hypot(*np.diff(loop, axis=0).T).cumsum()])
    even = np.linspace(0, along[-1], round(along[-1]), endpoint=False)
    return np.column_stack([np.interp(even, along, coordinate) for coordinate in loop.T])


def _smoothed(loop: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter1d(loop, SMOOTH_MM, axis=0, mode="wrap")


def _normals(curve: np.ndarray) -> np.ndarray:
    dy, dx = np.gradient(curve, axis=0).T
    return np.column_stack([dx, -dy]) / np.hypot(dy, dx)[:, None]


def _edges(profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's edge: its depth, and the signal's slope there in SDs of the parenchyma's slopes (0: no edge)."""
    slopes = ndimage.gaussian_filter1d(profiles, 0.7 / DEPTH_STEP_MM, axis=1, order=1, mode="nearest")
    slopes /= robust_sd(slopes[:, DEPTHS_MM < -SEARCH_MM][:, 2:]) + 1e-4 * np.abs(profiles).mean() or 1
    before, here, after, depths = slopes[:, :-2], slopes[:, 1:-1], slopes[:, 2:], DEPTHS_MM[1:-1]
    steepness, rays = np.abs(here), np.arange(len(here))
    peaks = (here * (here - before) > 0) & (here * (here - after) >= 0)
    peaks &= (steepness > FAINTEST_POINT) & (np.abs(depths) <= SEARCH_MM)

    # The innermost strong peak, as fat or muscle further out may give a stronger one...
    first = (peaks & (steepness > 0.5 * np.max(steepness * peaks, axis=1, keepdims=True))).argmax(axis=1)
    # ...and then the peak most like the neighbouring rays', so that a vessel under the capsule does not break the edge.
    polarity = ndimage.median_filter(np.sign(here[rays, first]), 21, mode="wrap")
    expected = ndimage.median_filter(depths[first], 7, mode="wrap")
    peaks &= np.sign(here) == polarity[:, None]
    best = np.argmax(peaks * steepness / (1 + ((depths - expected[:, None]) / 1.5) ** 2), axis=1)

    # The top of the parabola through the peak and its two neighbours.
    at = rays, best
    fall = 2 * here[at] - before[at] - after[at]
    shift = np.divide(after[at] - before[at], 2 * fall, out=np.zeros_like(fall), where=peaks[at])
    return depths[best] + shift * DEPTH_STEP_MM, here[at] * peaks[at]


def _reference(edge: np.ndarray) -> np.ndarray:
    """Local quadratic regression with Gaussian weights, which follows the organ's curve without cutting inside it."""
    offsets = np.arange(-3.5 * SMOOTH_MM, 3.5 * SMOOTH_MM + 1) / SMOOTH_MM
    kernels = np.exp(-(offsets**2) / 2) * offsets ** np.arange(5)[:, None]
    columns = np.column_stack([np.ones(len(edge)), edge])
    sums = np.stack([ndimage.correlate1d(columns, kernel, axis=0, mode="constant") for kernel in kernels], axis=1)
    return np.linalg.solve(sums[:, np.add.outer(range(3), range(3)), 0], sums[:, :3, 1:])[:, 0]
