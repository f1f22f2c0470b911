"""The model against another model or a column of the cohort table, on the cases that both answer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import StagingSystem
from merit_staging.read.stages import MISSING, parse_stage
from merit_staging.result import Result
from merit_training.evaluate import metrics
from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.evaluate.delong import auc_difference, auc_interval
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.table import Row, Table

_MISSING = MISSING | {"–", ".", "missing", "failed", "#div/0!", "#value!", "#num!"}  # a formula without its inputs
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?")
_LIKE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Comparator:
    """By endpoint: a score for every case of the cohort (NaN: none) and, if known, where it turns positive."""

    name: str
    scores: Mapping[str, np.ndarray]
    cutoffs: Mapping[str, float] = field(default_factory=dict)
    simulated: bool = False

    @classmethod
    def of_results(
        cls, name: str, results: Sequence[Result], own: StagingSystem, system: StagingSystem
    ) -> "Comparator":
        """Take another model's results, whose staging system is `own`, under the names of `system`'s endpoints."""
        shared, theirs = system.shared_with(own)
        names = dict(zip(shared.endpoints, theirs.endpoints, strict=True))
        answers = [result.endpoints or {} for result in results]
        scores = {key: np.array([a.get(names.get(key, ""), np.nan) for a in answers]) for key in system.endpoints}
        simulated = any(result.model and result.model.simulated for result in results)
        return cls(name, scores, dict.fromkeys(scores, 0.5), simulated)

    @staticmethod
    def column_of(name: str) -> str:
        return name.removeprefix("-").strip().lower()

    @classmethod
    def of_column(
        cls, name: str, cases: Sequence[Case], system: StagingSystem, reference: StagingSystem
    ) -> "Comparator":
        """Read numbers that rise with fibrosis, or fall (a minus before the name), or stages of the `reference`."""
        column = cls.column_of(name)
        cells = [case.columns.get(column, "").strip().lower().replace("−", "-") for case in cases]
        labels = list(map(parse_stage, cells))
        values, staged = np.full(len(cases), np.nan), any(label and not label.bare for label in labels)
        for n, (cell, label) in enumerate(zip(cells, labels, strict=True)):
            if (label and label.number < len(reference.stages)) if staged else _NUMBER.fullmatch(cell):
                values[n] = label.number if label else float(cell.replace(",", "."))
            elif cell not in _MISSING:
                cause = f'holds "{cell[:40]}" for case {cases[n].name}'
                raise _unusable(column, cause, "Give plain numbers throughout, such as 1250.5, or stages such as S2.")
        commas = [cell for cell in cells if "," in cell]
        if np.isnan(values).all():
            raise _unusable(column, "is empty", "Fill it in, or compare with another.")
        if 0 < len(commas) < np.isfinite(values).sum() and all(map(_LIKE_THOUSANDS.fullmatch, commas)):
            cause = f'holds "{commas[0]}", where the comma may mark decimals or thousands'
            raise _unusable(column, cause, "Save it with decimal points and no thousands separators.")
        falls = name.startswith("-")
        shared, theirs = system.shared_with(reference)
        steps = zip(shared.endpoints, theirs.steps, strict=True)
        cutoffs = {endpoint: step - 0.5 for endpoint, step in steps} if staged and not falls else {}
        return cls(name, dict.fromkeys(system.endpoints, -values if falls else values), cutoffs)

    def paired(self, scored: Predictions, endpoint: str) -> tuple[np.ndarray, ...]:
        """The truth, the model's probability, this score and the patient of the cases that have all four."""
        score = self.scores[endpoint][scored.row]
        return tuple(x[np.isfinite(score)] for x in (*scored.by_endpoint()[endpoint], score, scored.patient))


def _unusable(column: str, cause: str, remedy: str) -> MeritError:
    return MeritError("comparison_unusable", f'The column "{column}" {cause}.', remedy)


def comparison(scored: Predictions, comparators: Sequence[Comparator]) -> Table:
    rows = [
        {"Against": comparator.name, "Group": group, **row}
        for comparator in comparators
        for group, keep in scored.groups().items()
        for row in _rows(scored.where(keep), comparator)
    ]
    note = (
        "On the cases that both answer. Differences are the model's metric less the other's; p is from DeLong's paired "
        "test, not adjusted for the number of comparisons. Accuracy is compared where the other gives a stage."
    )
    return Table("comparison", "Paired comparison", rows, note, keys=3)


def _rows(scored: Predictions, comparator: Comparator) -> Iterator[Row]:
    for endpoint in scored.by_endpoint():
        truth, probability, score, patients = comparator.paired(scored, endpoint)
        difference, p = auc_difference(truth, probability, score, patients)
        row = {
            "Endpoint": endpoint,
            "Cases": len(truth),
            "Missing": len(scored) - len(truth),
            "AUC model": auc_interval(truth, probability, patients),
            "AUC other": auc_interval(truth, score, patients),
            "AUC difference": difference,
            "p": p,
        }
        if comparator.cutoffs:
            gain = ((probability > 0.5) == truth).astype(int) - ((score > comparator.cutoffs[endpoint]) == truth)
            row["Accuracy difference"] = Bootstrap(patients).estimate(metrics.mean, gain)
        yield row


def backwards(table: Table) -> list[str]:
    """A warning for each score that falls with fibrosis, and so would lose the comparison unfairly."""
    return [
        f'"{name}" is lower in higher stages (AUC under 0.5), which flatters the model. '
        "If that is its nature, as with platelets, compare with a minus before the column's name."
        for name in dict.fromkeys(row["Against"] for row in table.rows if row["AUC other"].high < 0.5)
    ]
