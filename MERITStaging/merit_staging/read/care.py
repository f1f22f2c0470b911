"""The CARE-Liver challenge's folders: `Vendor-A/0001-A/GED4.nii.gz`, and the list of cases in `info.csv`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.read.formats import existing, image_files, image_format, image_stem, visible

CARE_CASE = re.compile(r"(?P<patient>\d+-(?P<vendor>[A-Z]\d?))(-(?P<stage>S\d))?")
# Each sequence's file name, in the order in which an entry lists them.
CARE_FILES = {
    "dwi": "DWI_800",
    "t1": "T1",
    "t2": "T2",
    "arterial": "GED1",
    "portal": "GED2",
    "delayed": "GED3",
    "hbp": "GED4",
}
MASKS_FOLDER = "LiSeg_pred"  # an entry's, whose subfolders are named like cases
_DEPTH = 3  # the data set's own folder, a vendor's and a case's


@dataclass(frozen=True)
class CareCase:
    """`name` is without the stage that training folders end in. `scans` are by sequence, and may be none."""

    name: str
    scans: Mapping[str, Path] = field(default_factory=dict)


def read_care_cases(source: PathLike) -> list[CareCase]:
    """List every case that an entry must answer, in order of name: each case's folder, and each row of `info.csv`."""
    root = existing(source, "input").resolve()
    cases: dict[str, CareCase] = {}
    for case in _cases_in(root, _DEPTH) if root.is_dir() else ():
        if cases.setdefault(case.name, case) is not case:
            cause = (
                f"The case {case.name} has two folders."
                if CARE_CASE.fullmatch(case.name)
                else "Two cases share a name."
            )
            raise MeritError("case_duplicate", cause, "Give the folder of one data set.")
    if not any(case.scans for case in cases.values()):
        remedy = "Give the folder that holds Vendor-A/0001-A/GED4.nii.gz and the like."
        raise MeritError("cohort_empty", "The input has no scan in the CARE-Liver layout.", remedy)
    listed = {name: CareCase(name) for name in _listed(root / "info.csv")}
    return [case for _, case in sorted((listed | cases).items())]


def _cases_in(folder: Path, depth: int) -> Iterator[CareCase]:
    files = {image_stem(path).upper(): path for path in image_files(folder) if image_format(path) == "NIfTI"}
    scans = {sequence: files[stem] for sequence, stem in CARE_FILES.items() if stem in files}
    if scans or CARE_CASE.fullmatch(folder.name):
        yield CareCase(_without_stage(folder.name), scans)
    elif depth:
        for child in visible(folder):
            if child.is_dir() and child.name != MASKS_FOLDER:
                yield from _cases_in(child, depth - 1)


def _listed(info: Path) -> list[str]:
    """Take every word that is a case's name, so that no header, separator or encoding can cost a case its row."""
    words = re.findall(r"[\w-]+", info.read_text("ascii", "replace").replace("\0", "")) if info.is_file() else ()
    return [parts["patient"] for word in words if (parts := CARE_CASE.fullmatch(word))]


def _without_stage(name: str) -> str:
    return parts["patient"] if (parts := CARE_CASE.fullmatch(name)) else name
