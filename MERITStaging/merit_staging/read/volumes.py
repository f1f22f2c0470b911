"""An image file or a SimpleITK image as one or more volumes on a 3D grid."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.scan import Grid
from merit_staging.read import metaimage, nifti
from merit_staging.read.formats import image_format
from merit_staging.read.itk_paths import readable
from merit_staging.read.limits import check_shear, check_size

_HEADER_BYTES = 2**20
_DIRECTIONS = re.compile(rb"^(space directions|TransformMatrix|Orientation|Rotation)", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Volumes:
    """`values` is [volume, k, j, i]; volumes are time points or layers. `flat` images had two axes, so no height.

    `oriented` is false where the header gave no directions, and ITK has assumed some.
    """

    values: np.ndarray
    grid: Grid
    tags: Mapping[str, str] = field(default_factory=dict)
    flat: bool = False
    oriented: bool = True
    owner: sitk.Image | None = None  # keeps the memory behind `values` alive
    flags: tuple[Flag, ...] = ()

    def canonical(self, index: int = 0) -> np.ndarray:
        """A view, not a copy."""
        return np.flip(self.values[index].transpose([2 - axis for axis in self.grid.axes]), self.grid.flipped)


def read_volumes(source: Path | sitk.Image, what: str) -> Volumes:
    """`what` is "scan" or "mask", for messages."""
    if isinstance(source, sitk.Image):
        _check_size(source, what)
        return _of_image(source, what)
    kind = image_format(source)
    if kind is None:
        raise MeritError(
            f"{what}_format", f"The {what} is not in a known format.", "Save it as NIfTI, NRRD or MetaImage."
        )
    try:
        with readable(source) as name:
            return _read(source, name, kind, what)
    except PermissionError as error:
        raise MeritError(f"{what}_unreadable", f"The {what} may not be read.", "Check its permissions.") from error
    except (RuntimeError, OSError, EOFError, ValueError, zlib.error) as error:
        raise MeritError(
            f"{what}_damaged",
            f"The {what} is truncated, damaged or no {kind.replace('NIfTI', 'NIfTI-1')} file.",
            "Copy or export it again.",
        ) from error


def _read(path: Path, name: str, kind: str, what: str) -> Volumes:
    reader = sitk.ImageFileReader()
    reader.SetImageIO({"NIfTI": "NiftiImageIO", "NRRD": "NrrdImageIO", "MetaImage": "MetaImageIO"}[kind])
    reader.SetFileName(name)
    if kind == "NIfTI":
        fields = nifti.read_header(path)
        nifti.read_information(reader)
        _check_size(reader, what)
        tags = _tags(reader) | nifti.label_table(path, fields)
        oriented = (tags["qform_code"], tags["sform_code"]) != ("0", "0")
        grid, flags = nifti.checked_grid(_grid(reader), fields, what)
        values = nifti.read_voxels(path, fields, reader, what)
        return Volumes(values, grid, tags, reader.GetDimension() == 2, oriented, flags=flags)
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if kind == "MetaImage" and not metaimage.LAST_LINE.search(header):
        raise EOFError
    reader.ReadImageInformation()
    unpacked_bytes = _check_size(reader, what)
    if kind == "MetaImage":
        metaimage.check_voxels(path, header, unpacked_bytes)
    return replace(_of_image(reader.Execute(), what), oriented=bool(_DIRECTIONS.search(header)))


def _check_size(header: sitk.Image | sitk.ImageFileReader, what: str) -> int:
    """The unpacked size in bytes, if it is within the limits."""
    size = (*header.GetSize(), 1)[: max(header.GetDimension(), 3)]
    layers = (
        header.GetNumberOfComponentsPerPixel() if isinstance(header, sitk.Image) else header.GetNumberOfComponents()
    )
    width = sitk.Image(1, 1, header.GetPixelID()).GetSizeOfPixelComponent()
    check_size((*size, layers) if layers > 1 else size, width, what)
    if 0 in size:
        raise MeritError(f"{what}_empty", f"The {what} has no voxels.", "Export it again.")
    return prod(size) * layers * width


def _of_image(image: sitk.Image, what: str) -> Volumes:
    grid, values = _grid(image), sitk.GetArrayViewFromImage(image)
    if np.iscomplexobj(values):
        raise MeritError(f"{what}_format", f"The {what} holds complex numbers.", "Save the magnitude image.")
    if image.GetNumberOfComponentsPerPixel() > 1:
        values = np.moveaxis(values, -1, 0)
    check_shear(np.reshape(grid.direction, (3, 3)), what)
    return Volumes(values.reshape(-1, *grid.size[::-1]), grid, _tags(image), image.GetDimension() == 2, owner=image)


def _grid(header: sitk.Image | sitk.ImageFileReader) -> Grid:
    """The first three axes; a 2D image lies in the axial plane."""
    dimension = header.GetDimension()
    direction, n = np.eye(3), min(dimension, 3)
    direction[:n, :n] = np.reshape(header.GetDirection(), (dimension, dimension))[:n, :n]
    size, spacing, origin = (*header.GetSize(), 1), (*header.GetSpacing(), 1.0), (*header.GetOrigin(), 0.0)
    return Grid(size[:3], spacing[:3], origin[:3], tuple(direction.ravel().tolist()))


def _tags(header: sitk.Image | sitk.ImageFileReader) -> dict[str, str]:
    keys = filter(str.isascii, header.GetMetaDataKeys())  # SimpleITK cannot look up a key that is not UTF-8
    return {key: header.GetMetaData(key).encode(errors="replace").decode() for key in keys}
