"""Resample and blur a stack of slices one axis at a time, as products with banded matrices."""

import numpy as np
from scipy import ndimage

_ROWS_AT_ONCE = 16  # BLAS keeps products this small on one thread; its threads stall for seconds on busy cores


def span(values: np.ndarray) -> slice:
    """Give the range from the first value that is not zero to the last."""
    found = np.flatnonzero(values)
    return slice(int(found[0]), int(found[-1]) + 1)


def weigh_slices(stack: np.ndarray, along_y: np.ndarray, along_x: np.ndarray) -> np.ndarray:
    """Give `along_y @ plane @ along_x.T` for each plane of a stack, in float32."""
    stack = stack.astype(np.float32, copy=False)
    half = np.empty((len(stack), len(along_y), stack.shape[2]), np.float32)
    for rows, band in _blocks(along_y):
        np.matmul(along_y[rows, band], stack[:, band], out=half[:, rows])
    whole = np.empty((*half.shape[:2], len(along_x)), np.float32)
    for rows, band in _blocks(along_x):
        np.matmul(half[..., band], along_x[rows, band].T, out=whole[..., rows])
    return whole


def blur_slices(stack: np.ndarray, sigma_px: np.ndarray, truncate: float = 4.0) -> np.ndarray:
    """Blur each plane of finite values with a Gaussian, taking zeros beyond its edge."""
    matrices = []
    for count, sigma in zip(stack.shape[1:], sigma_px, strict=True):
        impulse = (np.arange(1 - count, count) == 0).astype(np.float32)
        kernel = ndimage.gaussian_filter1d(impulse, sigma, mode="constant", truncate=truncate)
        matrices.append(np.lib.stride_tricks.sliding_window_view(kernel, count)[::-1].copy())
    return weigh_slices(stack, *matrices)


def _blocks(weights: np.ndarray) -> list[tuple[slice, slice]]:
    blocks = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(weights), _ROWS_AT_ONCE))
    return [(rows, span(weights[rows].sum(axis=0))) for rows in blocks]
