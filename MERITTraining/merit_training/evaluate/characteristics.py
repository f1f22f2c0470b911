"""The table of the patients' characteristics by stage, with nothing in it that points to one patient."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.data.measurements import describe
from merit_staging.read.columns import PARTS, RATER
from merit_training.evaluate import columns
from merit_training.evaluate.groups import OTHER, codes
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.table import Detailed, Row, Table

FEWEST_PATIENTS = 5  # behind any cell
HIDDEN = "hidden"
Lines = dict[str, list[Detailed | str]]  # by a row's label: its cell for all patients, and for each class
_MOST_CATEGORIES, _LONGEST_WORDS = 10, 4
_PRIVATE_HEADER = re.compile(
    r"\b(\w*(name|date|datum)|(patient|pat|pt|subject|study|record|exam|scan|series)?u?id|identifier|mrn|ssn|dob|born"
    r"|birth\w*|accession\w*|initials|zip\w*|post(al|code)|address|street|city|town|\w*phone|e?mail|comments?|notes?"
    r"|remarks?|report|description|text|physician|doctor|surgeon|\w+ologist|operator|path|file|folder)s?\b"
    r"(?! (stage|score|grade))|\b(no|nr|number|key)$|姓名|日期|号$"
)
_PATH_OR_ADDRESS = re.compile(r"[\\@]|/.*/|\.(nii|nrrd|dcm|mha)|\d{4}")


def characteristics(cases: Sequence[Case], scored: Predictions) -> Table:
    """Describe each scored patient once, by the first of their cases."""
    firsts = np.sort(np.unique(scored.patient, return_index=True)[1])
    patients, names = [cases[row] for row in scored.row[firsts]], ["All", *scored.system.classes]
    member = np.column_stack([np.ones(len(firsts), bool), np.eye(len(names) - 1, dtype=bool)[scored.truth[firsts]]])
    found: dict[str, np.ndarray | list[str | None] | None] = {
        column: _read(patients, column)
        for column in columns.headers(patients)
        if column not in PARTS and not RATER.fullmatch(column) and len({*columns.categories(patients, column)}) > 1
    }
    found |= {describe(key)[0]: values for key, values in columns.computed_scores(patients).items()}
    rows = [{"Characteristic": "Patients", "Value": "n"} | dict(zip(names, map(_count, member.sum(0)), strict=True))]
    for column, cells in found.items():
        if cells is None:
            continue
        if isinstance(cells, np.ndarray):
            lines, missing = _quantity(cells, member), int(np.isnan(cells).sum())
        else:
            lines, missing = _categories(cells, member), cells.count(None)
        for n, (value, texts) in enumerate(lines.items()):
            row: Row = {"Characteristic": column, "Value": value, **dict(zip(names, texts, strict=True))}
            rows.append(row | {"Missing": "" if n else _count(missing)})
    note = (
        "The scored patients, each by their first case: median and quartiles, or number and share of those with a "
        f"value. A cell of fewer than {FEWEST_PATIENTS} patients is hidden, with those that would give it away."
    )
    if left_out := [column for column, cells in found.items() if cells is None]:
        note += f" Left out, as they may hold identifiers, dates or free text: {', '.join(left_out)}."
    return Table("characteristics", "The patients, by reference stage", rows, note, keys=2)


def _read(patients: Sequence[Case], column: str) -> np.ndarray | list[str | None] | None:
    """Read a column as a quantity or as categories, or give None if it is not plainly either."""
    if _PRIVATE_HEADER.search(re.sub(r"[\W_]+", " ", column).strip()):
        return None
    cells = columns.categories(patients, column)
    if columns.is_numeric(patients, column):
        try:
            values = columns.numbers(patients, column)
        except MeritError:
            return None
        if any(cell and re.match(r"0\d", cell) for cell in cells) or _numbers_identify(values[np.isfinite(values)]):
            return None
        coded = codes(values)
        return coded if coded and _shown(coded) else values
    wordy = any(len(cell.split()) > _LONGEST_WORDS or _PATH_OR_ADDRESS.search(cell) for cell in _shown(cells))
    return cells if _shown(cells) and not wordy and not columns.holds_dates(cells) else None


def _numbers_identify(values: np.ndarray) -> bool:
    """Recognise record numbers and dates: long numbers, years, or whole numbers that repeat less than chance would."""
    if np.median(values) >= 10_000 and (values % 100).any():  # cells per microlitre are round
        return True
    if (values % 1).any():
        return False
    are_years = values.min() >= 1900 and values.max() <= 2100
    return are_years or (len(set(values)) == len(values) and len(values) ** 2 / (2 * np.ptp(values) + 2) > 5)


def _shown(cells: Sequence[str | None]) -> list[str]:
    """List the categories that enough patients share, if they are few and take in most patients."""
    counts = Counter(filter(None, cells))
    common = [cell for cell, count in counts.items() if count >= FEWEST_PATIENTS]
    is_plain = len(common) <= _MOST_CATEGORIES and 3 * sum(counts[cell] for cell in common) >= 2 * counts.total()
    return sorted(common, key=str.casefold) if is_plain else []


def _quantity(values: np.ndarray, member: np.ndarray) -> Lines:
    def summary(own: np.ndarray) -> Detailed | str:
        if len(own) < FEWEST_PATIENTS:
            return HIDDEN if len(own) else ""
        quartiles = np.quantile(own, [0.5, 0.25, 0.75]).round(12)
        median, low, high = (np.format_float_positional(x, 3, fractional=False, trim="-") for x in quartiles)
        return Detailed(median, f"{low} to {high}")

    return {"median": [summary(values[among & np.isfinite(values)]) for among in member.T]}


def _categories(cells: Sequence[str | None], member: np.ndarray) -> Lines:
    shown = _shown(cells)
    labels = np.array([cell if cell in shown else OTHER if cell else "" for cell in cells], str)
    names = shown + [OTHER] * (OTHER in labels)
    counts = np.array([member[labels == name].sum(0) for name in names])
    sizes, hidden = counts.sum(0), np.zeros(counts.shape, bool)
    small = (counts > 0) & (counts < FEWEST_PATIENTS) | (sizes < FEWEST_PATIENTS)
    filled = np.flatnonzero(sizes)[::-1]  # of equal counts, a class's is hidden before the total
    hidden[:, filled] = suppressed(counts[:, filled], small[:, filled])

    def cell(count: int, size: int, hide: bool) -> Detailed | str:
        return HIDDEN if hide else Detailed(str(count), f"{count / size:.0%}") if size else ""

    return {name: [*map(cell, own, sizes, hide)] for name, own, hide in zip(names, counts, hidden, strict=True)}


def suppressed(counts: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Hide the `small` counts, and then the least others until no row or column gives one away by subtraction."""
    hidden, before = small.copy(), -1
    while hidden.sum() > before:
        before = hidden.sum()
        for line, hide in (*zip(counts, hidden, strict=True), *zip(counts.T, hidden.T, strict=True)):
            if hide.sum() == 1:
                hide[np.where(hide, np.inf, np.where(line > 0, line, counts.sum())).argmin()] = True
    return hidden


def _count(count: int) -> str:
    return f"<{FEWEST_PATIENTS}" if 0 < count < FEWEST_PATIENTS else str(count)
