"""A stack's pixels, decoded and rescaled, with more signal always brighter."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from merit_staging.core.errors import MeritError
from merit_staging.read.dicom.frames import Frame, read_frames
from merit_staging.read.dicom.stacks import Stack
from merit_staging.read.itk_paths import readable
from merit_staging.read.limits import check_size

# Pillow's OpenJPEG decodes these as it does any JPEG 2000, but pydicom does not offer them to it.
_HIGH_THROUGHPUT = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_READ_BY_PYDICOM = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.RLELossless,
)


def check_unpacked(stack: Stack) -> None:
    if "MOSAIC" in stack.first.contrast.kind and stack.first.tile is None:
        cause = "The series is a Siemens mosaic, and the private header that says how its slices are tiled is gone."
        raise MeritError("scan_format", cause, "Export it with its private tags, or as single slices.")


def read_voxels(stack: Stack) -> np.ndarray:
    voxels = np.empty((len(stack.frames), *stack.first.shape), np.float32)
    places = defaultdict(list)
    for k, frame in enumerate(stack.frames):
        places[frame.path].append(k)
    with warnings.catch_warnings(action="ignore"):
        for path, ks in places.items():
            _decode(path, [stack.frames[k] for k in ks], [voxels[k] for k in ks])
    negative = [frame.negative for frame in stack.frames]
    if any(negative) and stack.acquisition.modality != "CT":  # Hounsfield units hold however they are shown
        voxels[negative] = _positive(voxels[negative])
    return voxels


def _positive(voxels: np.ndarray) -> np.ndarray:
    """Turn MONOCHROME1 into signal, with none at zero.

    The tag says only how to show the values. Whether they were inverted, and about what, shows in the air at the edges.
    """
    low, high = voxels.min(), voxels.max()
    edges = np.concatenate([voxels[:, [0, -1]].ravel(), voxels[:, :, [0, -1]].ravel()])
    return high - voxels if np.median(edges) > (low + high) / 2 else voxels - low


def _decode(path: Path, frames: Sequence[Frame], slices: Sequence[np.ndarray]) -> None:
    """Fill `slices` with the frames' values after the modality's rescaling."""
    dataset = pydicom.dcmread(path, force=True)
    count = int(dataset.get("NumberOfFrames") or 1)
    check_size((*frames[0].shape[::-1], 1, count), dataset.BitsAllocated // 8, "scan")
    if not dataset.PixelData:
        raise EOFError
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.JPEGTransferSyntaxes:
        _decode_jpeg(path, frames, slices)
        return
    if syntax in _HIGH_THROUGHPUT:
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000
    elif syntax not in _READ_BY_PYDICOM:
        named = f" ({syntax.name})" if syntax.keyword else ""
        cause = f"The DICOM files are compressed in a way that cannot be read here{named}."
        raise MeritError("scan_format", cause, "Export them uncompressed.")
    pixels = pydicom.pixels.iter_pixels(dataset, indices=[frame.index for frame in frames])
    for frame, stored, values in zip(frames, pixels, slices, strict=True):
        values[:] = _tile(stored, frame)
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
        values[:] = _tile(sitk.GetArrayViewFromImage(image)[frame.index], frame)


def _tile(pixels: np.ndarray, frame: Frame) -> np.ndarray:
    """The frame's part of a mosaic; of any other image, the whole."""
    if frame.tile is None:
        return pixels
    rows, columns = frame.shape
    down, across = divmod(frame.tile, pixels.shape[1] // columns)
    return pixels[down * rows : (down + 1) * rows, across * columns : (across + 1) * columns]
