"""NIfTI. ITK gives the geometry, so that it is Slicer's, but not the voxels: it turns missing ones into zeros."""

import gzip
import os
from io import BufferedIOBase
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.core.errors import MeritError
from merit_staging.read.limits import check_shear

_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_HEADER_BYTES = 348
_CHUNK_BYTES = 2**20


def _open(path: Path) -> BufferedIOBase:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def check_start(path: Path) -> None:
    """Before ITK looks, as it prints its own complaints."""
    with _open(path) as file:
        if file.read(_HEADER_BYTES)[344:] != b"n+1\0":
            raise ValueError("no NIfTI-1 header")


def read_information(reader: sitk.ImageFileReader, what: str) -> None:
    """Read the header, squaring up axes that rounding has left slightly off right angles."""
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        if "orthonormal" not in str(error):
            raise
        os.environ[_PERMISSIVE] = "1"  # SimpleITK has no other switch for this
        try:
            reader.ReadImageInformation()
        finally:
            os.environ.pop(_PERMISSIVE, None)
    if reader.GetMetaData("sform_code") == "0" or min((*reader.GetSize(), 1)[:3]) == 1:
        return
    axes = np.array([reader.GetMetaData(f"srow_{axis}").split()[:3] for axis in "xyz"], float)
    check_shear(axes, what)


def read_voxels(path: Path, reader: sitk.ImageFileReader, what: str) -> np.ndarray:
    """All of the file's values, scaled, as [volume, k, j, i]."""
    code = int(reader.GetMetaData("datatype"))
    if code not in _TYPES:
        raise MeritError(
            f"{what}_format", f"The {what} holds colours or complex numbers.", "Save it with one value for each voxel."
        )
    size = (*reader.GetSize(), 1)[:3]
    count = prod(reader.GetSize()) * reader.GetNumberOfComponents()
    with _open(path) as file:
        header = file.read(_HEADER_BYTES)
        order = "<" if int.from_bytes(header[:4], "little") == len(header) else ">"
        offset, slope, intercept = np.frombuffer(header, f"{order}f4", count=3, offset=108)
        file.seek(max(int(offset), 352))
        values = np.empty(count, order + _TYPES[code])
        buffer = values.view(np.uint8).data
        for start in range(0, len(buffer), _CHUNK_BYTES):
            chunk = buffer[start : start + _CHUNK_BYTES]
            if file.readinto(chunk) < len(chunk):
                raise EOFError
        file.read(_CHUNK_BYTES)  # gzip tests its checksum only at the end
    values = values.astype(_TYPES[code], copy=False)
    if np.isfinite(slope) and slope != 0 and (slope, intercept) != (1, 0):
        values = values.astype(np.float32, copy=False)
        values *= slope
        values += np.nan_to_num(intercept)
    return values.reshape(-1, *size[::-1])
