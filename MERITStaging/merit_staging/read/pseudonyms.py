"""Name cases after their content, where the names of folders and files may be patients'.

No name, ID or path goes into a hash, so guessing those reveals nothing, and moving a folder changes nothing.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from merit_staging.read.formats import data_file

if TYPE_CHECKING:
    from merit_staging.read.dicom.identity import DicomStudy

_SAMPLE_BYTES = 2**16


def study_names(studies: Mapping[Path, "DicomStudy"]) -> dict[Path, str]:
    """Name each folder by its study's UID; by one of its images too where that UID is missing or shared."""
    shared = Counter(study.uid for study in studies.values())
    names = (
        _name("study", study.uid.encode() if study.uid and shared[study.uid] == 1 else _sample(study.file))
        for study in studies.values()
    )
    return dict(zip(studies, numbered(names), strict=True))


def study_patients(studies: Mapping[Path, "DicomStudy"], names: Mapping[Path, str]) -> dict[Path, str]:
    """Give each folder's patient, who is called after one of their cases."""
    owners: dict[tuple[str, ...], Path] = {}
    group_of = {folder: {folder} for folder in studies}
    for folder, study in studies.items():
        joined = {folder}.union(*(group_of[owners.setdefault(key, folder)] for key in study.patient_keys))
        group_of |= dict.fromkeys(joined, joined)
    return {folder: min(names[each] for each in group) for folder, group in group_of.items()}


def file_name(path: Path) -> str:
    """Name an image file by a sample of its voxels."""
    with suppress(OSError):
        path = data_file(path) or path
    return _name("scan", _sample(path))


def numbered(names: Iterable[str]) -> list[str]:
    """Tell copies apart by -2, -3 and so on."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return result


def _name(kind: str, content: bytes) -> str:
    return f"{kind}-{hashlib.sha256(content).hexdigest()[:10]}"


def _sample(path: Path) -> bytes:
    """Read a file's start, middle and end, since reading all of a cohort would take minutes."""
    parts = []
    with suppress(OSError), path.open("rb") as file:  # reading the case reports it
        last = max(path.stat().st_size - _SAMPLE_BYTES, 0)
        for start in (0, last // 2, last):
            file.seek(start)
            parts.append(file.read(_SAMPLE_BYTES))
    return b"".join(parts)
