"""File names that ITK can open: on Windows only ASCII ones, and elsewhere only valid UTF-8."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import SimpleITK as sitk

from merit_staging.read.formats import data_file, image_stem

_ENCODING = "ascii" if sys.platform == "win32" else "utf-8"

# ITK's warnings quote the file's path, which may name a patient. Its only switch is this global one.
sitk.ProcessObject.SetGlobalWarningDisplay(False)


@contextmanager
def _stand_in(path: Path) -> Iterator[Path]:
    if str(path).encode(_ENCODING, "replace").decode() == str(path):
        yield path
        return
    with TemporaryDirectory() as folder:
        yield Path(folder) / f"image{path.name[len(image_stem(path)) :]}"


@contextmanager
def readable(path: Path) -> Iterator[str]:
    with _stand_in(path) as name:
        if name != path:
            shutil.copyfile(path, name)
            if (data := data_file(path)) and data != path:
                shutil.copyfile(data, name.with_name(data.name))
        yield str(name)


@contextmanager
def writable(path: Path) -> Iterator[str]:
    with _stand_in(path) as name:
        yield str(name)
        if name != path:
            shutil.move(name, path)
