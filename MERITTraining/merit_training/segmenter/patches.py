"""Random patches of an image: turned, scaled, bent and shaded."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import expm
from torch.nn import functional


def stretch(coarse: np.ndarray, shape: Sequence[int]) -> torch.Tensor:
    """Interpolate [channels, ...] linearly to `shape`, one axis at a time, which is many times faster than at once."""
    field = torch.from_numpy(coarse.astype(np.float32))
    for size in shape:
        knots = field.shape[1]
        weights = (1 - (torch.linspace(0, knots - 1, size) - torch.arange(knots)[:, None]).abs()).clamp(min=0)
        field = field.movedim(1, -1) @ weights
    return field


def random_positions(
    rng: np.random.Generator,
    shape: Sequence[int],
    spacing: Sequence[float] | np.ndarray,
    turn: float,
    zoom: float,
    bend: float,
) -> np.ndarray:
    """Where a coarse lattice over a patch lies, [axes, 5, 5, ...], measured from its centre in `spacing`'s units.

    `turn` (radians), `zoom` (logarithmic) and `bend` (a share of the patch's size) are standard deviations.
    """
    axes = len(shape)
    extent = (np.array(shape) - 1) * spacing
    lattice = np.stack(np.meshgrid(*(np.linspace(-0.5, 0.5, 5) * size for size in extent), indexing="ij"))
    lattice += rng.normal(0, bend, lattice.shape) * extent.reshape(-1, *[1] * axes)
    angles = np.triu(rng.normal(0, turn, (axes, axes)), 1)
    angles[0] *= 0.5 if axes == 3 else 1  # people lie along the scanner's bore
    scales = np.exp(rng.normal(0, zoom) + rng.normal(0, zoom * 0.7, axes))
    return np.tensordot(expm(angles - angles.T) * scales, lattice, 1)


def surrounding(indices: np.ndarray, shape: Sequence[int]) -> tuple[tuple[slice, ...], np.ndarray]:
    """The box of an array of `shape` that a lattice of `indices` reads from, and the indices within that box."""
    starts = np.clip([axis.min() for axis in indices], 0, np.maximum(np.subtract(shape, 2), 0)).astype(int)
    box = tuple(slice(start, max(int(axis.max()), start) + 2) for start, axis in zip(starts, indices, strict=True))
    return box, indices - starts.reshape(-1, *[1] * len(shape))


def sample_patch(channels: np.ndarray, indices: np.ndarray, shape: Sequence[int]) -> torch.Tensor:
    """Read float32 [channels, ...] at a lattice of voxel `indices` stretched to `shape`; outside it is zero."""
    size = np.reshape(channels.shape[1:], (-1, *[1] * len(shape)))
    grid = stretch(((2 * indices + 1) / size - 1)[::-1], shape).movedim(0, -1)
    return functional.grid_sample(torch.from_numpy(channels)[None], grid[None], align_corners=False)[0]


def bias_field(rng: np.random.Generator, shape: Sequence[int], strength: float) -> torch.Tensor:
    """A coil's smooth shading, around one."""
    return stretch(np.exp(rng.normal(0, strength, (1, *[int(rng.integers(2, 6))] * len(shape)))), shape)[0]
