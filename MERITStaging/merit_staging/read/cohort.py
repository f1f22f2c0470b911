"""A cohort from a table, a folder or a stack of slices."""

import re
from collections.abc import Mapping
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.data.cohort import Case, Cohort
from merit_staging.read.formats import existing
from merit_staging.read.stages import MISSING, parse_stages
from merit_staging.read.table import Row, read_table

_OWN_COLUMNS = ("case", "image", "mask", "stage", "patient", "centre", "series")


def read_cohort(source: PathLike | Cohort) -> Cohort:
    """Opens no scan. What is wrong with one row becomes that case's `problem`."""
    if isinstance(source, Cohort):
        return source
    path = existing(source, "cohort").absolute()
    if path.is_dir():
        path = next(
            (path / name for name in ("cohort.csv", "cohort.xlsx", "imgs.npy") if (path / name).is_file()), path
        )
    if path.is_dir():
        from merit_staging.read.folder import folder_rows

        return _cohort_of(dict(enumerate(folder_rows(path), 1)), path)
    if path.suffix.lower() == ".npy":
        from merit_staging.read.stack import read_stack_cohort

        return read_stack_cohort(path)
    return _cohort_of(read_table(path), path.parent)


def cohort_path(folder: Path, text: str) -> Path | None:
    """The path in a table's cell, which may have been written on Windows; None for an empty cell."""
    if text.lower() in MISSING:
        return None
    return folder / text.strip('"').replace("\\", "/")


def _cohort_of(rows: Mapping[int, Row], folder: Path) -> Cohort:
    if not rows:
        raise MeritError("cohort_empty", "The cohort has no cases.", "Give a table with rows, or a folder with scans.")
    declared = [name for row in rows.values() if (name := _given(row, "staging_system"))]
    stages, system = parse_stages([row.get("stage", "") for row in rows.values()], declared)
    first_rows: dict[str, int] = {}
    cases = []
    for (number, row), stage in zip(rows.items(), stages, strict=True):
        name = row["case"] or f"row-{number}"
        image = cohort_path(folder, row["image"])
        problem = stage if isinstance(stage, MeritError) else None
        if not row["case"] or image is None:
            lacking = "image" if row["case"] else "case name"
            problem = MeritError("case_incomplete", f"Row {number} has no {lacking}.", "Fill it in or remove the row.")
        elif first_rows.setdefault(name, number) != number:
            cause = f"Row {number} has the same case name as row {first_rows[name]}."
            problem = MeritError("case_duplicate", cause, "Give each row a name of its own.")
        cases.append(
            Case(
                name=name,
                image=image or folder,
                patient=_given(row, "patient") or name,
                mask=cohort_path(folder, row.get("mask", "")),
                stage=stage if isinstance(stage, int) else None,
                centre=_given(row, "centre"),
                series=_choice(row, "series"),
                columns={key: text for key, text in row.items() if key not in _OWN_COLUMNS},
                problem=problem,
                segment=_choice(row, "segment"),
                slice=_choice(row, "slice"),
                simulated=(_choice(row, "simulated") or "no").lower() not in ("0", "false", "no", "n"),
            )
        )
    return Cohort(tuple(cases), folder, system, any(case.simulated for case in cases))


def _given(row: Row, column: str) -> str | None:
    text = row.get(column, "")
    return None if text.lower() in MISSING else text


def _choice(row: Row, column: str) -> str | None:
    """pandas writes 3 as 3.0 in a column that has empty cells."""
    text = _given(row, column)
    return text and re.sub(r"^(\d+)\.0$", r"\1", text)
