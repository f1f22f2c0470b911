"""CSV files that spreadsheets open as text and numbers, never as formulas."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from merit_staging.core.files import PathLike, atomic

_STATUSES = ("review", "refused", "ok")
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
# Flags that doubt a mask. Some need no review, such as those of the spleen, or of a scan that a model did without.
_MASK_DOUBTED = re.compile(
    r"\b(mask_(?!resampled)\w+|\w+_(uncertain|implausible)|liver_(size|partial)|no_measurements)\b"
)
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


def is_mask_doubted(row: Mapping[str, Any]) -> bool:
    has_mask = row["status"] != "refused" and row.get("mask_source") != "foreground"
    return has_mask and bool(_MASK_DOUBTED.search(row.get("flags") or ""))


def worklist_order(row: Mapping[str, Any]) -> tuple[int, bool, float]:
    """Sort the rows of results.csv: cases to review, then the refused, then the rest.

    In each, doubted masks come first, by the relative spread of the liver's volume. The others follow by the chance
    of another answer or, without a model, by that spread too.
    """
    endpoints = [row.get(f"p_{name.removeprefix('ruling_')}") for name in row if name.startswith("ruling_")]
    if is_mask_doubted(row):
        return _STATUSES.index(row["status"]), False, -(_spread(row) or math.inf)
    if row["stage"]:
        uncertainty = 1 - float(row[f"p_{column_name(row['stage'])}"])
    elif chances := [min(float(cell), 1 - float(cell)) for cell in endpoints if cell]:
        uncertainty = max(chances)
    else:
        uncertainty = _spread(row)
    return _STATUSES.index(row["status"]), True, -uncertainty


def _spread(row: Mapping[str, Any]) -> float:
    return float(row.get("liver_volume_ml_sd") or 0) / float(row.get("liver_volume_ml") or 1)


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def _as_written(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
