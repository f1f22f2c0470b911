"""The little that a batch keeps of each result, and its row in results.csv."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from merit_staging.data.cohort import Case, Cohort
from merit_staging.data.results import Prevalence
from merit_staging.data.staging_system import BINARY_TASKS
from merit_staging.inference.card import StagingCard
from merit_staging.report.table import column_name
from merit_staging.result import Result

_LAST_COLUMNS = ("flags", "mask_source", "answer", "simulated")


@dataclass(frozen=True, slots=True)
class Summary:
    """`reused` is true of a result that an earlier run left."""

    cells: Mapping[str, Any]
    prevalence: Prevalence | None
    reused: bool

    @property
    def status(self) -> str:
        return self.cells["status"]

    @property
    def simulated(self) -> bool:
        return self.cells["simulated"]


def summarise(result: Result, reused: bool = False) -> Summary:
    return Summary(result.row(), result.prevalence, reused)


def result_columns(summaries: Sequence[Summary], card: StagingCard | None) -> list[str]:
    """List the results' own columns, those that a reader looks for first."""
    classes = card.classes if card and card.task not in BINARY_TASKS else ()
    first = ["case", "status", "reason", "stage", *(f"p_{column_name(name)}" for name in classes)]
    columns = dict.fromkeys(
        [*first, "uncertainty", "liver_volume_ml", *(key for each in summaries for key in each.cells)]
    )
    return sorted(columns, key=_LAST_COLUMNS.__contains__)


def table_row(
    cohort: Cohort, case: Case, summary: Summary, batch_cells: Mapping[str, Any], taken: set[str]
) -> dict[str, Any]:
    """Join a case's result to what the cohort says of it. Columns whose names are `taken` get the prefix `cohort_`."""
    known = {"patient": case.patient, "centre": case.centre, "known_stage": cohort.stage_name(case)}
    row = {"case": case.name, **summary.cells, **batch_cells, **known}
    shared = {key: text for key, text in case.columns.items() if key not in cohort.private}
    return row | {f"cohort_{key}" if key in taken or key in row else key: text for key, text in shared.items()}
