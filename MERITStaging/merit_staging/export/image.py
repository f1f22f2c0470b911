"""Volumes on a scan's own grid."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.files import PathLike, atomic
from merit_staging.read.itk_paths import writable
from merit_staging.scan import Grid


def write_image(array: np.ndarray, grid: Grid, path: PathLike, tags: Mapping[str, str] | None = None) -> None:
    """Write an array in patient order, atomically and at the fastest compression."""
    image = grid.to_image(array)
    for key, text in (tags or {}).items():
        image.SetMetaData(key, text)
    with atomic(Path(path)) as partial, writable(partial) as name:
        try:
            sitk.WriteImage(image, name, useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise OSError(f"{Path(path).name} could not be written") from error
