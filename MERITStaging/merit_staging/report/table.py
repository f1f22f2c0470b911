"""CSV files that spreadsheets open as text and numbers, never as formulas."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from merit_staging.core.files import PathLike, atomic

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def write_csv(path: PathLike, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """`columns` come first, then the others as they appear. None is an empty cell."""
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    with atomic(Path(path)) as partial, partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, names))
        writer.writerows([_as_text(row.get(name)) for name in names] for row in rows)


def read_csv(path: PathLike) -> list[dict[str, str]]:
    """The rows that `write_csv` was given, as text."""
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        names, *rows = ([_as_written(cell) for cell in row] for row in csv.reader(file))
    return [dict(zip(names, row, strict=False)) for row in rows]


def column_name(name: str) -> str:
    """Write a class or an endpoint as one word: ">=Ishak 3" becomes "ge_Ishak_3"."""
    return name.replace(">=", "ge_").replace(" ", "_")


def worklist_order(row: Mapping[str, Any]) -> tuple[int, float]:
    """Sort the rows of results.csv: cases to review, then the refused, and within each the least certain first.

    That is by the chance of another answer or, without a model, by the relative spread of the liver's volume.
    """
    endpoints = [row.get(f"p_{name.removeprefix('ruling_')}") for name in row if name.startswith("ruling_")]
    if row["stage"]:
        uncertainty = 1 - float(row[f"p_{column_name(row['stage'])}"])
    elif chances := [min(float(cell), 1 - float(cell)) for cell in endpoints if cell]:
        uncertainty = max(chances)
    else:
        uncertainty = float(row.get("liver_volume_ml_sd") or 0) / float(row.get("liver_volume_ml") or 1)
    return ("review", "refused", "ok").index(row["status"]), -uncertainty


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def _as_written(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
