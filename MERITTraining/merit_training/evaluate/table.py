"""A table of counts, values and estimates: as text for a page, and as numbers for a CSV file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from merit_staging.report.table import write_csv
from merit_training.evaluate.bootstrap import Estimate

NOT_DEFINED = "not defined"
Row = dict[str, Any]  # by column heading: text, a count, a float, an Estimate or a Detailed


class Detailed(NamedTuple):
    """Text with a detail, which stands under it on the page and in brackets in a CSV file."""

    text: str
    detail: str

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})"


@dataclass(frozen=True)
class Table:
    """`name` is the CSV file's. The first `keys` columns say what a row is about; `sideways` turns it on the page."""

    name: str
    title: str
    rows: Sequence[Row]
    note: str = ""
    keys: int = 1
    sideways: bool = False
    decimals: int = 3

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    @property
    def numbers(self) -> list[Row]:
        return [_numbers(row) for row in self.rows]


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], simulated: bool) -> None:
    """Each row says that it is simulated, so that none can be copied out without the word."""
    write_csv(path, [{**row, "data": "simulated"} for row in rows] if simulated else rows)


def show(cell: Any, column: str = "", decimals: int = 3) -> tuple[str, str]:
    """A cell's text, and its interval's (empty where there is none)."""
    if isinstance(cell, Detailed):
        return cell
    if isinstance(cell, Estimate):
        value, low, high = (show(number, decimals=decimals)[0] for number in (cell.value, cell.low, cell.high))
        return value, f"{low} to {high}" if np.isfinite(cell.low) else ""
    if not isinstance(cell, float):
        return "" if cell is None else str(cell).replace(">=", "≥"), ""
    if np.isnan(cell):
        return NOT_DEFINED, ""
    return "<0.001" if column == "p" and cell < 0.001 else f"{cell:z.{decimals}f}".replace("-", "−"), ""


def _numbers(row: Row) -> Row:
    """Headings become names for programs, and an estimate becomes three columns."""
    flat: Row = {}
    for heading, cell in row.items():
        name = re.sub(r"\W+", "_", heading.lower().replace(">=", "ge_")).strip("_")
        is_estimate = isinstance(cell, Estimate)
        flat |= {name: cell.value, f"{name}_low": cell.low, f"{name}_high": cell.high} if is_estimate else {name: cell}
    return {name: NOT_DEFINED if isinstance(x, float) and np.isnan(x) else x for name, x in flat.items()}
