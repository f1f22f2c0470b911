"""A finished batch, for a viewer: each case's row, its folder, and the way back to its scan."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from merit_staging.batch.folder_names import folder_names
from merit_staging.batch.record import RECORD_FILE, RESULTS_FILE, Batch
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import recover
from merit_staging.data.cohort import Case
from merit_staging.read.cohort import read_cohort
from merit_staging.report.table import read_csv


@dataclass(frozen=True)
class Entry:
    """`row` is the case's line of results.csv, as text. `case` is None where the cohort cannot be found."""

    name: str
    folder: Path
    row: Mapping[str, str]
    case: Case | None


def read_worklist(out: PathLike, cohort: PathLike | None = None) -> list[Entry]:
    """Results hold no paths to scans, so these come from the cohort: the one given, or the one the batch ran on."""
    out = user_path(out).resolve()
    recover(out)
    try:
        batch = Batch.model_validate_json((out / RECORD_FILE).read_bytes())
        rows = [(row["case"], row["folder"], row) for row in read_csv(out / RESULTS_FILE)]
    except (OSError, ValueError, KeyError) as error:
        cause = "The folder holds no finished batch, or its results.csv was changed."
        raise MeritError("no_batch", cause, "Run `merit batch` into it; cases that are done are kept.") from error
    cases = () if cohort is None else read_cohort(cohort).cases
    if cohort is None and batch.cohort:
        with suppress(MeritError):
            cases = read_cohort((out / batch.cohort).resolve()).cases
    by_folder = dict(zip(folder_names(case.name for case in cases), cases, strict=True))
    return [Entry(name, out / Path(folder).name, row, by_folder.get(folder)) for name, folder, row in rows]
