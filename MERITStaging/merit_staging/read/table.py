"""Find a cohort table's header, and sort the rows below it into cases, refused rows and rows that are no case."""

import csv
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.read.columns import PARTS, ColumnChoices, column_key, part_of
from merit_staging.read.limits import check_count
from merit_staging.read.sheets import SEPARATORS, Sheet, StrayQuote, check_table_bytes, csv_rows, excel_sheets
from merit_staging.read.stages import parse_stage

Row = dict[str, str]
_HEADER_WITHIN_ROWS = 50
_TOTALS = ("", "total", "totals", "sum", "mean", "average", "count")
_NEVER_LEFT_OFF = ("patient", "stage", "mask")
_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")
_SAVE_AGAIN = 'Save it as "CSV UTF-8" or as .xlsx.'
_DITTO = re.compile(r"""["“”„〃″,;|\s]*["“”„〃″,;|]|''|ditto|idem|same|(same )?as above""", re.IGNORECASE)


@dataclass
class CohortTable:
    """`headers` has each column's header as it is written, by its lower-case key. Rows go by a spreadsheet's numbers.

    A row in `problems` keeps no cell but its case name. `skipped` rows are not blank, and yet no case.
    """

    headers: dict[str, str]
    rows: dict[int, Row] = field(default_factory=dict)
    problems: dict[int, MeritError] = field(default_factory=dict)
    skipped: list[int] = field(default_factory=list)
    other_sheets: int = 0

    def cells(self, key: str) -> list[str]:
        return [row.get(key, "") for row in self.rows.values()]


@dataclass(frozen=True)
class _Header:
    """`parts` holds the part that each cell names, if any. `below` goes on from the next row."""

    number: int
    cells: list[str]
    parts: list[str | None]
    rows_above: list[int]
    below: Iterator[list[str]]

    @property
    def has_image(self) -> bool:
        return any(map(_is_image, self.parts))


