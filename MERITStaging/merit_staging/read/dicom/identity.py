"""Whose study a folder holds, so that a cohort can group folders and keep identifiers out of case names."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from merit_staging.read.dicom.frames import is_image, read_header

_IDENTIFIERS = (
    "PatientID",
    "OtherPatientIDs",
    "PatientBirthDate",
    "AccessionNumber",
    "StudyDate",
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "StudyDescription",
    "SeriesDescription",
)


@dataclass(frozen=True, repr=False)
class Study:
    patient: tuple[str, str]
    uid: str
    identifiers: frozenset[str] = field(compare=False)

    def is_named_in(self, text: str) -> bool:
        """Short identifiers count only as whole words."""
        words = set(map(_plain, re.split(r"[\W_]+", text)))
        return any(mark in words or (len(mark) > 3 and mark in _plain(text)) for mark in self.identifiers)


def study_of(files: Iterable[Path]) -> Study | None:
    """That of the first image among DICOM files."""
    for path in files:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # reading the case reports damage
            header = read_header(path)
            if is_image(header):
                name = str(header.get("PatientName", ""))
                marks = [*re.split(r"[\^=, ]", name), *(str(header.get(tag) or "") for tag in _IDENTIFIERS)]
                identifiers = frozenset(map(_plain, marks)) - {""}
                return Study(
                    (str(header.get("PatientID", "")), name), str(header.get("StudyInstanceUID", "")), identifiers
                )
    return None


def _plain(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", text).casefold() if letter.isalnum())
