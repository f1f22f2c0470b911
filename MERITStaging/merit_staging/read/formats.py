"""Telling image files by their names."""

import os
from pathlib import Path

from merit_staging.errors import MeritError
from merit_staging.files import PathLike
from merit_staging.read.limits import MAX_FILES

_HIDDEN = (".", "__MACOSX")
_FORMATS = {
    ".nii.gz": "NIfTI",
    ".nii": "NIfTI",
    ".seg.nrrd": "NRRD",
    ".nrrd": "NRRD",
    ".nhdr": "NRRD",
    ".mha": "MetaImage",
    ".mhd": "MetaImage",
}


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _FORMATS if path.name.lower().endswith(suffix)), "")


def image_format(path: Path) -> str | None:
    return _FORMATS.get(_suffix(path))


def image_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(_suffix(path))]


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without hidden ones such as the `._` twins that macOS leaves."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(_HIDDEN))


def image_files(folder: Path) -> list[Path]:
    return [path for path in visible(folder) if image_format(path) and not path.is_dir()]


def existing(source: PathLike, what: str) -> Path:
    path = Path(source).expanduser()
    if not (path.is_file() or path.is_dir()):
        raise MeritError(
            f"{what}_missing", f"The {what} was not found: no such file or folder exists.", "Check its path."
        )
    return path


def _unreadable(error: OSError) -> None:
    raise MeritError("scan_unreadable", "A folder may not be read.", "Check its permissions.") from error


def files_below(folder: Path) -> list[Path]:
    """Every visible file, at any depth."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=_unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        files += (Path(parent, name) for name in sorted(names) if not name.startswith(_HIDDEN))
        if len(files) > MAX_FILES:
            raise MeritError(
                "scan_too_large", f"The folder holds over {MAX_FILES:,} files, the limit.", "Give one study's folder."
            )
    return [path for path in files if path.is_file()]


def is_dicom(path: Path) -> bool:
    """By content: the standard's preamble, or the first tag of an older file that has none."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def dicom_candidates(path: Path) -> list[Path]:
    """The files that may belong to a DICOM scan: all in its folder, or a file and those beside it."""
    if path.is_dir():
        return files_below(path)
    return [path, *(other for other in visible(path.parent) if other != path and other.is_file())]
