"""The model against another model, a column or a measurement, on the cases that both answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import StagingSystem
from merit_staging.read.stages import parse_stage
from merit_staging.read.values import plain_text
from merit_staging.result import Result
from merit_training.evaluate import metrics
from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.evaluate.columns import numbers
from merit_training.evaluate.delong import auc_difference, auc_interval
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.table import Row, Table


@dataclass(frozen=True, eq=False)
class Score:
    """A number for every case of the cohort (NaN: none). It rises with fibrosis unless it `falls`."""

    name: str
    values: np.ndarray
    falls: bool = False
    are_stages: bool = False

    @classmethod
    def of_column(
        cls, name: str, column: str, cases: Sequence[Case], reference: StagingSystem, falls: bool = False
    ) -> "Score":
        """Read a column of numbers, or of the `reference`'s stages."""
        cells = [plain_text(case.columns.get(column)) for case in cases]
        if not any(cells):
            raise _unusable(column, "is empty", "Fill it in, or compare with another.")
        stages = [parse_stage(cell or "") for cell in cells]
        if not any(stage and not stage.bare for stage in stages):
            return cls(name, numbers(cases, column, order_only=True), falls)
        for case, cell, stage in zip(cases, cells, stages, strict=True):
            if cell and not (stage and stage.number < len(reference.stages)):
                remedy = f"Give plain numbers throughout, such as 1250.5, or stages such as {reference.stages[2]}."
                raise _unusable(column, f'holds "{cell[:20]}" for case {case.name}', remedy)
        return cls(name, np.array([stage.number if stage else np.nan for stage in stages]), falls, are_stages=True)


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

    @classmethod
    def of_score(cls, score: Score, system: StagingSystem, reference: StagingSystem) -> "Comparator":
        shared, theirs = system.shared_with(reference)
        steps = zip(shared.endpoints, theirs.steps, strict=True)
        cutoffs = {endpoint: step - 0.5 for endpoint, step in steps} if score.are_stages and not score.falls else {}
        values = -score.values if score.falls else score.values
        return cls("-" * score.falls + score.name, dict.fromkeys(system.endpoints, values), cutoffs)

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
        "test, not adjusted for the number of comparisons."
    )
    if any(comparator.cutoffs for comparator in comparators):
        note += " Accuracy is compared where the other gives a stage."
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
        "If that is its nature, as with platelets, compare with a minus before its name."
        for name in dict.fromkeys(row["Against"] for row in table.rows if row["AUC other"].high < 0.5)
    ]
