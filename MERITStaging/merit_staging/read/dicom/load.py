"""A DICOM folder's series: which is which, and one of them as voxels."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.acquisition import Acquisition
from merit_staging.read.dicom.choice import SeriesMatch, choose, describe, match
from merit_staging.read.dicom.frames import Damaged, read_frames
from merit_staging.read.dicom.pixels import check_unpacked, read_voxels
from merit_staging.read.dicom.stacks import Stack, grid_of, sort_into_stacks
from merit_staging.read.formats import Listing, dicom_candidates, listing
from merit_staging.read.limits import check_size
from merit_staging.read.volumes import Volumes


def read_dicom(path: Path, series: str | None, sequence: str) -> tuple[Volumes, Stack, list[Flag]]:
    """Read the series asked for, or else that of `sequence`. `path` is a folder, or a file that stands for a series."""
    stacks, offered, damaged = _stacks(path, whole_study=bool(series))
    stack = choose(offered, series, sequence)
    folders = {file.parent for file in stack.files}
    if any(lost == stack.first.series or (lost is None and folder in folders) for folder, lost in damaged):
        raise _damaged()
    check_unpacked(stack)
    check_size((*stack.first.shape[::-1], len(stack.frames)), 4, "scan")
    grid = grid_of(stack, stacks)
    flags = []
    if len(offered) > 1:
        message = f"Of {len(offered)} series, {stack.name} was read ({describe(stack, stacks)})."
        flags.append(Flag(code="series_chosen", message=message))
    if any(frame.lossy for frame in stack.frames):
        message = (
            "The scan has been through lossy compression, which alters the texture that staging, heterogeneity and "
            "nodularity read. Use the original if it was kept."
        )
        flags.append(Flag(code="lossy_compression", message=message))
    try:
        voxels = read_voxels(stack)
    except (MeritError, MemoryError):
        raise
    except Exception as error:  # each decoder has errors of its own
        raise _damaged() from error
    return Volumes(voxels[None], grid), stack, flags


def find_series(path: Path, sequences: Sequence[str]) -> dict[str, SeriesMatch]:
    """Say which series of a study is which sequence; `read_scan(path, match.series)` then reads one.

    The headers are read once for all of these calls.

    Args:
        path: The study's folder.
        sequences: Names such as "hbp" and "t2". One that is not fixed is looked for as a word of the descriptions.

    Example:
        `find_series(Path("study"), ["t1", "t2"])["t2"].series`
    """
    return match(_stacks(path, whole_study=True)[1], sequences)


def acquisition_of(file: Path) -> Acquisition:
    """What one file alone says of its series. Where it holds several stacks, that is what they have in common."""
    each = [dict(stack.acquisition) for stack in sort_into_stacks(read_frames([file])[0])] or [{}]
    common = {name: value for name, value in each[0].items() if all(other[name] == value for other in each)}
    return Acquisition(**common | {"series": None})  # its letter depends on the other files


def _stacks(path: Path, whole_study: bool) -> tuple[list[Stack], list[Stack], Damaged]:
    """All stacks, and those to choose from: for a file its own, or those of its study."""
    files = dicom_candidates(path)
    stacks, damaged = _survey(listing(files if path.is_dir() else sorted(files)))
    offered = stacks
    if not path.is_dir():
        if not any(path in stack.files for stack in stacks):  # of two copies the first is kept, so put this one first
            stacks, damaged = _survey(listing(files))
        offered = [stack for stack in stacks if path in stack.files]
        if not offered:  # a planning picture stands for its series too
            series = {frame.series for frame in read_frames([path])[0]}
            offered = [stack for stack in stacks if stack.first.series in series]
        if whole_study:
            studies = {(stack.first.patient, stack.first.study) for stack in offered}
            offered = [stack for stack in stacks if (stack.first.patient, stack.first.study) in studies]
    if not offered:
        raise _damaged() if damaged else _no_images()
    return stacks, offered, damaged


@lru_cache(maxsize=1)
def _survey(files: Listing) -> tuple[list[Stack], Damaged]:
    frames, damaged = read_frames(path for path, _ in files)
    return sort_into_stacks(frames), damaged


def _damaged() -> MeritError:
    _survey.cache_clear()  # a read may have failed only this once
    cause = "A DICOM file of the series is truncated, damaged or lacks its geometry."
    return MeritError("scan_damaged", cause, "Export the whole series again.")


def _no_images() -> MeritError:
    remedy = "Give the folder of the series, or the NIfTI, NRRD or MetaImage file itself."
    return MeritError("scan_format", "No DICOM MR or CT images were found.", remedy)
