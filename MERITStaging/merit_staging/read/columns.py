"""Which column of a cohort table plays which part, and which only look as if they should."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.files import user_path
from merit_staging.read.formats import image_format
from merit_staging.read.stages import MISSING, named_system, parse_stage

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
_RECORD_NUMBER = (
    rf".*mrn(?!a).*|(hospital|hosp|nhs|chi|chart|medicalrecord|ur|socialsecurity|insurance|national){_NUMBER}"
    r"|ipp|nhc|urn|uhid|empi|ssn|bsn|personnummer|(住院|病案|病历|门诊|身份证)(id|号|编号)?"
)
_KIND_OF_ID = "(anon|anonymi[sz]ed|deid|pseudo|study|trial|research|unique|orig|original|hospital|local|dicom)"
_PATIENT = re.compile(
    rf"{_KIND_OF_ID}?{_PERSON}{_KIND_OF_ID}?({_NUMBER}|label|index|idx|initials)?(anon|hash|hashed)?"
    rf"|{_NUMBER}(de|du|del|of)?{_PERSON}|{_RECORD_NUMBER}|pid|u?subjid|pseudonym|(患者|病人)(id|号|编号|姓名)?|姓名"
)
_IDENTIFIES = re.compile(
    rf"{_RECORD_NUMBER}|{_PERSON}?((first|last|sur|family|given|full|fore|vor|nach)?name|initials|nom|prenom|nombre"
    rf"|dob|dateofbirth|birth(date|day)|geburtsdatum|address|postcode|zip(code)?|(tele)?phone{_NUMBER}?|email)"
    rf"|accession{_NUMBER}?|fallnummer|(患者|病人)?姓名|出生日期"
)
_NOT_OF_A_PERSON = re.compile(
    r"scanner|site|cent(re|er)|hospital|vendor|device|model|station|coil|protocol|sequence|series|reader|rater|icd|diag"
    r"|visit|fold|batch|group"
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


def identifies(header: str) -> bool:
    """Whether a header says that its cells tell who the patient is, as `MRN`, `Name` or `Date of birth` do."""
    return bool(_IDENTIFIES.fullmatch(_squashed(header)))


def private_columns(others: Mapping[str, Sequence[str]], folder: Path) -> list[str]:
    """Find the columns that no output may repeat: identifiers, and paths, which often hold a name."""
    return [key for key, cells in others.items() if identifies(key) or _are_paths(cells, folder)]


def contradicting(played: Mapping[str, Sequence[str]], others: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Find other columns that cast doubt on those that play the patient and the stage, whose cells are `played`.

    One ties rows together that the patient's column keeps apart. Or it is of fibrosis, and the stages are written as a
    tumour's are.
    """
    found: dict[str, list[str]] = {"patient": [], "stage": []}
    stages = _filled(played.get("stage", ()))
    is_roman = stages and all(re.fullmatch(r"(stage\W*)?[iv]+[abc]?", cell.lower()) for cell in stages)
    for key, cells in others.items():
        if "patient" in played and _PATIENT.fullmatch(_squashed(key)):
            both = zip(cells, played["patient"], strict=True)
            pairs = {tuple(map(identity_key, pair)) for pair in both if len(_filled(pair)) == 2}
            found["patient"] += [key] * (1 < len({other for other, _ in pairs}) < len(pairs))
        if is_roman and ("fibros" in key or named_system(key)) and any(map(parse_stage, cells)):
            found["stage"].append(key)
    return {part: keys for part, keys in found.items() if keys}


def lookalikes(others: Mapping[str, Sequence[str]], open_parts: Sequence[str], folder: Path) -> dict[str, list[str]]:
    """Find, for each of the parts that no column plays, the other columns that look like it.

    `others` holds the cells of the columns that play no part, by their keys.
    """
    found: dict[str, list[str]] = {part: [] for part in open_parts}
    for key, cells in others.items():
        filled = _filled(cells)
        part = _looks_like(_squashed(key), filled, folder) if filled else None
        if part in found:
            found[part].append(key)
    return {part: keys for part, keys in found.items() if keys}


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in MISSING]


def _squashed(header: str) -> str:
    return re.sub(r"\(.*?\)|[\W_]", "", column_key(header))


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
    is_code = all(re.fullmatch(r"[^\W\d]+[-_ ]?\d{2,}", cell) for cell in cells) or (
        name.endswith("id") and all(re.fullmatch(r"[\w-]*\d\d[\w-]*", cell) for cell in cells)
    )
    is_code = is_code and 3 * people > len(cells) > 5 and not _NOT_OF_A_PERSON.search(name)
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
    """Whether most cells name an image file or something that exists.

    A plain number is no path, nor is a mark such as `/`, nor a word that rows share and a folder is called too.
    """
    texts = Counter(islice((cell for cell in _filled(cells) if any(map(str.isalnum, cell))), 20))
    paths = {text: path for text in texts if (path := cohort_path(folder, text))}
    named = [path for text, path in paths.items() if not (text.isdecimal() or (text.isalpha() and texts[text] > 1))]
    found = sum(bool(image_format(path)) or os.path.exists(path) for path in named)  # noqa: PTH110, any text will do
    return 2 * found > len(paths)
