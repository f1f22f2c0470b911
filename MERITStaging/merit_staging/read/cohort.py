"""Read a cohort from a table, a folder or a stack of slices, and note what was taken for what."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.data.cohort import Case, Cohort, ScanFiles
from merit_staging.read.columns import (
    PARTS,
    RATER,
    SCAN_PARTS,
    ColumnChoices,
    assign_parts,
    checked_choices,
    cohort_path,
    column_key,
    contradicting,
    identifies,
    identity_key,
    lookalikes,
    private_columns,
)
from merit_staging.read.formats import existing
from merit_staging.read.sheets import frame_rows
from merit_staging.read.stages import MISSING, named_system, parse_stages
from merit_staging.read.table import CohortTable, Row, read_table, table_of
from merit_staging.read.values import plainly_written, value_name

# These play a part and are kept among a case's other columns too, from where they reach results.csv.
_ALSO_KEPT = ("staging_system", "segment", "slice", "simulated")
_WITHOUT = {
    "patient": "one patient's scans could be both learnt from and scored",
    "stage": "its stages would go unused",
    "mask": "its masks would go unused",
}


class DataFrame(Protocol):
    """A pandas DataFrame, known by its methods so that pandas is never imported."""

    def itertuples(self) -> Any: ...


CohortSource = PathLike | Cohort | DataFrame


def read_cohort(source: CohortSource, columns: ColumnChoices | None = None) -> Cohort:
    """Read a cohort without decoding any scan. What is wrong with one row becomes that case's `problem`.

    Args:
        source: A CSV or Excel table, a folder, `imgs.npy`, or a DataFrame with paths from the working folder.
        columns: The header that plays a part, as in `{"patient": "MRN"}`; None where no column does.
    """
    choices = checked_choices(columns)
    if isinstance(source, Cohort):
        _refuse_choices(choices, "a cohort that is already read")
        return replace(source, lookalikes={part: v for part, v in source.lookalikes.items() if part not in choices})
    if hasattr(source, "itertuples"):
        return _from_table(table_of([frame_rows(source)], choices), choices, Path.cwd(), None)
    if not isinstance(source, str | os.PathLike):
        cause = f"A {type(source).__name__} is no cohort."
        raise MeritError("cohort_unreadable", cause, "Give the path of a table or a folder, or a pandas DataFrame.")
    given = existing(source, "cohort").absolute()
    inside = (given / name for name in ("cohort.csv", "cohort.xlsx", "imgs.npy"))
    path = next(filter(Path.is_file, inside), given)
    if path.is_dir():
        _refuse_choices(choices, "a folder")
        return _from_folder(path)
    if path.suffix.lower() == ".npy":
        from merit_staging.read.stack import read_stack_cohort

        _refuse_choices(choices, "a stack of slices")
        cohort = read_stack_cohort(path)
    else:
        cohort = _from_table(read_table(path, choices), choices, path.parent, path)
    if path != given:
        return replace(cohort, notes=(f"The cohort is the folder's {path.name}; nothing else is read.", *cohort.notes))
    return cohort


def read_labelled_cohort(
    source: CohortSource, columns: ColumnChoices | None = None, used: Collection[str] = (), stages: bool = True
) -> Cohort:
    """Read a cohort to learn from or to score on, where no column may be overlooked.

    Args:
        source: As for `read_cohort`.
        columns: As for `read_cohort`.
        used: Headers that the command has another use for, such as those of `--compare`.
        stages: False for a segmenter, which needs no stage and takes raters' masks by their own headers.

    Raises:
        MeritError: If a column looks like the patient, stage or mask, and was not taken for it.
    """
    cohort = read_cohort(source, columns)
    exempt = set(map(value_name, used))
    for part, headers in cohort.lookalikes.items():
        for header in headers:
            key = column_key(header)
            if value_name(key) not in exempt and (stages or (part != "stage" and not RATER.fullmatch(key))):
                cause = f"The column `{header}` looks like the {part} but was not taken for it, so {_WITHOUT[part]}."
                raise MeritError("column_unused", cause, _how_to_choose(part, header, cohort.headers.get(part, "none")))
    return cohort


def _how_to_choose(part: str, header: str, instead: str = "none") -> str:
    """`instead` is the header of the column that plays the part, if any does."""
    choice, other = (
        f"{part}={name}" if re.fullmatch(r"[\w.-]+", name) else f'"{part}={name}"' for name in (header, instead)
    )
    return f"Give --column {choice} if it is, or --column {other} if it is not."


def _refuse_choices(choices: ColumnChoices, what: str) -> None:
    if any(choices.values()):
        raise MeritError("cohort_columns", f"Columns cannot be chosen for {what}.", "Leave out --column.")


def _from_folder(folder: Path) -> Cohort:
    from merit_staging.read.folder import read_folder

    found = read_folder(folder)
    # ./ keeps a folder that is called Unknown or NA from being read as an empty cell.
    rows = {
        number: {part: f"./{cell}" if cell and part.startswith(SCAN_PARTS) else cell for part, cell in row.items()}
        for number, row in enumerate(found.rows, 1)
    }
    cohort = _cohort_of(rows, {}, {}, folder)
    return replace(
        cohort,
        cases=tuple(replace(case, table_row=None) for case in cohort.cases),
        source=folder,
        notes=tuple(found.notes()),
        skipped=tuple(path for paths in found.skipped.values() for path in paths),
    )


def _from_table(table: CohortTable, choices: ColumnChoices, folder: Path, source: Path | None) -> Cohort:
    parts = assign_parts(table.headers, table.cells, choices, folder)
    others = {key: table.cells(key) for key in table.headers if key not in parts.values()}
    filled = {part for part, key in parts.items() if any(cell.lower() not in MISSING for cell in table.cells(key))}
    settled = {*filled, *choices, *("image" for part in parts if part.startswith("image"))}
    alike = lookalikes(others, [part for part in ("image", *_WITHOUT) if part not in settled], folder)
    alike |= contradicting({part: table.cells(parts[part]) for part in filled - {*choices}}, others)
    named = {part: tuple(table.headers[key] for key in keys) for part, keys in alike.items()}
    if "image" in named:
        cause = f"The cohort table has no column `image`, and `{named['image'][0]}` looks like it."
        raise MeritError("cohort_columns", cause, _how_to_choose("image", named["image"][0]))

    kept = {key: key for key in table.headers if key in others}
    kept |= {part: key for part, key in parts.items() if part in _ALSO_KEPT or _is_rater(part, parts)}
    rows = {n: {part: row.get(key, "") for part, key in parts.items()} for n, row in table.rows.items()}
    cells = {name: plainly_written(table.cells(key)) for name, key in kept.items()}
    values = {n: {name: own[at] for name, own in cells.items()} for at, n in enumerate(table.rows)}
    cohort = _cohort_of(rows, values, table.problems, folder, named_system(parts.get("stage", "")))
    headers = {part: table.headers[key] for part, key in parts.items() if part in filled}
    private = private_columns(cells, folder)
    notes = [*_table_notes(table, parts, others, private), *_patient_notes(rows)]
    if identifies(headers.get("case", "")):
        notes.append(
            f"`{headers['case']}` names the cases, and so is in every output. Give codes before you share any."
        )
    elif identifies(headers.get("patient", "")):
        notes.append(
            f"Each patient is called after one of their cases, so that no output holds `{headers['patient']}`."
        )
        cohort = replace(cohort, cases=_patients_after_cases(cohort.cases))
    notes += [
        f"`{header}` looks like the {part}, and is not taken for it. "
        + _how_to_choose(part, header, headers.get(part, "none"))
        for part, each in named.items()
        for header in each
    ]
    return replace(
        cohort,
        source=source,
        choices=choices,
        headers=headers,
        notes=tuple(notes),
        lookalikes=named,
        private=frozenset(private),
    )


def _patients_after_cases(cases: Sequence[Case]) -> tuple[Case, ...]:
    names = {case.patient: case.name for case in sorted(cases, key=lambda case: case.name, reverse=True)}
    return tuple(replace(case, patient=names[case.patient]) for case in cases)


def _is_rater(part: str, parts: Collection[str]) -> bool:
    return bool(RATER.fullmatch(part)) and part.replace("mask", "image") not in {*parts} - {part}


def _cohort_of(
    rows: Mapping[int, Row],
    values: Mapping[int, Row],
    problems: Mapping[int, MeritError],
    folder: Path,
    header_system: str | None = None,
) -> Cohort:
    """`rows` hold their cells by part, and `values` the other columns. The stages' header may name their system."""
    if not rows:
        raise MeritError("cohort_empty", "The cohort has no cases.", "Give a table with rows, or a folder with scans.")
    declared = [name for row in rows.values() if (name := _given(row, "staging_system"))]
    declared = declared or list(filter(None, [header_system]))
    stages, system = parse_stages([row.get("stage", "") for row in rows.values()], declared)
    patients, centres = (_first_spellings(rows, part) for part in ("patient", "centre"))
    first_rows: dict[str, int] = {}
    cases = []
    for (number, row), stage in zip(rows.items(), stages, strict=True):
        name = row["case"] or f"row-{number}"
        image, other = cohort_path(folder, row.get("image", "")), values.get(number, {})
        scans = _further_scans(row, folder)
        problem = stage if isinstance(stage, MeritError) else None
        if number in problems:
            problem = problems[number]
        elif not row["case"] or not (image or scans or any(other.values())):
            lacking = "image" if row["case"] else "case name"
            problem = MeritError("case_incomplete", f"Row {number} has no {lacking}.", "Fill it in or remove the row.")
        elif first_rows.setdefault(name, number) != number:
            cause = f"Row {number} has the same case name as row {first_rows[name]}."
            problem = MeritError("case_duplicate", cause, "Give each row a name of its own.")
        cases.append(
            Case(
                name=name,
                image=image,
                patient=patients.get(number, name),
                mask=cohort_path(folder, row.get("mask", "")),
                stage=stage if isinstance(stage, int) else None,
                centre=centres.get(number),
                series=_choice(row, "series"),
                columns=other,
                problem=problem,
                segment=_choice(row, "segment"),
                slice=_choice(row, "slice"),
                simulated=(_choice(row, "simulated") or "no").lower() not in ("0", "false", "no", "n"),
                scans=scans,
                table_row=number,
            )
        )
    return Cohort(tuple(cases), folder, system, any(case.simulated for case in cases))


