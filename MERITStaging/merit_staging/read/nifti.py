"""NIfTI. ITK gives the geometry, so that it is Slicer's, but not the voxels: it turns missing ones into zeros.

nibabel is not used here because importing it imports pydicom, which a NIfTI scan should not wait for.
"""

import gzip
import os
import re
from dataclasses import replace
from io import BufferedIOBase
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.scan import Grid
from merit_staging.read.limits import check_shear

_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and micrometres
_RAS_TO_LPS = np.array([[-1.0], [-1.0], [1.0]])
_SAME_SIZE = 0.01
_HEADER_BYTES = 348
_FIELDS: Any = {  # each with its type and offset
    "datatype": ("i2", 70),
    "qfac": ("f4", 76),
    "vox_offset": ("f4", 108),
    "scaling": ("2f4", 112),
    "units": ("u1", 123),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "quaternion": ("3f4", 256),
    "qoffset": ("3f4", 268),
    "sform": ("(3,4)f4", 280),
}
_CHUNK_BYTES = 2**20


def _open(path: Path) -> BufferedIOBase:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def read_header(path: Path) -> np.void:
    """The `_FIELDS`. Call it before ITK looks, as that prints its own complaints about other files."""
    with _open(path) as file:
        header = file.read(_HEADER_BYTES)
    if header[344:] != b"n+1\0":
        raise ValueError("no NIfTI-1 header")
    order: Literal["<", ">"] = "<" if int.from_bytes(header[:4], "little") == _HEADER_BYTES else ">"
    return np.frombuffer(header, np.dtype(_FIELDS).newbyteorder(order), count=1)[0]


def label_table(path: Path, header: np.void) -> dict[str, str]:
    """Read the labels' names from a Caret extension, as TotalSegmentator writes it, into the tags of a .seg.nrrd."""
    with _open(path) as file:
        start = file.read(np.clip(np.nan_to_num(header["vox_offset"]), 0, _CHUNK_BYTES).astype(int)).decode(
            errors="replace"
        )
    labels = re.findall(r'<Label Key="([1-9]\d*)"[^>]*>(?:<!\[CDATA\[)?([^<\]]*)', start)
    return {
        f"Segment{n}_{key}": text
        for n, (value, name) in enumerate(labels)
        for key, text in (("Name", name), ("LabelValue", value), ("Layer", "0"))
    }


def read_information(reader: sitk.ImageFileReader) -> None:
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


def checked_grid(grid: Grid, header: np.void, what: str) -> tuple[Grid, tuple[Flag, ...]]:
    """Compare the three places where a header states its geometry: sform, qform and pixdim. `grid` is ITK's reading.

    ITK always takes the voxel size from pixdim. The forms may rightly differ by a rigid move, as after a registration;
    the one that ITK passed over is then kept as the grid's `alternative`, for placing masks.
    """
    if header["sform_code"] <= 0:
        return grid, ()
    mm_per_unit = _MM_PER_UNIT.get(header["units"] & 7, 1.0)
    sform = _RAS_TO_LPS * mm_per_unit * header["sform"]
    if min(grid.size) == 1:  # a single slice's third axis is often left empty
        sform[:, :3] = np.where(np.array(grid.size) == 1, _steps_mm(grid), sform[:, :3])
    check_shear(sform[:, :3], what)
    by_sform, flags = _grid_of(sform, grid), []
    if not np.allclose(by_sform.spacing_mm, grid.spacing_mm, rtol=_SAME_SIZE):
        sizes = (" x ".join(f"{mm:.3g}" for mm in form.spacing_mm) for form in (by_sform, grid))
        message = "The {}'s header gives two voxel sizes: {} mm in its sform, which was used, and {} mm in its pixdim."
        never_set = set(grid.spacing_mm) == {1}
        flags.append(Flag(code="header_conflict", message=message.format(what, *sizes), review=not never_set))
        grid = by_sform
    if header["qform_code"] <= 0:
        return grid, tuple(flags)
    by_qform = _grid_of(_RAS_TO_LPS * _qform(header, grid, mm_per_unit), grid)
    if (by_qform.axes, by_qform.flipped) != (by_sform.axes, by_sform.flipped) and min(grid.size) > 1:
        message = f"The {what}'s sform and qform disagree on which way the patient lies, so it may be mirrored."
        flags.append(Flag(code="header_conflict", message=message, review=True))
    other = (form for form in (by_sform, by_qform) if not grid.same_voxels(form))
    return replace(grid, alternative=None if grid is by_sform else next(other, None)), tuple(flags)


def _qform(header: np.void, grid: Grid, mm_per_unit: float) -> np.ndarray:
    """The qform as a 3 x 4 RAS affine in millimetres, with the grid's voxel size."""
    vector = header["quaternion"].astype(float)
    quaternion = np.append(vector, np.sqrt(max(1 - vector @ vector, 0)))
    rotation = np.reshape(sitk.VersorTransform((quaternion / np.linalg.norm(quaternion)).tolist()).GetMatrix(), (3, 3))
    steps = np.multiply(grid.spacing_mm, [1, 1, -1 if header["qfac"] < 0 else 1])
    return np.column_stack([rotation * steps, mm_per_unit * header["qoffset"]])


def _steps_mm(grid: Grid) -> np.ndarray:
    return np.reshape(grid.direction, (3, 3)) * grid.spacing_mm


def _grid_of(affine: np.ndarray, like: Grid) -> Grid:
    """The grid of a 3 x 4 LPS affine, with its axes squared up."""
    spacing_mm = np.linalg.norm(affine[:, :3], axis=0)
    left, _, right = np.linalg.svd(affine[:, :3] / spacing_mm)
    spacing, origin, direction = (tuple(part.ravel().tolist()) for part in (spacing_mm, affine[:, 3], left @ right))
    return Grid(like.size, spacing, origin, direction)


def read_voxels(path: Path, header: np.void, reader: sitk.ImageFileReader, what: str) -> np.ndarray:
    """All of the file's values, scaled, as [volume, k, j, i]."""
    code = int(header["datatype"])
    if code not in _TYPES:
        raise MeritError(
            f"{what}_format", f"The {what} holds colours or complex numbers.", "Save it with one value for each voxel."
        )
    size = (*reader.GetSize(), 1)[:3]
    count = prod(reader.GetSize()) * reader.GetNumberOfComponents()
    order, (slope, intercept) = header.dtype["qfac"].byteorder, header["scaling"]
    with _open(path) as file:
        file.seek(max(int(header["vox_offset"]), 352))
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
