"""Poorer versions of a scan, on its own grid, so that its mask still holds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from merit_staging.data.scan import Scan

# Each takes intensities with air at 0 and bright tissue near 1, their spacing, and a generator.
Degradation = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
ORIGINAL = "original"


def _noise(sd: float, image: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rician noise with grains of about 2 mm, so that fine voxels do not average it away."""
    parts = ndimage.gaussian_filter(rng.standard_normal((2, *image.shape), np.float32), (0, *(0.8 / spacing_mm)))
    parts *= sd / parts.std()
    return np.hypot(image + parts[0], parts[1])


def _thick_slices(image: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Average the slices into ones of 10 mm, or of twice their thickness if that is more."""
    count = max(round(10 / spacing_mm[0]), 2)
    slabs = np.split(image, range(count, len(image), count))
    return np.concatenate([np.broadcast_to(slab.mean(0), slab.shape) for slab in slabs])


def _breathing(image: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur, and two ghosts along the phase-encoding axis."""
    blurred = ndimage.gaussian_filter(image, 3 / spacing_mm)
    shift = max(round(rng.uniform(0.06, 0.15) * image.shape[1]), 1)
    return 0.6 * blurred + 0.2 * (np.roll(blurred, shift, 1) + np.roll(blurred, -shift, 1))


def _shading(image: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A coil's signal, which falls to about a tenth across the scan in a random direction."""
    direction = rng.normal(size=3)
    axes = np.ix_(*(np.linspace(-1, 1, side) for side in image.shape))
    return image * np.exp(sum(map(np.multiply, 1.2 * direction / np.linalg.norm(direction), axes)))


DEGRADATIONS: dict[str, tuple[Degradation, ...]] = {
    ORIGINAL: (),
    "noise": (partial(_noise, 0.07),),
    "thick slices": (_thick_slices,),
    "breathing": (_breathing,),
    "shading": (_shading,),
    "heavy noise": (partial(_noise, 0.15),),
    "heavy noise, thick slices": (_thick_slices, partial(_noise, 0.15)),
    "breathing, shading, noise": (_breathing, _shading, partial(_noise, 0.07)),
}


def degraded(scan: Scan, name: str) -> Scan:
    """Apply one of `DEGRADATIONS`. The same scan always gives the same result."""
    if name == ORIGINAL:
        return scan
    rng = np.random.default_rng(int(scan.fingerprint, 16))
    low, high = (-160, 240) if scan.is_ct else (scan.voxels.min(), np.percentile(scan.voxels, 99))
    image = np.maximum(scan.voxels - low, 0) / (high - low or 1)
    for step in DEGRADATIONS[name]:
        image = step(image, np.array(scan.spacing_mm), rng)
    voxels = image * (high - low) + low
    # A CT's air stays far below its window, or it would no longer be taken for a CT.
    return replace(scan, voxels=np.where(scan.voxels < low, scan.voxels, voxels).astype(np.float32))
