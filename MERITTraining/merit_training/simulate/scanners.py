"""Four invented scanners, and what they do to a signal."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from merit_training.simulate.fields import smooth_noise

_BREATH_MM = (14, 4, 2)  # how far the body may lie from its place in the hepatobiliary phase, along z, y and x


@dataclass(frozen=True)
class Scanner:
    name: str
    spacing_mm: tuple[float, ...]  # z, y, x
    noise: float  # relative to the spleen's signal
    bias: float  # standard deviation of the logarithm of the coil's sensitivity
    scale: float  # the spleen's stored intensity


SCANNERS = (
    Scanner("A-1.5T", (8.0, 1.8, 1.8), noise=0.062, bias=0.05, scale=160),
    Scanner("A-3T", (7.0, 1.6, 1.6), noise=0.046, bias=0.09, scale=520),
    Scanner("B-1.5T", (7.5, 1.7, 1.7), noise=0.07, bias=0.06, scale=95),
    Scanner("B-3T", (6.0, 1.5, 1.5), noise=0.052, bias=0.11, scale=270),
)


def acquire(
    rng: np.random.Generator, signal: np.ndarray, scanner: Scanner, noise_rng: np.random.Generator | None = None
) -> np.ndarray:
    """Apply blur, a bias field, Rician noise and the receiver's gain, and store as int16.

    Scans of one protocol pass equal generators as `rng`, for the same coil and gain, and each its own `noise_rng`.
    """
    noise, gain = scanner.noise * rng.uniform(0.85, 1.15), scanner.scale * rng.uniform(0.8, 1.25)
    signal = signal.copy()
    signal[:, 1:-1] = 0.7 * signal[:, 1:-1] + 0.15 * (signal[:, :-2] + signal[:, 2:])  # along the phase encoding
    biased = signal * np.exp(scanner.bias * smooth_noise(rng, signal.shape, scanner.spacing_mm, 170))
    real, imaginary = noise * (noise_rng or rng).standard_normal((2, *signal.shape), dtype=np.float32)
    return np.rint(gain * np.sqrt((biased + real) ** 2 + imaginary**2)).astype(np.int16)


def hold_breath(
    rng: np.random.Generator,
    signal: np.ndarray,
    labels: np.ndarray,
    from_mm: tuple[float, ...],
    to_mm: tuple[float, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Shift a body and its labels, as another breath-hold does, and sample the same field of view in other voxels."""
    step = np.divide(to_mm, from_mm)
    offset = rng.uniform(-1, 1, 3) * _BREATH_MM / from_mm
    shape = tuple(np.rint(signal.shape / step).astype(int))

    def moved(volume: np.ndarray) -> np.ndarray:
        return ndimage.affine_transform(volume, step, offset, shape, np.float32, order=1, mode="nearest")

    liver, spleen = (moved(labels == label) > 0.5 for label in (1, 2))
    return moved(signal), (liver + 2 * spleen).astype(np.uint8)
