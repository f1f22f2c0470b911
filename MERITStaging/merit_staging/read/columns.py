"""Which column of a cohort table plays which part, and which only look as if they should."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.files import user_path
from merit_staging.read.formats import image_format
from merit_staging.read.stages import MISSING, parse_stage

# For each part the header that plays it, or None where no column does.
ColumnChoices = Mapping[str, str | None]

PARTS = (
    "case",
    "image",
    "mask",
    "stage",
    "staging_system",
    "patient",
    "centre",
    "series",
    "segment",
    "slice",
    "simulated",
)
SCAN_PARTS = ("image", "mask", "series", "segment")
RATER = re.compile(r"(mask|rater)[ _-]?\d+|(mask|rater)[ _-][a-z]")
_OF_A_SEQUENCE = re.compile(rf"({'|'.join(SCAN_PARTS)})[ _-](\w+)")
_SEQUENCES = ("hbp", "t1", "arterial", "portal", "delayed", "t2", "dwi")
_NO_SEQUENCE = re.compile(r"\d+|(file|full|rel|abs)?_?(path|name)s?|files?|dir|directory|folder|location|id|nii|nifti")
_SPELLINGS = {"center": "centre", "caseid": "case", "patientid": "patient", "stagingsystem": "staging_system"}

_NUMBER = "(ids?|no|nr|num|number|nummer|code|name|key|identifier|uid|ref|hash|pseudonym)"
_PERSON = "(patient[es]?|patienten|pat|pt|subject|subj|sub|participant|person|individual|proband|paciente|paziente)"
_PATIENT = re.compile(
    rf"(anon|anonymi[sz]ed|pseudo|study|unique|orig|original|hospital|local|dicom)?({_PERSON}|mrn){_NUMBER}?"
    rf"(anon|hash|hashed)?|{_NUMBER}(de|du|del|of)?{_PERSON}|(hospital|hosp|nhs|chi|chart|medicalrecord|ur){_NUMBER}"
    r"|pid|u?subjid|pseudonym|ipp|nhc|urn|uhid|empi|(患者|病人|住院|病案|病历)(id|号|编号|姓名)?|姓名"
)
_ANY_IDENTIFIER = re.compile(rf"(study|record|research|anon|pseudo|s|e|last|sur|family|full)?{_NUMBER}")
_STAGE = re.compile(r"stag|stadi|fibros|metavir|ishak|scheuer|kleiner|batts|crn|histol|biops|patholog|label|grade|分期")
_MASK = re.compile(r"mask|seg|label|roi|contour|annot|rater|reader|truth|gt|liver|outline")


def column_key(header: str) -> str:
    """Give the lower-case name by which a column is known."""
    return " ".join(unicodedata.normalize("NFKC", header).lower().split())


def checked_choices(columns: ColumnChoices | None) -> dict[str, str | None]:
    """Check the parts that `--column` names. An empty header, or `none`, says that no column plays the part."""
    choices = {}
    for name, header in (columns or {}).items():
        part = _named_part(name) or (column_key(name) if RATER.fullmatch(column_key(name)) else None)
        if part is None:
            remedy = f"Write --column PART=HEADER, with one of {', '.join(PARTS)}, image_NAME or mask_NAME."
            raise MeritError("cohort_columns", f"`{name}` is no part that a column can play.", remedy)
        choices[part] = None if column_key(str(header or "")) in ("", "none") else str(header).strip()
    return choices


def _named_part(header: str) -> str | None:
    squashed = re.sub(r"[\s_.-]", "", column_key(header))
    if (part := _SPELLINGS.get(squashed, squashed)) in PARTS:
        return part
    further = _OF_A_SEQUENCE.fullmatch(column_key(header))
    return f"{further[1]}_{further[2]}" if further else None


def part_of(header: str, choices: ColumnChoices) -> str | None:
    """Give the part that a header is chosen for or names; the cases' names first, where it has several."""
    chosen = [part for part, name in choices.items() if name and column_key(name) == column_key(header)]
    if chosen:
        return min(chosen, key=lambda part: part != "case")
    part = _named_part(header)
    return None if part in choices else part


