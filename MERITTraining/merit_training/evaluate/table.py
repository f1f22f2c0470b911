"""A table of counts, values and estimates: as text for a page, and as numbers for a CSV file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from merit_staging.export.table import write_csv
from merit_training.evaluate.bootstrap import Estimate

NOT_DEFINED = "not defined"
Row = dict[str, Any]  # by column heading: text, a count, a float or an Estimate


@dataclass(frozen=True)
class Table:
    """`name` is the CSV file's. The first `keys` columns say what a row is about; `sideways` turns it on the page."""

    name: str
    title: str
    rows: Sequence[Row]
    note: str = ""
    keys: int = 1
    sideways: bool = False

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def save(self, folder: Path, simulated: bool) -> None:
        write_rows(folder / f"{self.name}.csv", [_numbers(row) for row in self.rows], simulated)


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], simulated: bool) -> None:
    """Each row says that it is simulated, so that none can be copied out without the word."""
    write_csv(path, [{**row, "data": "simulated"} for row in rows] if simulated else rows)


def show(cell: Any, column: str = "") -> tuple[str, str]:
    """A cell's text, and its interval's (empty where there is none)."""
    if isinstance(cell, Estimate):
        interval = f"{show(cell.low)[0]} to {show(cell.high)[0]}" if np.isfinite(cell.low) else ""
        return show(cell.value)[0], interval
    if not isinstance(cell, float):
        return "" if cell is None else str(cell).replace(">=", "≥"), ""
    if np.isnan(cell):
        return NOT_DEFINED, ""
    return "<0.001" if column == "p" and cell < 0.001 else f"{cell:z.3f}".replace("-", "−"), ""


def _numbers(row: Row) -> Row:
    """Headings become names for programs, and an estimate becomes three columns."""
    flat: Row = {}
    for heading, cell in row.items():
        name = re.sub(r"\W+", "_", heading.lower().replace(">=", "ge_")).strip("_")
        is_estimate = isinstance(cell, Estimate)
        flat |= {name: cell.value, f"{name}_low": cell.low, f"{name}_high": cell.high} if is_estimate else {name: cell}
    return {name: NOT_DEFINED if isinstance(x, float) and np.isnan(x) else x for name, x in flat.items()}
