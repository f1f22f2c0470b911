"""One DICOM series as voxels."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.read.dicom.choice import choose, describe
from merit_staging.read.dicom.frames import Damaged, Frame, read_frames
from merit_staging.read.dicom.stacks import Stack, grid_of, sort_into_stacks
from merit_staging.read.formats import Listing, dicom_candidates, listing
from merit_staging.read.itk_paths import readable
from merit_staging.read.limits import check_size
from merit_staging.read.volumes import Volumes


def read_dicom(path: Path, series: str | None) -> tuple[Volumes, Stack, list[Flag]]:
    """`path` is a folder, or one file that stands for its series."""
    stacks, offered, damaged = _stacks(path, series)
    if not offered:
        raise _damaged() if damaged else _no_images()
    stack = choose(offered, series)
    folders = {file.parent for file in stack.files}
    if any(lost == stack.first.series or (lost is None and folder in folders) for folder, lost in damaged):
        raise _damaged()
    check_size((*stack.first.shape[::-1], len(stack.frames)), 4, "scan")
    grid = grid_of(stack, stacks)
    flags = []
    if len(offered) > 1:
        message = f"Of {len(offered)} series, {stack.name} was read ({describe(stack, stacks)})."
        flags.append(Flag(code="series_chosen", message=message))
    return Volumes(_voxels(stack)[None], grid), stack, flags


def _stacks(path: Path, series: str | None) -> tuple[list[Stack], list[Stack], Damaged]:
    """All stacks, and those to choose from: for a file its own or, given `series`, those of its study."""
    files = dicom_candidates(path)
    stacks, damaged = _survey(listing(files if path.is_dir() else sorted(files)))
    if path.is_dir():
        return stacks, stacks, damaged
    if not any(path in stack.files for stack in stacks):  # of two copies the first is kept, so put this one first
        stacks, damaged = _survey(listing(files))
    own = [stack for stack in stacks if path in stack.files]
    studies = {(stack.first.patient, stack.first.study) for stack in own}
    return stacks, [s for s in stacks if (s.first.patient, s.first.study) in studies] if series else own, damaged


@lru_cache(maxsize=1)
def _survey(files: Listing) -> tuple[list[Stack], Damaged]:
    frames, damaged = read_frames(path for path, _ in files)
    return sort_into_stacks(frames), damaged


def _voxels(stack: Stack) -> np.ndarray:
    voxels = np.empty((len(stack.frames), *stack.first.shape), np.float32)
    places = defaultdict(list)
    for k, frame in enumerate(stack.frames):
        places[frame.path].append(k)
    try:
        with warnings.catch_warnings(action="ignore"):
            for path, ks in places.items():
                _decode(path, [stack.frames[k] for k in ks], [voxels[k] for k in ks])
    except (MeritError, MemoryError):
        raise
    except Exception as error:  # each decoder has errors of its own
        raise _damaged() from error
    return voxels


def _decode(path: Path, frames: Sequence[Frame], slices: Sequence[np.ndarray]) -> None:
    """Fill `slices` with the frames' values after the modality's rescaling."""
    dataset = pydicom.dcmread(path, force=True)
    count = int(dataset.get("NumberOfFrames") or 1)
    check_size((*frames[0].shape[::-1], 1, count), dataset.BitsAllocated // 8, "scan")
    if not dataset.PixelData:
        raise EOFError
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    if dataset.file_meta.TransferSyntaxUID in uid.JPEGTransferSyntaxes:
        _decode_jpeg(path, frames, slices)
        return
    pixels = pydicom.pixels.iter_pixels(dataset, indices=[frame.index for frame in frames])
    for frame, stored, values in zip(frames, pixels, slices, strict=True):
        values[:] = stored
        if frame.rescale != (1, 0):
            values *= frame.rescale[0]
            values += frame.rescale[1]


def _decode_jpeg(path: Path, frames: Sequence[Frame], slices: Sequence[np.ndarray]) -> None:
    """pydicom has no decoder of its own for lossless JPEG. ITK has, and rescales a whole file as its first frame."""
    if any(frame.rescale != frames[0].rescale for frame in read_frames([path])[0]):
        cause = "The frames of this JPEG-compressed DICOM file are each scaled differently."
        raise MeritError("scan_format", cause, "Export it uncompressed.")
    with readable(path) as name:
        image = sitk.ReadImage(name, sitk.sitkFloat32, "GDCMImageIO")
    for frame, values in zip(frames, slices, strict=True):
        values[:] = sitk.GetArrayViewFromImage(image)[frame.index]


def _damaged() -> MeritError:
    _survey.cache_clear()  # a read may have failed only this once
    cause = "A DICOM file of the series is truncated, damaged or lacks its geometry."
    return MeritError("scan_damaged", cause, "Export the whole series again.")


def _no_images() -> MeritError:
    remedy = "Give the folder of the series, or the NIfTI, NRRD or MetaImage file itself."
    return MeritError("scan_format", "No DICOM MR or CT images were found.", remedy)
