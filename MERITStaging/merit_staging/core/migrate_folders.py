"""Read output folders of format 1, which had no list of contents and kept a report's pictures in its page alone."""

from html.parser import HTMLParser
from pathlib import Path

from merit_staging.core.files import sha256

# Files by which a folder was known as ours before it was finished, with the text that they start with.
_MARKS = {
    "case": {".unfinished": b"", ".merit-inputs": b""},
    "evaluation": {"evaluation.html": b"This report was not finished."},
}
_RETIRED = {"batch": ("LiFS_pred.csv", "LiFS_pred.simulated.csv")}


def marks(folder: Path, kind: str) -> list[str]:
    """Name the files in `folder` that mark it as an output of this kind."""
    return [
        name
        for name, start in _MARKS.get(kind, {}).items()
        if (folder / name).is_file() and (folder / name).read_bytes().startswith(start)
    ]


def retired(folder: Path, kind: str) -> list[str]:
    """Name the files that this kind no longer writes. They belong to the old result, and move aside with it."""
    return [name for name in _RETIRED.get(kind, ()) if (folder / name).is_file()]


def file_hash(path: Path) -> str | None:
    """Stand in for the hash that was never recorded. None for volumes and tables, which the user may have edited."""
    return sha256(path) if path.is_file() and path.suffix not in (".nrrd", ".csv") else None


def pictures(page: str) -> dict[str, str]:
    """Take the base64 JPEGs out of a `report.html`, by name."""
    parser = _PictureParser()
    parser.feed(page)
    return parser.pictures


class _PictureParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pictures: dict[str, str] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        name, source = (dict(attrs).get(key) or "" for key in ("id", "src"))
        if tag == "img" and name and source.startswith("data:image/jpeg;base64,"):
            self.pictures[name] = source.partition(",")[2]