def read_table(path: Path, choices: ColumnChoices) -> CohortTable:
    """Read a CSV file or a workbook."""
    check_table_bytes(path.stat().st_size)
    try:
        if zipfile.is_zipfile(path):
            return table_of(excel_sheets(path), choices)
        text = path.read_text(encoding="utf-8-sig")
        headers = filter(None, (_find_header(csv_rows(text, separator), choices) for separator in SEPARATORS))
        header = max(headers, key=lambda each: (each.has_image, len(each.cells)), default=None)
        return _below(header or _no_header(choices), is_text=True)
    except UnicodeDecodeError as error:
        cause = "The cohort table is neither UTF-8 text nor an .xlsx workbook."
        raise MeritError("cohort_unreadable", cause, _SAVE_AGAIN) from error
    except (csv.Error, zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise MeritError("cohort_unreadable", "The cohort table is damaged.", _SAVE_AGAIN) from error


def table_of(sheets: Iterable[Sheet], choices: ColumnChoices) -> CohortTable:
    """Read the one sheet that holds a cohort. One with scans goes before one of values alone."""
    found = [_find_header(sheet, choices) for sheet in sheets]
    headers = [header for header in found if header and header.has_image] or list(filter(None, found))
    if len(headers) > 1:
        raise MeritError("cohort_ambiguous", "Several sheets of the workbook hold a cohort.", "Keep one in each file.")
    table = _below(headers[0] if headers else _no_header(choices), is_text=False)
    table.other_sheets = len(found) - 1
    return table


def _no_header(choices: ColumnChoices) -> _Header:
    """The cells are not quoted: in a table without a header they would be a patient's."""
    cause = f"The cohort table has no header row with a column `{choices.get('case') or 'case'}` and another."
    raise MeritError("cohort_columns", cause, "Add it, or say which column names the cases: --column case=HEADER.")


def _is_image(part: str | None) -> bool:
    return bool(part and part.startswith("image"))


def _clean(text: str) -> str:
    return text.translate(_INVISIBLE).strip()


def _find_header(sheet: Sheet, choices: ColumnChoices) -> _Header | None:
    """Take the first row that names the cases and their scans or, failing that, the cases and anything else."""
    top = list(islice(sheet, _HEADER_WITHIN_ROWS))
    headers = []
    for number, raw in enumerate(top, 1):
        cells = list(map(_clean, raw))
        parts = [part_of(cell, choices) for cell in cells]
        if "case" in parts and sum(map(bool, cells)) > 1:
            above = [n for n, row in enumerate(top[: number - 1], 1) if _has_content(row)]
            headers.append(_Header(number, cells, parts, above, chain(top[number:], sheet)))
    return max(headers, key=lambda header: header.has_image, default=None)


def _has_content(cells: Sequence[str]) -> bool:
    """Not a blank row, nor Markdown's fence or rule."""
    return not re.fullmatch(r"[-`~:]*|```\w+", "".join(map(_clean, cells)))


def _below(header: _Header, is_text: bool) -> CohortTable:
    """`is_text` where rows are split by separators, and so can be ragged."""
    keys = [column_key(cell) for cell in header.cells]
    if twice := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise MeritError("cohort_columns", f"The cohort table has two columns named `{twice[0]}`.", "Rename one.")
    table = CohortTable(
        {key: cell for key, cell in zip(keys, header.cells, strict=True) if key}, skipped=header.rows_above
    )
    at, rows = header.parts.index("case"), {}
    for number, raw in enumerate(header.below, header.number + 1):
        cells = type(raw)(map(_clean, raw))
        if _is_case(cells, header):
            rows[number] = cells
            check_count(len(rows))
        elif _has_content(cells):
            table.skipped.append(number)
    ragged = _ragged(rows, header) if is_text else {}
    for number, cells in rows.items():
        if problem := _stray_mark(number, cells, header) or ragged.get(number):
            table.problems[number] = problem
            # Past the first column the cells may have moved, and a path would become the case's name.
            table.rows[number] = {keys[at]: cells[at]} if not any(keys[:at]) and at < len(cells) else {}
        else:
            table.rows[number] = {key: cell for key, cell in zip_longest(keys, cells, fillvalue="") if key}
    return table


def _is_case(cells: list[str], header: _Header) -> bool:
    """Not a blank row, a total, a row of units or a repeat of the header."""
    given = list(zip(header.parts, cells, strict=False))
    name = next((cell for part, cell in given if part == "case"), "")
    if not _has_content(cells) or [part for part, cell in given if part and part_of(cell, {}) == part][1:]:
        return False
    if list(map(column_key, cells)) == list(map(column_key, header.cells)):
        return False
    return any(cell for part, cell in given if _is_image(part)) or name.lower().rstrip(":") not in _TOTALS


def _stray_mark(number: int, cells: list[str], header: _Header) -> MeritError | None:
    played = (cell for part, cell in zip(header.parts, cells, strict=False) if part in PARTS)
    if not isinstance(cells, StrayQuote) and not any(map(_DITTO.fullmatch, played)):
        return None
    cause = f"Row {number} has a ditto mark, or a quotation mark that is not closed."
    return MeritError("row_quote", cause, "Write the value out, or remove the mark.")


def _ragged(rows: dict[int, list[str]], header: _Header) -> dict[int, MeritError]:
    """Refuse rows whose cells may lie under the wrong headers."""
    width = len(header.cells)
    widest = max(width, min(map(len, rows.values()), default=0))  # some programs end every row with a separator
    kinds: dict[int, set[str]] = defaultdict(set)
    if any(len(cells) < width for cells in rows.values()):
        for cells in rows.values():
            for column, cell in enumerate(cells if len(cells) == width else ()):
                kinds[column].add(_kind(cell))
    problems = {}
    for number, cells in rows.items():
        lacking = [column for column in range(len(cells), width) if header.cells[column]]
        if len(cells) > widest or any(cells[width:]):
            remedy = "Write decimals with a point, and put a cell that holds the separator in quotation marks."
        elif any(header.parts[n] in _NEVER_LEFT_OFF or _kind(cells[-1]) in kinds[n] for n in lacking):
            remedy = "Give it a cell for every column, also where that is empty."
        else:
            continue
        cause = f"Row {number} has {len(cells)} cells, and the header {width}."
        problems[number] = MeritError("row_ragged", cause, remedy)
    return problems


def _kind(cell: str) -> str:
    """Tell numbers, stages, codes and words apart: a last cell that is like a later column's may belong there."""
    if re.fullmatch(r"[-+<>]?[\d.,]+", cell):
        return "number"
    return "stage" if parse_stage(cell) else "code" if re.search(r"\d", cell) else "word" if cell else ""
