"""The rows of a cohort table, as text, from CSV or Excel."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from merit_staging.core.errors import MeritError
from merit_staging.read.limits import MAX_TABLE_BYTES, check_count

Row = dict[str, str]
_HEADER_WITHIN_ROWS = 50
_MAX_CELLS = 2_000_000
_TOTALS = ("", "total", "totals", "sum", "mean", "average", "count")
_SAVE_AGAIN = 'Save it as "CSV UTF-8" or as .xlsx.'
_SPELLINGS = {"center": "centre", "caseid": "case", "patientid": "patient", "stagingsystem": "staging_system"}


def read_table(path: Path) -> dict[int, Row]:
    """The rows under the header that names `case`, by their numbers in a spreadsheet."""
    _check_bytes(path.stat().st_size)
    sheets = _excel_sheets(path) if zipfile.is_zipfile(path) else _csv_readings(path)
    try:
        tables = [table for sheet in sheets if (table := _below_header(sheet)) is not None]
    except UnicodeDecodeError as error:
        cause = "The cohort table is neither UTF-8 text nor an .xlsx workbook."
        raise MeritError("cohort_unreadable", cause, _SAVE_AGAIN) from error
    except (csv.Error, zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        cause = "The cohort table is damaged, or has a quotation mark that is not closed."
        raise MeritError("cohort_unreadable", cause, _SAVE_AGAIN) from error
    if not tables:
        raise MeritError(
            "cohort_columns", "The cohort table has no header row with the columns `case` and `image`.", "Add them."
        )
    if len(tables) > 1:
        raise MeritError("cohort_ambiguous", "Several sheets of the workbook hold a cohort.", "Keep one in each file.")
    return tables[0]


def _check_bytes(size: int) -> None:
    if size > MAX_TABLE_BYTES:
        limit = f"{MAX_TABLE_BYTES // 2**20} MiB"
        raise MeritError("cohort_too_large", f"The cohort table is over {limit} unpacked, the limit.", "Split it.")


def _csv_readings(path: Path) -> Iterator[Iterable[list[str]]]:
    """The text split by the separator that its header row uses."""
    text = path.read_text(encoding="utf-8-sig")
    for separator in ",;\t|":
        if _find_header(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)):
            yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)


def _excel_sheets(path: Path) -> Iterator[Iterable[list[str]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_bytes(sum(entry.file_size for entry in archive.infolist()))
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, data_only=True)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            yield _sheet_rows(sheet)


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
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
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value)


def _clean(text: str) -> str:
    return text.replace("\u200b", "").replace("\ufeff", "").strip()


def _find_header(rows: Iterator[list[str]]) -> tuple[int, list[str]] | None:
    for number, cells in enumerate(islice(rows, _HEADER_WITHIN_ROWS), 1):
        names = [unicodedata.normalize("NFKC", _clean(cell)).lower() for cell in cells]
        names = [_SPELLINGS.get(re.sub(r"[\s_-]", "", name), name) for name in names]
        if "case" in names and len(set(names) - {""}) > 1:
            return number, names
    return None


def _below_header(sheet: Iterable[list[str]]) -> dict[int, Row] | None:
    rows = iter(sheet)
    if not (header := _find_header(rows)):
        return None
    header_number, names = header
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise MeritError("cohort_columns", f"The cohort table has two columns named `{twice[0]}`.", "Rename one.")
    table = {}
    for number, raw in enumerate(rows, header_number + 1):
        cells = [_clean(cell) for cell in raw]
        cells += [""] * (len(names) - len(cells))
        row = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        if _is_case(row["case"].lower(), row.get("image", "").lower()):
            table[number] = row
            check_count(len(table))
    return table


def _is_case(name: str, image: str) -> bool:
    """Not a blank row, a total, a repeat of the header, or Markdown's fence or rule."""
    if image in ("image", "") and name in ("case", "case id", "case_id", "caseid"):
        return False
    return bool(image or name.rstrip(":") not in _TOTALS) and not re.fullmatch("[-`~:]*", name + image)
