"""A cohort from a table, a folder or a stack of slices."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.data.cohort import Case, Cohort, ScanFiles
from merit_staging.read.formats import existing, image_format
from merit_staging.read.stages import MISSING, parse_stages
from merit_staging.read.table import Row, read_table

_OWN_COLUMNS = ("case", "image", "mask", "stage", "patient", "centre", "series")
_SEQUENCES = ("hbp", "t1", "arterial", "portal", "delayed", "t2", "dwi")
_NO_SEQUENCE = re.compile(r"\d+|(file|full)?_?(path|name)s?|files?|dir|directory|folder|location|id")
_SCAN_PARTS = ("image", "mask", "series", "segment")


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
    return folder / user_path(text.strip('"').replace("\\", "/"))


def _cohort_of(rows: Mapping[int, Row], folder: Path) -> Cohort:
    if not rows:
        raise MeritError("cohort_empty", "The cohort has no cases.", "Give a table with rows, or a folder with scans.")
    declared = [name for row in rows.values() if (name := _given(row, "staging_system"))]
    stages, system = parse_stages([row.get("stage", "") for row in rows.values()], declared)
    first_rows: dict[str, int] = {}
    cases = []
    sequences = _sequences(rows, folder)
    own = {*_OWN_COLUMNS, *(f"{part}_{sequence}" for part in _SCAN_PARTS for sequence in sequences)}
    for (number, row), stage in zip(rows.items(), stages, strict=True):
        name = row["case"] or f"row-{number}"
        image = cohort_path(folder, row.get("image", ""))
        scans = {sequence: files for sequence in sequences if (files := _scan_files(row, sequence, folder))}
        values = {key: text for key, text in row.items() if key not in own}
        problem = stage if isinstance(stage, MeritError) else None
        if not row["case"] or not (image or scans or any(values.values())):
            lacking = "image" if row["case"] else "case name"
            problem = MeritError("case_incomplete", f"Row {number} has no {lacking}.", "Fill it in or remove the row.")
        elif first_rows.setdefault(name, number) != number:
            cause = f"Row {number} has the same case name as row {first_rows[name]}."
            problem = MeritError("case_duplicate", cause, "Give each row a name of its own.")
        cases.append(
            Case(
                name=name,
                image=image,
                patient=_given(row, "patient") or name,
                mask=cohort_path(folder, row.get("mask", "")),
                stage=stage if isinstance(stage, int) else None,
                centre=_given(row, "centre"),
                series=_choice(row, "series"),
                columns=values,
                scans=scans,
                table_row=number,
                problem=problem,
                segment=_choice(row, "segment"),
                slice=_choice(row, "slice"),
                simulated=(_choice(row, "simulated") or "no").lower() not in ("0", "false", "no", "n"),
            )
        )
    return Cohort(tuple(cases), folder, system, any(case.simulated for case in cases))


def _sequences(rows: Mapping[int, Row], folder: Path) -> list[str]:
    """Find the NAME of each column `image_NAME` that holds scans, as `image_quality` does not."""
    names = dict.fromkeys(key[6:] for row in rows.values() for key in row if key.startswith("image_"))

    def holds_scans(name: str) -> bool:
        paths = (cohort_path(folder, row.get(f"image_{name}", "")) for row in rows.values())
        return any(path and (image_format(path) or os.path.exists(path)) for path in paths)  # noqa: PTH110, any text

    return [name for name in names if name in _SEQUENCES or (not _NO_SEQUENCE.fullmatch(name) and holds_scans(name))]


def _scan_files(row: Row, sequence: str, folder: Path) -> ScanFiles | None:
    image, mask = (cohort_path(folder, row.get(f"{part}_{sequence}", "")) for part in ("image", "mask"))
    choices = (_choice(row, f"{part}_{sequence}") for part in ("series", "segment"))
    return ScanFiles(image, mask, *choices) if image else None


def _given(row: Row, column: str) -> str | None:
    text = row.get(column, "")
    return None if text.lower() in MISSING else text


def _choice(row: Row, column: str) -> str | None:
    """pandas writes 3 as 3.0 in a column that has empty cells."""
    text = _given(row, column)
    return text and re.sub(r"^(\d+)\.0$", r"\1", text)
