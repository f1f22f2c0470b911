"""Split CSV text, an Excel workbook or a DataFrame into rows of text cells."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from merit_staging.core.errors import MeritError
from merit_staging.read.limits import MAX_TABLE_BYTES

Sheet = Iterator[list[str]]
SEPARATORS = ",;\t|"
_MAX_CELLS = 2_000_000
_MAX_LINES_IN_A_ROW = 100


class StrayQuote(list[str]):
    """The cells of a line with a quotation mark that it does not close, split as if it had none."""


def check_table_bytes(size: int) -> None:
    if size > MAX_TABLE_BYTES:
        limit = f"{MAX_TABLE_BYTES // 2**20} MiB"
        raise MeritError("cohort_too_large", f"The cohort table is over {limit} unpacked, the limit.", "Split it.")


def csv_rows(text: str, separator: str) -> Sheet:
    """A quoted cell may span lines, but may not swallow lines that are rows, as two ditto marks would."""
    lines = [*(f"{line}\n" for line in text.split("\n")), "\n"]
    at = 0
    while at < len(lines):
        reader = csv.reader(lines[at : at + _MAX_LINES_IN_A_ROW], delimiter=separator, skipinitialspace=True)
        cells = next(reader)
        own = lines[at : at + reader.line_num]
        if len(own) > 1 and not _is_one_row(own, separator):
            cells, own = StrayQuote(own[0].replace('"', "").split(separator)), own[:1]
        at += len(own)
        yield cells


def _is_one_row(lines: list[str], separator: str) -> bool:
    try:
        (cells,) = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    except (csv.Error, ValueError):
        return False
    # A comma before a space is prose, unless the table itself is written so.
    between = re.escape(separator) + ("" if f'{separator} "' in lines[0] else "(?! )")
    whole = [len(re.findall(between, line)) >= len(cells) - 1 for line in lines]
    return sum(whole) < 2


def frame_rows(frame: Any) -> Sheet:
    """Give a pandas DataFrame's header and rows. An index counts if it has a name."""
    frame = frame.reset_index() if any(name and name not in frame.columns for name in frame.index.names) else frame
    yield list(map(str, frame.columns))
    for values, missing in zip(frame.itertuples(index=False), frame.isna().to_numpy(), strict=True):
        yield ["" if absent else _text(value) for value, absent in zip(values, missing, strict=True)]


def excel_sheets(path: Path) -> Iterator[Sheet]:
    """Give each sheet that is not hidden."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_table_bytes(sum(entry.file_size for entry in archive.infolist()))
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, data_only=True)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            yield _sheet_rows(sheet)


def _sheet_rows(sheet: Any) -> Sheet:
    """A cell that is merged down several rows, such as a patient's, holds for each of them."""
    tops = {
        (row, merged.min_col): sheet.cell(merged.min_row, merged.min_col)
        for merged in sheet.merged_cells.ranges
        for row in range(merged.min_row, merged.max_row + 1)
    }
    for cells in sheet.iter_rows():
        if cells[0].row * len(cells) > _MAX_CELLS:
            cause = f"The sheet spans over {_MAX_CELLS:,} cells, the limit."
            raise MeritError("cohort_too_large", cause, "Delete its unused rows and columns, or save it as CSV.")
        yield [_shown(tops.get((cell.row, cell.column), cell)) for cell in cells]


def _shown(cell: Any) -> str:
    """A cell as Excel shows it: 7 in the format 000 is the ID 007."""
    text = _text(cell.value)
    return text.zfill(len(cell.number_format)) if text.isdecimal() and set(cell.number_format) == {"0"} else text


def _text(value: Any) -> str:
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