def _further_scans(row: Row, folder: Path) -> dict[str, ScanFiles]:
    scans = {}
    for name in (part.removeprefix("image_") for part in row if part.startswith("image_")):
        image, mask = (cohort_path(folder, row.get(f"{part}_{name}", "")) for part in SCAN_PARTS[:2])
        if image:
            scans[name] = ScanFiles(image, mask, *(_choice(row, f"{part}_{name}") for part in SCAN_PARTS[2:]))
    return scans


def _first_spellings(rows: Mapping[int, Row], part: str) -> dict[int, str]:
    """Give each row's patient or centre as the table first spells it."""
    first: dict[tuple[str, ...], str] = {}
    given = ((number, _choice(row, part)) for number, row in rows.items())
    return {number: first.setdefault(identity_key(text), text) for number, text in given if text}


def _given(row: Row, part: str) -> str | None:
    text = row.get(part, "")
    return None if text.lower() in MISSING else text


def _choice(row: Row, part: str) -> str | None:
    """pandas writes 3 as 3.0 in a column that has empty cells."""
    text = _given(row, part)
    return text and re.sub(r"^(\d+)\.0$", r"\1", text)


def _table_notes(
    table: CohortTable, parts: Mapping[str, str], others: Collection[str], private: Collection[str]
) -> Iterator[str]:
    in_order = sorted(parts, key=lambda part: PARTS.index(part) if part in PARTS else len(PARTS))
    yield "Columns: " + ", ".join(f"{part}={table.headers[parts[part]]}" for part in in_order) + "."
    if shared := [table.headers[key] for key in others if key not in private]:
        yield f"Other columns, kept as they are: {', '.join(shared)}."
    if private:
        listed = ", ".join(table.headers.get(key, key) for key in private)
        yield f"Left out of the results, as identifiers or paths: {listed}."
    if table.skipped:
        yield f"Skipped as no case: {_rows(table.skipped)}."
    if table.other_sheets:
        yield f"Skipped {table.other_sheets} other sheet(s) of the workbook."
    if table.problems:
        yield f"Refused as ragged or for a stray quotation mark: {_rows(list(table.problems))}."


def _patient_notes(rows: Mapping[int, Row]) -> Iterator[str]:
    patients = _first_spellings(rows, "patient")
    if not patients:
        yield "No column gives the patient, so each case counts as a patient of its own."
    elif without := [number for number in rows if number not in patients]:
        yield f"Without a patient, and so each a patient of its own: {_rows(without)}."
    if respelt := [number for number, name in patients.items() if name != _choice(rows[number], "patient")]:
        yield f"Taken for an earlier row's patient, spelt another way: {_rows(respelt)}."


def _rows(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 10} more" * (len(numbers) > 10)
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:10]))}{more}"
