"""Paths as users type them, files that a kill leaves old or new, and hashes of their content."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]
PARTIAL = ".partial-"  # starts the name of whatever is still being written


def user_path(path: PathLike) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, leave a name such as `~scan.nii` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a neighbour of `path` to write to, with the same suffixes; it becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def version_of(path: Path) -> tuple[int, ...] | None:
    """Changes when a file is written or replaced, so it can key a cache; None where there is no file."""
    status = path.stat() if path.is_file() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
