"""The guard on every output folder: one writer at a time, whole results only, and no file of the user's lost.

A new result is written into a hidden draft. One rename makes the draft ready, and from then on it counts as the
folder's result: its files are swapped in by renames alone, which whoever comes next finishes after a kill.

Example:
    with claim(out, CASE) as output, output.replace() as draft:
        write_text(draft.folder / "result.json", text)
"""

import filecmp
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from merit_staging.core.contents import (
    LISTS,
    UNKNOWN,
    Contents,
    OutputKind,
    content_hash,
    contents_of,
    in_the_way,
    read_list,
)
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PARTIAL, PathLike, atomic, user_path

EARLIER = "earlier"
_LOCK, _READY = ".merit-lock", ".merit-ready"
_NEW, _REPLACED = "new", "replaced"
_PATIENCE_S = 0.25  # another command may hold a lock for an instant, only to see whether it is free


@dataclass
class Draft:
    """Where a new result is written. `hashes` overrides what is recorded for a file that was copied in."""

    folder: Path
    hashes: dict[str, str] = field(default_factory=dict)
    corrected: str | None = None


@dataclass(frozen=True)
class Output:
    """A folder that is locked for one kind of result. `kept` collects where earlier and edited files were put."""

    folder: Path
    kind: OutputKind
    kept: list[Path] = field(default_factory=list)

    @contextmanager
    def replace(
        self, *, keep_earlier: bool = False, input_hash: str | None = None, subfolders: Iterable[str] = ()
    ) -> Iterator[Draft]:
        """Yield an empty draft, whose files take the place of the earlier result if the block ends well.

        Files that the user has changed become `edited-DATE`. With `keep_earlier`, or where no hashes say what the
        user has changed, the whole earlier result moves to `earlier/` instead.
        """
        work = self.folder / f"{PARTIAL}{os.getpid()}-draft"
        with _file_errors():
            try:
                draft = Draft(work / _NEW)
                draft.folder.mkdir(parents=True)
                yield draft
                files = {path.name: content_hash(path) for path in sorted(draft.folder.iterdir())} | draft.hashes
                old = contents_of(self.folder, self.kind)
                if not old.is_in(self.folder) and UNKNOWN in old.files.values():
                    keep_earlier = True
                in_its_way = {name: UNKNOWN for name in files if self._has(name)}
                old = old.model_copy(update={"files": dict(sorted((in_its_way | old.files).items()))})
                old.save(work / (EARLIER if keep_earlier and any(map(self._has, old.files)) else _REPLACED))
                new = Contents(
                    kind=self.kind.name,
                    last=self.kind.last,
                    files=files,
                    input_hash=input_hash,
                    corrected=draft.corrected,
                    subfolders=subfolders,
                )
                new.save(draft.folder)
                work.rename(self.folder / _READY)
            finally:
                shutil.rmtree(work, ignore_errors=True)
            self.kept.extend(_swap_in(self.folder))

    def drop_earlier(self) -> None:
        """Delete the results of this kind that were kept apart, if the user has neither changed nor added a file."""
        for kept in list(self.folder.glob(f"{EARLIER}*")):
            is_numbered = re.fullmatch(rf"{EARLIER}(-\d+)?", kept.name)
            if is_numbered and (spare := _untouched(kept)) and spare.kind == self.kind.name:
                with _file_errors():
                    _delete(kept)

    def _has(self, name: str) -> bool:
        return os.path.lexists(self.folder / name)


@contextmanager
def claim(folder: PathLike | Output, kind: OutputKind, *, within_parent: bool = False) -> Iterator[Output]:
    """Lock a folder for a result of `kind`. The system drops the lock of a process that is killed.

    Args:
        folder: A path, or a folder that the caller has already claimed.
        kind: What will be written.
        within_parent: The caller works for the command that has locked the parent folder.

    Raises:
        MeritError: If another command writes there, someone else's files are in the way, or it cannot be written to.
    """
    if isinstance(folder, Output):
        contents_of(folder.folder, kind)
        yield Output(folder.folder, kind, folder.kept)
        return
    path = user_path(folder)
    if path.is_file():
        raise MeritError("out_in_use", "The output folder is a file, which would be lost.", "Give a folder as --out.")
    with _locked(path):
        with _file_errors():
            if not within_parent:
                _refuse_if_covered(path)
            _swap_in(path)
            contents_of(path, kind)
            for leftover in path.glob(f"{PARTIAL}[0-9]*-*"):
                _remove(leftover)
        yield Output(path, kind)


def check(folder: Path, kind: OutputKind) -> None:
    """Refuse now what `claim` would refuse later, and create nothing."""
    with _file_errors():
        _refuse_if_locked(folder)
        recover(folder)
        contents_of(folder, kind)


def recover(folder: Path) -> None:
    """Finish swapping in a result whose command was killed while doing so. Call it before reading a folder."""
    if (folder / _READY).exists():
        with _locked(folder), _file_errors():
            _swap_in(folder)


