"""Writing files so that a kill leaves the old one or the new one, and naming them by content."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a neighbour of `path` to write to, with the same suffixes; it becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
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
