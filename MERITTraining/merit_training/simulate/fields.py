"""Random fields and signed distances (negative inside, roughly in millimetres), all float32."""

from collections.abc import Sequence
from itertools import product

import numpy as np

Point = Sequence[float] | np.ndarray


def smooth_noise(
    rng: np.random.Generator, shape: Sequence[int], spacing_mm: Sequence[float], scale_mm: float
) -> np.ndarray:
    """Unit-variance noise with features `scale_mm` apart: a coarse lattice, spread along one axis at a time."""
    weights = []
    for size, step in zip(shape, spacing_mm, strict=True):
        at = np.arange(size) * step / scale_mm + rng.random()
        offsets = at[:, None] - np.arange(-1, at[-1] + 2)
        weight = np.exp(-np.minimum(offsets**2 / 0.72, 20))  # capped, as denormal numbers are slow
        weights.append((weight / np.linalg.norm(weight, axis=1, keepdims=True)).astype(np.float32))
    field = rng.standard_normal([weight.shape[1] for weight in weights], dtype=np.float32)
    for weight in weights:
        field = np.tensordot(field, weight, axes=(0, 1))
    return field


def nodules(rng: np.random.Generator, shape: Sequence[int], size_px: float) -> tuple[np.ndarray, ...]:
    """Packed cells: each voxel's distance to its cell's centre and rim, in cell widths, and the cell's own tone.

    Slices are about as thick as a nodule, so each is its own cut from one larger sheet.
    """
    depth, height, width = shape
    slack = 64
    y, x = (np.arange(size + slack, dtype=np.float32) / size_px + 1 for size in (height, width))
    row, column = y.astype(int), x.astype(int)
    cells = rng.random((3, row[-1] + 2, column[-1] + 2), dtype=np.float32)
    nearest = second = tone = np.full((len(y), len(x)), 9, np.float32)
    for down, across in product((-1, 0, 1), repeat=2):
        cell = cells[:, row + down][:, :, column + across]
        distance = np.sqrt((cell[0] + (down - y % 1)[:, None]) ** 2 + (cell[1] + (across - x % 1)) ** 2)
        tone = np.where(distance < nearest, cell[2] - 0.5, tone)
        nearest, second = np.minimum(nearest, distance), np.minimum(second, np.maximum(nearest, distance))
    cuts = [np.s_[top : top + height, left : left + width] for top, left in rng.integers(slack, size=(depth, 2))]
    return tuple(np.stack([sheet[cut] for cut in cuts]) for sheet in (nearest, second - nearest, tone))


def inside(distance: np.ndarray, edge_mm: float | np.ndarray) -> np.ndarray:
    """The share of each voxel that is inside a surface."""
    return np.clip(0.5 - distance / edge_mm, 0, 1)


def intersect(a: np.ndarray, b: np.ndarray, rounding_mm: float) -> np.ndarray:
    overlap = np.maximum(rounding_mm - np.abs(a - b), 0)
    return np.maximum(a, b) + overlap * overlap * (0.25 / rounding_mm)


def unite(a: np.ndarray, b: np.ndarray, rounding_mm: float) -> np.ndarray:
    return -intersect(-a, -b, rounding_mm)


def to_segment(axes: Sequence[np.ndarray], start: Point, end: Point) -> np.ndarray:
    """Distance to a line segment, in as many dimensions as there are axes."""
    offsets = [axis - float(at) for axis, at in zip(axes, start, strict=True)]
    steps = np.subtract(end, start).tolist()
    length2 = sum(step * step for step in steps) + 1e-6
    along = np.clip(sum(offset * (step / length2) for offset, step in zip(offsets, steps, strict=True)), 0, 1)
    return np.sqrt(sum((offset - along * step) ** 2 for offset, step in zip(offsets, steps, strict=True)))
