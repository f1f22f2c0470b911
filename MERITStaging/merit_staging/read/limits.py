"""What is too large to read, judged from a header before anything is allocated."""

from collections.abc import Sequence
from math import prod

import numpy as np

from merit_staging.core.errors import MeritError

MAX_VOXELS = 200_000_000  # 512 x 512 x 762
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_EXTENT_MM = (2500, 1200, 1200)  # z, y, x
MIN_SPACING_MM = 0.05
MAX_SHEAR_DEGREES = 2.0
MAX_FILES = 50_000  # in one scan's folder
MAX_TABLE_BYTES = 64 * 2**20
MAX_CASES = 100_000


def check_size(size: Sequence[int], bytes_per_voxel: int, what: str) -> None:
    """`size` may go on past three axes, for volumes or layers."""
    if prod(size[:3]) > MAX_VOXELS or prod(size) * bytes_per_voxel > MAX_UNPACKED_BYTES:
        raise MeritError(
            f"{what}_too_large",
            f"The {what} has {' x '.join(map(str, size))} voxels; the limit is {MAX_VOXELS:,} in a volume "
            f"and {MAX_UNPACKED_BYTES // 2**30} GiB unpacked.",
            "Crop it to the abdomen, or save one volume of it.",
        )


def check_extent(shape: Sequence[int], spacing_mm: Sequence[float]) -> None:
    """Later steps resample to millimetres, so a header in other units would cost unbounded memory."""
    for voxels, step_mm, limit_mm in zip(shape, spacing_mm, MAX_EXTENT_MM, strict=True):
        if voxels > 1 and not MIN_SPACING_MM <= step_mm <= limit_mm / voxels:
            raise MeritError(
                "scan_spacing",
                f"The scan has {voxels} voxels of {step_mm:g} mm along one axis; the limits are voxels of at least "
                f"{MIN_SPACING_MM} mm and an extent of at most {limit_mm} mm.",
                "Correct the voxel size in its header, which must be in millimetres.",
            )


def check_shear(axes: np.ndarray, what: str) -> None:
    """`axes` holds a step along i, j and k in its columns. Slight shear is rounding, and is squared up."""
    with np.errstate(invalid="ignore"):
        units = axes / np.linalg.norm(axes, axis=0)
    cosine = np.abs(np.triu(np.nan_to_num(units.T @ units, nan=1), 1)).max()
    if (shear := np.degrees(np.arcsin(min(cosine, 1)))) > MAX_SHEAR_DEGREES:
        raise MeritError(
            f"{what}_sheared",
            f"The {what}'s axes are {shear:.1f} degrees off right angles; the limit is {MAX_SHEAR_DEGREES:g}.",
            "Resample it onto a rectangular grid.",
        )


def check_count(cases: int) -> None:
    if cases > MAX_CASES:
        raise MeritError("cohort_too_large", f"The cohort has over {MAX_CASES:,} cases, the limit.", "Split it.")
