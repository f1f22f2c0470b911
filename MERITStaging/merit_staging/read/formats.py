"""Telling image files by their names."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path, version_of
from merit_staging.read.limits import MAX_FILES

Listing = tuple[tuple[Path, object], ...]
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
    return next(filter(path.name.lower().endswith, _FORMATS), "")


def image_format(path: Path) -> str | None:
    return _FORMATS.get(_suffix(path))


def image_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(_suffix(path))]


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without hidden ones such as the `._` twins that macOS leaves."""
    entries = (path for path in folder.iterdir() if not path.name.startswith(_HIDDEN))
    return sorted(entries, key=lambda path: os.path.normcase(path.name))


def image_files(folder: Path) -> list[Path]:
    return [path for path in visible(folder) if image_format(path) and not path.is_dir()]


def data_file(path: Path) -> Path | None:
    """The file that holds an image's voxels; None where a detached header names several, or one that is lost."""
    if not (path.suffix.lower() in (".mhd", ".nhdr") and path.is_file()):
        return path
    header = path.read_text(encoding="utf-8", errors="replace")
    name = re.search(r"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", header, re.MULTILINE)
    return path.parent / name[1] if name and (path.parent / name[1]).is_file() else None


def existing(source: PathLike, what: str) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise MeritError(
            f"{what}_format",
            f"The {what} was given as {type(source).__name__}, which is neither a path nor a SimpleITK image.",
            "An array has no voxel size or orientation: make a SimpleITK image of it, and set them.",
        )
    path = user_path(source)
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


def listing(files: Iterable[Path]) -> Listing:
    """A key for what is kept of a folder, so that one which many cases share is read once and not once for each."""
    return tuple((path, version_of(path)) for path in files)


def dicom_candidates(path: Path) -> list[Path]:
    """The files that may belong to a DICOM scan: all in its folder, or a file and those beside it."""
    if path.is_dir():
        return files_below(path)
    return [path, *(other for other in visible(path.parent) if other != path and other.is_file())]
