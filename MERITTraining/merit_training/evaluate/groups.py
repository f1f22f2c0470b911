"""Ways of dividing a cohort: by centre, by a column, by fold, or by the sources that answered."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.data.measurements import describe
from merit_staging.result import Result
from merit_training.evaluate import columns
from merit_training.evaluate.predictions import NO_CENTRE, Predictions

MISSING, OTHER = "(missing)", "(other)"
MOST_CODES = 6  # a column with more distinct numbers is a quantity
_MOST_GROUPS = 12
COMMON_PATTERN = 20  # cases


@dataclass(frozen=True, eq=False)
class Grouping:
    """`labels` holds each case's group, in the cohort's order, and `names` the groups in the order to show them."""

    title: str
    labels: np.ndarray
    names: Sequence[str]

    @classmethod
    def of(cls, title: str, labels: Sequence[str], order: Sequence[str] = ()) -> "Grouping":
        """Groups that are not in `order` follow by name, with those in brackets last."""
        rest = sorted({*labels} - {*order}, key=lambda name: (name.startswith("("), name.casefold()))
        return cls(title, np.array(labels, str), [*(name for name in order if name in labels), *rest])

    def split(self, scored: Predictions) -> dict[str, Predictions]:
        return {name: scored.where(self.labels[scored.row] == name) for name in self.names}


def by_centre(cases: Sequence[Case]) -> Grouping:
    return Grouping.of("centre", [case.centre or NO_CENTRE for case in cases])


def by_fold(folds: Sequence[int | None]) -> Grouping:
    """Cases without a fold are in no group."""
    labels = np.array([str(fold or "") for fold in folds], str)
    return Grouping("fold", labels, [str(fold) for fold in sorted({*filter(None, folds)})])


def by_pattern(results: Sequence[Result], scored: Predictions) -> Grouping:
    """Group the scored cases by the sources that answered, the commonest first and the rare ones together."""
    patterns = [" + ".join(each.name for each in result.sources if each.status == "used") for result in results]
    counts = Counter(patterns[row] for row in scored.row)
    common = [pattern for pattern, count in counts.most_common() if count >= COMMON_PATTERN]
    labels = np.array([pattern if pattern in common else OTHER for pattern in patterns], str)
    return Grouping("sources", labels, common + [OTHER] * (len(common) < len(counts)))


def by_column(request: str, cases: Sequence[Case]) -> Grouping:
    """Group by a column or a serum score. A quantity is cut into thirds, or where "age:50,65" says."""
    scores, headers = columns.computed_scores(cases), columns.headers(cases)
    name, _, cuts = (request, "", "") if columns.find_name(request, headers) else request.partition(":")
    if column := columns.find_name(name, headers):
        is_quantity = cuts or columns.is_numeric(cases, column)
        values = columns.numbers(cases, column) if is_quantity else None
    elif score := columns.find_name(name, scores):
        column, values = describe(score)[0], scores[score]
    else:
        remedy = f"The columns to group by are: {', '.join([*headers, *scores]) or 'none'}."
        raise MeritError("subgroups_unknown", f'The cohort table has no column "{name}" to group by.', remedy)
    grouping = _by_word(column, cases) if values is None else _by_number(column, values, cuts)
    if len(grouping.names) < 2:
        cause = f'Every case is in one group of "{column}".'
        raise MeritError("subgroups_unusable", cause, "Group by another column, or cut it elsewhere.")
    return grouping


def codes(values: np.ndarray) -> list[str | None] | None:
    """Write a column of a few distinct numbers, such as 0 and 1, as categories. None for a quantity."""
    labels = [None if np.isnan(value) else f"{value:z.12g}" for value in values]
    return labels if len({*labels} - {None}) <= MOST_CODES else None


def _by_number(title: str, values: np.ndarray, request: str) -> Grouping:
    if not request and (labels := codes(values)):
        order = sorted({*filter(None, labels)}, key=float)
        return Grouping.of(title, [label or MISSING for label in labels], order)
    cuts = _given_cuts(request) if request else _thirds(values[np.isfinite(values)])
    words = [f"{cut:z.12g}" for cut in cuts]
    names = [f"<{words[0]}", *(f"{low} to <{high}" for low, high in pairwise(words)), f"≥{words[-1]}"]
    groups = np.searchsorted(cuts, values, "right")
    return Grouping.of(
        title, [MISSING if np.isnan(x) else names[n] for x, n in zip(values, groups, strict=True)], names
    )


def _given_cuts(request: str) -> list[float]:
    parts = request.split(",")
    if not all(re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", part) for part in parts):
        remedy = "Write the cuts with decimal points and commas between them, as in --by bmi:25,30."
        raise MeritError("subgroups_unusable", f'"{request}" is no list of numbers to cut at.', remedy)
    return sorted({*map(float, parts)})


def _thirds(values: np.ndarray) -> list[float]:
    """Find the tertiles, rounded as far as the values' spread allows. Ties at the lowest value stay one group."""
    cuts = np.maximum(np.quantile(values, [1 / 3, 2 / 3]), np.unique(values)[1])
    spread = np.ptp(np.quantile(np.unique(values), [0.25, 0.75]))
    return np.unique(cuts.round(1 - int(np.floor(np.log10(3 * spread))))).tolist()


def _by_word(column: str, cases: Sequence[Case]) -> Grouping:
    """Words that only one patient has are not shown, as they may be that patient's name."""
    cells = columns.categories(cases, column)
    patients = Counter(
        cell for cell, _ in {(cell, case.patient) for cell, case in zip(cells, cases, strict=True)} if cell
    )
    named = {
        cell for cell in sorted(patients, key=lambda cell: (-patients[cell], cell))[:_MOST_GROUPS] if patients[cell] > 1
    }
    if columns.holds_dates(cells) or 2 * sum(patients[cell] for cell in named) < patients.total():
        cause = f'The column "{column}" holds dates, identifiers or free text, and makes no subgroups.'
        raise MeritError("subgroups_unusable", cause, "Group by a column of numbers, or of a few categories.")
    return Grouping.of(column, [MISSING if cell is None else cell if cell in named else OTHER for cell in cells])
