"""Read the cohort's other columns, and the serum scores that follow from them, as numbers or as categories."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.measurements.serum import SCORE_INPUTS, serum_scores
from merit_staging.read.columns import column_key
from merit_staging.read.values import Value, category, is_number, parse_value, plain_text, value_name

_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = re.compile(
    rf"\d+[-/.]\d+[-/.]\d+|(19|20)\d\d[-/年]\d|\d[-/](19|20)\d\d|\d:\d\d|\b{_MONTH}\W*\d\d|\d\W*{_MONTH}\b"
)


def headers(cases: Sequence[Case]) -> list[str]:
    return list(dict.fromkeys(column for case in cases for column in case.columns))


def find_name(name: str, among: Iterable[str]) -> str | None:
    """Find a name however it is spelt: "FIB-4" is `fib4`. An exact match comes first."""
    alike = [each for each in among if value_name(each).replace("_", "") == value_name(name).replace("_", "")]
    return column_key(name) if column_key(name) in alike else next(iter(alike), None)


def computed_scores(cases: Sequence[Case]) -> dict[str, np.ndarray]:
    """Compute FIB-4 and APRI for each case (NaN: none), where any case has their inputs and no column holds them."""
    scores = [serum_scores(case.columns)[0] for case in cases]
    return {
        key: np.array([taken.value if (taken := own.get(key)) else np.nan for own in scores])
        for key in SCORE_INPUTS
        if any(own.get(key) for own in scores) and not find_name(key, headers(cases))
    }


def numbers(cases: Sequence[Case], column: str, order_only: bool = False) -> np.ndarray:
    """Read a column of numbers, with NaN for a gap. A bound such as ">75" lies just beyond its number.

    What the comma of "1,250" marks does not matter to the `order_only` of a column in which every number has one.
    """
    cells = [plain_text(case.columns.get(column)) for case in cases]
    decimal_comma = order_only and all("," in cell for cell in cells if cell)
    values = np.full(len(cases), np.nan)
    for n, cell in enumerate(cells):
        try:
            value = parse_value(column, cell, decimal_comma) or Value(np.nan)
        except MeritError as error:
            raise MeritError(error.code, f"Case {cases[n].name}: {error.cause}", error.remedy) from error
        values[n] = np.nextafter(value.number, value.bound * np.inf) if value.bound else value.number
    return values


def is_numeric(cases: Sequence[Case], column: str) -> bool:
    """Tell whether most of a column's cells, other than the gaps, are numbers."""
    cells = [cell for case in cases if (cell := plain_text(case.columns.get(column)))]
    return 2 * sum(map(is_number, cells)) > len(cells)


def categories(cases: Sequence[Case], column: str) -> list[str | None]:
    """Read a column of words, each in its commonest spelling, with None for a gap."""
    cells = [" ".join(case.columns.get(column, "").split()) for case in cases]
    spelling = {cell.casefold(): cell for cell, _ in reversed(Counter(cells).most_common())}
    return [spelling[cell.casefold()] if category(cell) else None for cell in cells]


def holds_dates(cells: Iterable[str | None]) -> bool:
    return any(cell and _DATE.search(cell.casefold()) for cell in set(cells))