def write_new(contents: Mapping[Path, bytes]) -> None:
    """Write files that may replace nothing. One that already holds the same bytes is no obstacle."""
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise in_the_way(path.name)
    for path, content in contents.items():
        if not path.exists():
            with atomic(path) as partial:
                partial.write_bytes(content)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold the lock. Neither its file nor a folder that was made only for it stays behind."""
    from filelock import FileLock, Timeout  # slow to import, and readers need none

    folder = Path(os.path.realpath(folder))  # a link that leads nowhere then fails as any file error does
    lock, is_new = FileLock(folder / _LOCK, timeout=_PATIENCE_S), not folder.exists()
    with _file_errors():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            cause = "Another command is writing to the output folder."
            raise MeritError("out_locked", cause, "Wait until it ends, or choose another --out folder.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot while it is held; there filelock deletes it
            (folder / _LOCK).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _refuse_if_locked(folder: Path) -> None:
    if (folder / _LOCK).exists():
        with _locked(folder):
            pass


def _refuse_if_covered(folder: Path) -> None:
    """A running batch owns its cases' folders, also those that it is not working on just now."""
    for path in {folder.absolute(), folder.resolve()}:
        lists = map(read_list, path.parent.glob(LISTS)) if os.path.lexists(path.parent / _LOCK) else ()
        if any(path.name.casefold() == name.casefold() for each in lists if each for name in each.subfolders):
            _refuse_if_locked(path.parent)


def _swap_in(folder: Path) -> list[Path]:
    """Put a ready draft in place, and return what was kept apart. It can be cut short anywhere and run again."""
    ready = folder / _READY
    if not ready.exists():
        return []
    kept, draft = [], ready / _NEW
    aside = ready / (EARLIER if (ready / EARLIER).exists() else _REPLACED)
    if (new := _list_in(draft)) and (old := _list_in(aside)):
        for name in sorted(old.files, key=lambda name: name != old.last):
            if not os.path.lexists(path := folder / name):
                continue
            if aside.name == EARLIER or (name != old.corrected and old.is_unchanged(path)):
                path.replace(aside / name)
            else:
                kept.append(_keep_edited(path))
        (draft / new.file_name).replace(folder / new.file_name)
    lasts = {each.last for each in map(read_list, folder.glob(LISTS)) if each}
    for path in sorted(draft.glob("*"), key=lambda path: path.name in lasts):
        path.replace(folder / path.name)
    if aside.name == EARLIER:
        kept.append(_keep_earlier(aside, folder / EARLIER, lasts))
    _delete(ready)
    return kept


def _keep_edited(path: Path) -> Path:
    """Rename a file after the time of its last change: `edited-DATE.seg.nrrd`, or else `edited-DATE/NAME`."""
    stem = time.strftime("edited-%Y%m%d-%H%M%S", time.gmtime(path.lstat().st_mtime))
    ending = ".seg.nrrd" if path.name.endswith(".seg.nrrd") else f"/{path.name}"
    target = next(
        each
        for each in (path.parent / f"{name}{ending}" for name in _numbered(stem))
        if not os.path.lexists(each) or (each.is_file() and path.is_file() and filecmp.cmp(each, path, shallow=False))
    )
    target.parent.mkdir(exist_ok=True)
    return path.replace(target)


def _keep_earlier(result: Path, target: Path, lasts: set[str]) -> Path:
    """A result that was kept before gets a number, unless it is the very same. A folder of the user's stays."""
    free = next(each for each in map(target.with_name, _numbered(EARLIER)) if not os.path.lexists(each))
    if (spare := _untouched(target)) and spare == _untouched(result):
        _delete(target)
    elif _list_in(target) or any((target / last).is_file() for last in lasts):
        target.rename(free)
    else:
        target = free
    return result.rename(target)


def _numbered(name: str) -> Iterator[str]:
    return (f"{name}-{number}" if number > 1 else name for number in count(1))


def _list_in(folder: Path) -> Contents | None:
    return next(filter(None, map(read_list, folder.glob(LISTS))), None)


def _untouched(folder: Path) -> Contents | None:
    """The folder's list, if it holds just what that says."""
    contents = None if folder.is_symlink() else _list_in(folder)
    exact = contents and {path.name for path in folder.iterdir()} == {contents.file_name, *contents.files}
    return contents if contents and exact and contents.is_whole(folder) else None


def _delete(folder: Path) -> None:
    """Rename it first, so that a kill leaves no half of it under its name."""
    _remove(folder.rename(folder.with_name(f"{PARTIAL}{os.getpid()}-{time.time_ns()}")))


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"The output folder could not be written to ({error.strerror or error})."
        remedy = "Check its permissions and the free disk space, and close its files in other programs."
        raise MeritError("file_error", cause, remedy) from error
