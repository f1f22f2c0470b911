"""Tell which study, and whose, a folder holds, so that a cohort can group its folders."""

import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from merit_staging.read.dicom.frames import is_image, read_header


@dataclass(frozen=True, repr=False)
class DicomStudy:
    """The tags of one image, `file`. `name` has lost its letter case, accents and punctuation."""

    uid: str
    patient_id: str
    name: str
    birth_date: str = field(compare=False)
    file: Path = field(compare=False)

    @property
    def patient_keys(self) -> list[tuple[str, ...]]:
        """Two studies are of one patient if they share a key. An ID alone will not do: two hospitals may share one."""
        if not self.patient_id:
            return []
        by_name = ("name", self.patient_id, self.name)
        return [by_name, ("born", self.patient_id, self.birth_date)] if self.birth_date else [by_name]


def study_of(files: Iterable[Path]) -> DicomStudy | None:
    """Read the study of the first image among DICOM files."""
    for path in files:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # reading the case reports damage
            header = read_header(path)
            if is_image(header):
                uid, patient_id, name, born = (
                    str(header.get(tag) or "")
                    for tag in ("StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate")
                )
                return DicomStudy(uid, _plain(patient_id).lstrip("0") or patient_id, _plain(name), born, path)
    return None


def _plain(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", text).casefold() if letter.isalnum())
