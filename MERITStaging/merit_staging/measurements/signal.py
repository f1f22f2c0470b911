"""The parenchyma's signal: its level and its unevenness. Both work on a stack of a few slices, without a 5 mm rim.

Heterogeneity is a robust coefficient of variation:

1. A Gaussian (SD 1 mm) damps noise and evens out pixel sizes.
2. Each pixel is divided by the level of the parenchyma around it (SD 10 mm), which removes gain and coil shading.
3. Pixels over three robust SDs from the median are left out, as vessels and lesions.
4. The value is 1.4826 times the median absolute deviation of the rest.
"""

import numpy as np
from scipy import ndimage

from merit_staging.data.geometry import interior, robust_sd
from merit_staging.data.scan import Scan
from merit_staging.data.separable import blur_slices

RIM_MM = 5.0  # partial volume, the capsule and a mask's errors lie here
TEXTURE_MM = 1.0  # SD of the Gaussian that evens out pixel sizes and damps noise
SHADING_MM = 10.0  # SD of the Gaussian that takes slower changes for the coil's
FEWEST_PIXELS = 30


def has_true_zero(scan: Scan) -> bool:
    """Whether zero means no signal, as a ratio needs. Resampling leaves a few slightly negative voxels, which pass."""
    sample = scan.voxels[:: max(len(scan.voxels) // 16, 1), ::3, ::3]
    low, high = np.percentile(sample, [2, 99.5])
    return not scan.is_ct and low >= -0.02 * high


def signal_ratio(images: np.ndarray, liver: np.ndarray, spleen: np.ndarray, pixel_mm: tuple[float, ...]) -> float:
    """Median over median, within the rims; NaN where either is too small or has no signal."""
    cores = [images[interior(mask, RIM_MM, pixel_mm)] for mask in (liver, spleen)]
    if min(map(len, cores)) < FEWEST_PIXELS:
        return np.nan
    above, below = (float(np.median(core)) for core in cores)
    return above / below if min(above, below) > 0 else np.nan


def relative_signal(images: np.ndarray, liver: np.ndarray, pixel_mm: tuple[float, ...]) -> np.ndarray:
    """Each pixel over the level of the parenchyma around it; NaN where there is no such level."""
    pixels = 1 / np.array([np.inf, *pixel_mm])
    relative = ndimage.gaussian_filter(images, TEXTURE_MM * pixels)
    core = interior(liver, RIM_MM, pixel_mm) & (relative > 0)
    if not core.any():
        return np.full_like(relative, np.nan)
    # The first round takes out most shading, so that the later ones can tell vessels and lesions, and leave them out.
    for _ in range(3):
        values = relative[core]
        usual = core & (np.abs(relative - np.median(values)) <= 2.5 * robust_sd(values) + 1e-4 * np.median(values))
        total, weight = (
            blur_slices(part, SHADING_MM * pixels[1:], truncate=3) for part in (np.where(usual, relative, 0), usual)
        )
        relative = np.divide(relative * weight, total, out=np.full_like(relative, np.nan), where=total > 0)
        core &= np.isfinite(relative)
    return relative


def heterogeneity(relative: np.ndarray, liver: np.ndarray, pixel_mm: tuple[float, ...]) -> float:
    """A robust coefficient of variation of `relative_signal` within the rim, without its outliers."""
    values = relative[interior(liver, RIM_MM, pixel_mm) & np.isfinite(relative)]
    if len(values) < FEWEST_PIXELS:
        return np.nan
    return robust_sd(values[np.abs(values - np.median(values)) <= 3 * robust_sd(values)])
