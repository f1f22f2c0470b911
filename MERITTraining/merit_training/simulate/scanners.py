"""Four invented scanners, and what they do to a signal."""

from dataclasses import dataclass

import numpy as np

from merit_training.simulate.fields import smooth_noise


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


def acquire(rng: np.random.Generator, signal: np.ndarray, scanner: Scanner) -> np.ndarray:
    """Apply blur, a bias field, Rician noise and the receiver's gain, and store as int16."""
    noise, gain = scanner.noise * rng.uniform(0.85, 1.15), scanner.scale * rng.uniform(0.8, 1.25)
    signal = signal.copy()
    signal[:, 1:-1] = 0.7 * signal[:, 1:-1] + 0.15 * (signal[:, :-2] + signal[:, 2:])  # along the phase encoding
    biased = signal * np.exp(scanner.bias * smooth_noise(rng, signal.shape, scanner.spacing_mm, 170))
    real, imaginary = noise * rng.standard_normal((2, *signal.shape), dtype=np.float32)
    return np.rint(gain * np.sqrt((biased + real) ** 2 + imaginary**2)).astype(np.int16)
