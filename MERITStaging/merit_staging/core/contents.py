"""What an output folder holds: the list of a command's files, each with its hash."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from merit_staging.core import migrate_folders
from merit_staging.core.errors import MeritError
from merit_staging.core.files import sha256, write_text
from merit_staging.core.records import Record

FORMAT_VERSION = 2
LISTS = "contents-*.json"  # not hidden, so that `cp folder/*` takes them along
UNKNOWN = ""  # in place of a hash, for a file that may be the user's work


@dataclass(frozen=True)
class OutputKind:
    """What one kind of command writes. Several kinds can share a folder, as each has its own list.

    Attributes:
        name: As in the name of its list, `contents-NAME.json`.
        names: A regular expression for the names that it takes in the folder.
        last: The file that is there only while all the others belong together.
        sign: Bytes that `last` always holds. They identify a folder that has no list.
    """

    name: str
    names: str
    last: str = ""
    sign: bytes = b""


class Contents(Record):
    """`contents-KIND.json`.

    Attributes:
        files: The SHA-256 of each file or subfolder as it was written.
        input_hash: What a batch made a case from; null for any other command.
        corrected: The file that is the user's own work, and that the result was made from. It is never deleted.
        subfolders: Those that the lock on this folder also covers.
    """

    format_version: int = FORMAT_VERSION
    kind: str
    last: str
    files: dict[str, str] = {}  # noqa: RUF012
    input_hash: str | None = None
    corrected: str | None = None
    subfolders: list[str] = []  # noqa: RUF012

    @property
    def file_name(self) -> str:
        return list_name(self.kind)

    def is_unchanged(self, path: Path) -> bool:
        try:
            return (path.is_file() or path.is_dir()) and self.files.get(path.name) == content_hash(path)
        except OSError:
            return False

    def is_whole(self, folder: Path) -> bool:
        """Whether every file is still there as it was written."""
        return all(self.is_unchanged(folder / name) for name in self.files)

    def is_in(self, folder: Path) -> bool:
        return read_list(folder / self.file_name) is not None

    def save(self, folder: Path) -> None:
        write_text(folder / self.file_name, self.model_dump_json(indent=1))


def content_hash(path: Path) -> str:
    """Hash a file, or a folder by the names and contents of all that it holds."""
    if not path.is_dir():
        return sha256(path)
    below = sorted((each.relative_to(path).as_posix(), each.is_file() and sha256(each)) for each in path.rglob("*"))
    return hashlib.sha256(ascii(below).encode()).hexdigest()


def list_name(kind: str) -> str:
    return LISTS.replace("*", kind)


def read_list(path: Path) -> Contents | None:
    """Read a list of contents; None if it is missing or damaged."""
    try:
        contents = Contents.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None
    plain = all(name == Path(name).name and name not in ("", "..") for name in contents.files)
    return contents if plain and contents.file_name == path.name else None


def contents_of(folder: Path, kind: OutputKind) -> Contents:
    """List what `kind` has in `folder`. A file that has one of its names but no recorded hash is `UNKNOWN`.

    Raises:
        MeritError: If such files are there, and no command of this kind has written to the folder.
    """
    if folder.exists() and not folder.is_dir():
        raise in_the_way(folder.name)
    names = sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
    taken = [name for name in names if re.fullmatch(kind.names, name)]
    if listed := read_list(folder / list_name(kind.name)):
        return listed.model_copy(update={"files": dict.fromkeys(taken, UNKNOWN) | listed.files})
    marks = migrate_folders.marks(folder, kind.name)
    if taken and not marks and not _is_signed(folder / kind.last, kind.sign):
        raise in_the_way(taken[0])
    retired = migrate_folders.retired(folder, kind.name) if taken else []
    files = {name: migrate_folders.file_hash(folder / name) or UNKNOWN for name in taken + marks + retired}
    return Contents(kind=kind.name, last=kind.last, files=files)


def in_the_way(name: str) -> MeritError:
    cause = f"The output folder has a {name} that is not from an earlier run of this command, and would be lost."
    return MeritError("out_in_use", cause, "Choose another --out folder.")


def _is_signed(path: Path, sign: bytes) -> bool:
    return path.is_file() and sign in path.read_bytes()
