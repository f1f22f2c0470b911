"""Telling image files by their names."""

from pathlib import Path

from merit_staging.errors import MeritError
from merit_staging.files import PathLike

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
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def image_files(folder: Path) -> list[Path]:
    return [path for path in visible(folder) if image_format(path) and path.is_file()]


def existing(source: PathLike, what: str) -> Path:
    path = Path(source).expanduser()
    if not (path.is_file() or path.is_dir()):
        raise MeritError(
            f"{what}_missing", f"The {what} was not found: no such file or folder exists.", "Check its path."
        )
    return path