def assign_parts(
    headers: Mapping[str, str], cells: Callable[[str], list[str]], choices: ColumnChoices, folder: Path
) -> dict[str, str]:
    """Give the key of the column that plays each part. `cells` gives a column's cells by its key."""
    parts = {part: column_key(header) for part, header in choices.items() if header}
    for part, key in parts.items():
        if key not in headers:
            cause = f"The cohort table has no column `{choices[part]}`, which --column names as its {part}."
            raise MeritError("cohort_columns", cause, f"Its columns are: {', '.join(headers.values())}.")
    # A header that is chosen as the case may still name its own part, as `patient` does in --column case=patient.
    taken = {key for part, key in parts.items() if part != "case"}
    for key, header in headers.items():
        named = _named_part(header)
        if named and named not in choices and key not in taken and parts.setdefault(named, key) != key:
            cause = f"The columns `{headers[parts[named]]}` and `{header}` both name the {named}."
            raise MeritError("cohort_columns", cause, f"Choose one with --column {named}=HEADER.")

    def counts(part: str) -> bool:
        if part in PARTS or part in choices:
            return True
        name = part.partition("_")[2]
        if (image := f"image_{name}") not in parts or _NO_SEQUENCE.fullmatch(name):
            return False
        return name in _SEQUENCES or image in choices or _are_paths(cells(parts[image]), folder)

    return {part: key for part, key in parts.items() if counts(part)}


def lookalikes(others: Mapping[str, Sequence[str]], open_parts: Sequence[str], folder: Path) -> dict[str, list[str]]:
    """Find, for each of the parts that no column plays, the other columns that look like it.

    `others` holds the cells of the columns that play no part, by their keys.
    """
    found: dict[str, list[str]] = {part: [] for part in open_parts}
    for key, cells in others.items():
        filled = [cell for cell in cells if cell.lower() not in MISSING]
        part = _looks_like(re.sub(r"\(.*?\)|[\W_]", "", key), filled, folder) if filled else None
        if part in found:
            found[part].append(key)
    return {part: keys for part, keys in found.items() if keys}


def _looks_like(name: str, cells: Sequence[str], folder: Path) -> str | None:
    if _PATIENT.fullmatch(name):
        return "patient"
    stages = list(filter(None, map(parse_stage, cells)))
    if 2 * len(stages) > len(cells) and (_STAGE.search(name) or any(each.letter or each.system for each in stages)):
        return "stage"
    if _are_paths(cells, folder):
        return "mask" if _MASK.search(name) or all(re.search("mask|seg|label", cell) for cell in cells) else "image"
    # Any identifier will do, where it ties a few rows together.
    people = len(set(map(identity_key, cells)))
    is_code = all(re.fullmatch(r"[^\W\d]+[-_ ]?\d{2,}", cell) for cell in cells) and 3 * people > len(cells) > 5
    return "patient" if 1 < people < len(cells) and (_ANY_IDENTIFIER.fullmatch(name) or is_code) else None


def identity_key(text: str) -> tuple[str, ...]:
    """Give the same key to every spelling of one ID: `P1`, `p1` and `P-01`, or `007` and `7`."""
    words = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", text).casefold())
    return tuple(word.lstrip("0") or "0" for word in words) or (text,)


def cohort_path(folder: Path, text: str) -> Path | None:
    """The path in a table's cell, which may have been written on Windows; None for an empty cell."""
    if text.lower() in MISSING:
        return None
    return folder / user_path(text.strip('"').replace("\\", "/"))


def _are_paths(cells: Sequence[str], folder: Path) -> bool:
    """Whether most cells name an image file or something that exists. A plain number is no path."""
    paths = list(islice(filter(None, (cohort_path(folder, cell) for cell in cells)), 20))
    named = [path for path in paths if path.parent != folder or not path.name.isdecimal()]
    found = sum(bool(image_format(path)) or os.path.exists(path) for path in named)  # noqa: PTH110, any text will do
    return 2 * found > len(paths)
