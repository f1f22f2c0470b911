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

from merit_staging.errors import MeritError
from merit_staging.read.limits import MAX_TABLE_BYTES, check_count

Row = dict[str, str]
_HEADER_WITHIN_ROWS = 50
_SPELLINGS = {"center": "centre", "caseid": "case", "patientid": "patient", "stagingsystem": "staging_system"}


def read_table(path: Path) -> dict[int, Row]:
    """The rows under the header that names `case` and `image`, by their numbers in a spreadsheet."""
    _check_bytes(path.stat().st_size)
    sheets = _excel_sheets(path) if zipfile.is_zipfile(path) else _csv_readings(path)
    try:
        tables = [table for sheet in sheets if (table := _below_header(sheet)) is not None]
    except (csv.Error, zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise MeritError(
            "cohort_unreadable",
            "The cohort table is damaged, has an unclosed quote, or is neither UTF-8 text nor an .xlsx workbook.",
            'Save it as "CSV UTF-8" or as .xlsx.',
        ) from error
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
            yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _excel_sheets(path: Path) -> Iterator[Iterable[list[str]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_bytes(sum(entry.file_size for entry in archive.infolist()))
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()
                yield ([_shown(cell) for cell in row] for row in sheet.iter_rows())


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
        if {"case", "image"} <= set(names):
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
        if any(cells):
            cells += [""] * (len(names) - len(cells))
            table[number] = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            check_count(len(table))
    return table
