"""A finished batch, for a viewer: each case's row, its folder, and the way back to its scan."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from merit_staging.batch import migrate
from merit_staging.batch.folder_names import folder_names
from merit_staging.batch.private import PrivatePaths, read_private
from merit_staging.batch.record import RESULTS_FILE
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import recover
from merit_staging.data.cohort import Case, Cohort
from merit_staging.read.cohort import CohortSource, read_cohort
from merit_staging.report.table import read_csv


@dataclass(frozen=True)
class Entry:
    """`row` is the case's line of results.csv, as text. `case` is None where the cohort cannot be found."""

    name: str
    folder: Path
    row: Mapping[str, str]
    case: Case | None


def read_worklist(out: PathLike, cohort: CohortSource | None = None) -> list[Entry]:
    """List a finished batch's cases, each with its `name`, its `folder`, its `row` of results.csv and its `case`.

    Args:
        out: The batch's folder.
        cohort: Leads to the scans, of which results hold no paths. By default it is the one that the batch ran on.

    Example:
        `[entry.folder for entry in read_worklist("results") if entry.row["status"] == "review"]`
    """
    out = user_path(out).resolve()
    recover(out)
    try:
        rows = [(row["case"], Path(row["folder"]).name, row) for row in read_csv(out / RESULTS_FILE)]
    except (OSError, ValueError, KeyError) as error:
        cause = "The folder holds no finished batch, or its results.csv was changed."
        raise MeritError("no_batch", cause, "Run `merit batch` into it; cases that are done are kept.") from error
    private = read_private(out) or migrate.private_paths(out) or PrivatePaths()
    found = None if cohort is None else read_cohort(cohort, None if isinstance(cohort, Cohort) else private.choices)
    if found is None and private.cohort:
        with suppress(MeritError):
            found = read_cohort(private.cohort, private.choices)
    if found:
        by_folder = dict(zip(folder_names(case.name for case in found.cases), found.cases, strict=True))
        by_folder |= migrate.cases_by_former_folder(out, found)
    else:  # it was made in Python
        scans = {} if private.cohort else private.scans
        by_folder = {folder: Case(name, scans[name], row["patient"]) for name, folder, row in rows if name in scans}
    return [Entry(name, out / folder, row, by_folder.get(folder)) for name, folder, row in rows]
