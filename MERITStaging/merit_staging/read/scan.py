"""Any supported scan as a checked `Scan`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.records import SIMULATED_SCAN, Flag
from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.data.scan import Scan, in_hounsfield_units
from merit_staging.read.formats import dicom_candidates, existing, image_files, image_format, is_dicom
from merit_staging.read.limits import check_extent
from merit_staging.read.volumes import Volumes, read_volumes

_LEAST_PADDING = 250  # voxels, of a sample of about 50,000
_FEWEST_LEVELS = 32  # a drawing has fewer, and its flat background is no padding


def read_scan(
    source: PathLike | sitk.Image | Scan, series: str | None = None, sequence: str = DEFAULT_SEQUENCE
) -> Scan:
    """Read a scan. `series` picks one series of a DICOM folder, or one volume of a 4D image, counted from 1.

    Without it, a folder's series is chosen for `sequence`. A lone one is read whatever it is: see `Scan.acquisition`.

    Example:
        `read_scan("study", series="axial water").spacing_mm`
    """
    if isinstance(source, Scan):
        return source
    series = None if series is None else str(series).strip() or None
    if isinstance(source, sitk.Image):
        return scan_of(read_volumes(source, "scan"), series)
    path = _only_image(existing(source, "scan"))
    if path.is_file() and image_format(path):
        return scan_of(read_volumes(path, "scan"), series)
    if path.is_file() and not is_dicom(path):
        raise MeritError(
            "scan_format",
            "The scan is not in a format that records its geometry: NIfTI, NRRD, MetaImage or DICOM.",
            "Export it as one of these, and unpack any archive.",
        )

    from merit_staging.read.dicom.load import read_dicom

    volumes, stack, flags = read_dicom(path, series, sequence)
    scan = scan_of(volumes)
    return replace(scan, acquisition=stack.acquisition, dicom_files=stack.files, flags=(*scan.flags, *flags))


def _only_image(path: Path) -> Path:
    """A folder with one image file and no DICOM stands for that file."""
    images = image_files(path) if path.is_dir() else []
    return images[0] if len(images) == 1 and not any(map(is_dicom, dicom_candidates(path))) else path


def scan_of(volumes: Volumes, series: str | None = None) -> Scan:
    values = volumes.canonical(_volume_index(len(volumes.values), series))
    check_extent(values.shape, [volumes.grid.spacing_mm[axis] for axis in volumes.grid.axes])
    if 1 in values.shape[1:]:
        raise MeritError("scan_not_axial", "The scan is one slice, and not an axial one.", "Give the whole volume.")
    shared = volumes.owner is not None or len(volumes.values) > 1
    with np.errstate(over="ignore"):
        voxels = values.astype(np.float32, order="C", copy=shared)
    flags = _header_flags(volumes)
    low, high = voxels.min(), voxels.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        flags.append(_fill_missing(voxels))
        low, high = voxels.min(), voxels.max()
    if low == high:
        raise MeritError("scan_blank", "Every voxel of the scan has the same value, or none.", "Export it again.")
    if (padding := _clear_padding(voxels)) is not None:
        flags.append(Flag(code="padding", message=f"Padding of the value {padding:g} was read as background."))
    return Scan(voxels, volumes.grid, flags=tuple(flags))


def _volume_index(count: int, series: str | None) -> int:
    if count == 1:
        return 0
    if series is None or not series.isdecimal() or not 1 <= int(series) <= count:
        raise MeritError(
            "series_ambiguous",
            f"The scan is 4D: it holds {count} volumes (phases, echoes or colours).",
            f"Choose one with --series 1 to {count}, or in a cohort's `series` column.",
        )
    return int(series) - 1


def _header_flags(volumes: Volumes) -> list[Flag]:
    flags = list(volumes.flags)
    if volumes.tags.get("descrip", "").lower().startswith("simulated"):
        flags.append(Flag(code=SIMULATED_SCAN, message="This scan is simulated: it shows no real patient."))
    if not (volumes.oriented or volumes.flat):
        message = "The file does not say which way the patient lies, so left and right may be swapped."
        flags.append(Flag(code="orientation_unknown", message=message, review=True))
    return flags


def _clear_padding(voxels: np.ndarray) -> float | None:
    """Turn a constant that a tool filled the margins with into background, in place, and return that constant."""
    sample = voxels.ravel()[:: voxels.size // 50_000 | 1]
    for value in np.unique(voxels[np.ix_(*([0, -1],) * 3)]):
        rest = sample[sample != value]
        if sample.size - rest.size < _LEAST_PADDING or np.unique(rest).size < _FEWEST_LEVELS:
            continue
        low, high = np.percentile(rest, [1, 99])
        span = high - low
        is_magnitude = -0.02 * span <= low <= 0.25 * span
        if value < low:  # the air of a CT, or of an MR with an offset, is rightly the lowest value
            is_padding = value < 0 if is_magnitude else low - value > span and not in_hounsfield_units(rest)
            is_padding = is_padding and low - value > 0.02 * span
        else:  # real tissue would have as many voxels just beside the value
            distances = np.abs(rest - value)
            beside = np.count_nonzero(distances <= max(span / 200, distances.min()))  # levels may be coarse
            is_padding = value - low > 0.1 * span and beside < sample.size - rest.size
        if is_padding:
            _fill_margins(voxels, value, 0 if is_magnitude else low, everywhere=not low < value < high)
            return float(value)
    return None


def _fill_margins(voxels: np.ndarray, value: float, background: float, everywhere: bool) -> None:
    """A value that tissue has too is padding only where it runs unbroken to the end of a row or column."""
    for plane in voxels:
        margin = plane == value
        if not everywhere:
            runs = (np.minimum.accumulate(np.flip(margin, ends), axis) for axis in (0, 1) for ends in ((), (0, 1)))
            margin = np.any([np.flip(run, (0, 1)) if n % 2 else run for n, run in enumerate(runs)], axis=0)
        plane[margin] = background


def _fill_missing(voxels: np.ndarray) -> Flag:
    """Resampling tools leave NaN outside the field of view, so it becomes background: 0 in MRI, air in CT."""
    missing = ~np.isfinite(voxels)
    voxels[missing] = 0
    voxels[missing] = voxels.min()
    message = f"{np.count_nonzero(missing):,} voxels hold no finite number and were read as background."
    return Flag(code="non_finite_voxels", message=message)
