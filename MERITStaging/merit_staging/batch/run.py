"""`merit batch`: every case of a cohort, each into a folder of its own."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from merit_staging.batch import migrate
from merit_staging.batch.destination import BATCH, check_destination, count_left_over
from merit_staging.batch.folder_names import folder_names
from merit_staging.batch.index import write_index
from merit_staging.batch.job import Job
from merit_staging.batch.private import write_private
from merit_staging.batch.record import RESULTS_FILE, Batch
from merit_staging.batch.review import REVIEW_COLUMNS, BatchReview
from merit_staging.batch.summary import Summary, result_columns, summarise, table_row
from merit_staging.calibration.prevalence import estimate_prevalence
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import claim
from merit_staging.core.pool import default_workers, map_cases
from merit_staging.core.progress import Progress, Step, silent
from merit_staging.data.cohort import Cohort
from merit_staging.inference.model import Model, load_model
from merit_staging.read.cohort import CohortSource, read_cohort
from merit_staging.read.columns import ColumnChoices
from merit_staging.report.folder import CASE
from merit_staging.report.table import write_csv
from merit_staging.result import Result


def run_batch(
    cohort: CohortSource,
    out: PathLike,
    model: PathLike | Model | None = None,
    *,
    columns: ColumnChoices | None = None,
    segmenter: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    prevalence: Sequence[float] | None = None,
    dicom: bool = False,
    progress: Progress = silent,
) -> Batch:
    """Stage every case, or only measure it if there is no model, and return the counts that `batch.json` holds.

    Cases that are done and unchanged are kept. Raises MeritError, before writing anything, if the batch as a whole
    cannot run; a bad case gets a refused row. A calling script needs no `__main__` guard.

    Args:
        cohort: A table of cases, a folder of scans, or a pandas DataFrame with paths from the working folder.
        columns: The headers that play a part under another name, as in `{"patient": "MRN"}`.
        segmenter: Your own, for the scans that have no mask.
        workers: Cases at once; by default, what cores and memory allow.
        scheduler: The address of a Dask cluster to run on.
        prevalence: The class shares to expect.
        dicom: Also writes DICOM SEG and SR, for the cases that are DICOM.

    Example:
        `run_batch("cohort.csv", "results", model="run/model.merit").review`
    """
    cohort, out = read_cohort(cohort, columns), user_path(out).resolve()
    folders = folder_names(case.name for case in cohort.cases)
    model = None if model is None else load_model(model)
    if model:
        model.card.check_cohort(cohort)  # each case's own flags say the rest
    job = Job.of(cohort, out, model, segmenter, prevalence, dicom)
    batch = Batch(model=model and model.info, prevalence=job.prevalence, dicom=dicom)
    cases = cohort.cases
    with claim(out, BATCH) as output:
        check_destination(out, folders, cohort)
        review = BatchReview.load(out)
        progress(Step(f"0 of {len(cases)} cases", 0))
        if scheduler:
            from merit_staging.core.cluster import connect

            connect(scheduler).close()  # before the last run's tables move
        migrate.rename_folders(out, cohort, folders)
        # They would soon contradict the cases' folders, so they wait in `earlier/` until there are new ones.
        with output.replace(keep_earlier=(out / RESULTS_FILE).exists(), subfolders=folders) as draft:
            batch.save(draft.folder)
        migrate.mark_private(output.kept)
        workers = workers or default_workers(len(cases), model.path.stat().st_size if model else 0)
        outcomes = map_cases(job, cases, workers, scheduler, progress, isolate=True)
        summaries = [
            _refuse(outcome, out / folder, case.given_name) if isinstance(outcome, MeritError) else outcome
            for (case, outcome), folder in zip(outcomes, folders, strict=True)
        ]
        batch = _totals(batch, cohort, summaries, model)
        with output.replace() as draft:
            decisions = [review.cells(case.name, out / folder) for case, folder in zip(cases, folders, strict=True)]
            _write_tables(draft.folder, batch, cohort, folders, summaries, model, decisions)
            write_private(draft.folder, out, cohort)
            batch.save(draft.folder)
        output.drop_earlier()
    return batch.model_copy(update={"left_over": count_left_over(out, folders)})


def _refuse(error: MeritError, folder: Path, name: str | None) -> Summary:
    """Save a refusal. It has no input hash, so the next run tries the case again."""
    result = Result.refused(error).named(name)
    # The folder may be what is wrong; the row still says so.
    with suppress(MeritError), claim(folder, CASE, within_parent=True) as output:
        result.save_to(output)
    return summarise(result)


def _totals(batch: Batch, cohort: Cohort, summaries: Sequence[Summary], model: Model | None) -> Batch:
    statuses = [summary.status for summary in summaries]
    update: dict[str, object] = {status: statuses.count(status) for status in ("ok", "review", "refused")}
    update["reused"] = sum(summary.reused for summary in summaries)
    if "refused" in statuses:
        first = statuses.index("refused")
        update["first_refusal"] = f"{cohort.cases[first].name}: {summaries[first].cells['reason']}"
    update["simulated"] = any(each and each.simulated for each in (cohort, batch.model, *summaries))
    ok = [summary.prevalence for summary in summaries if summary.status == "ok" and summary.prevalence]
    if model and ok:
        shares = estimate_prevalence(np.array([each.probabilities_at_calibration for each in ok]), ok[0].calibration)
        update["estimated_prevalence"] = dict(zip(model.card.classes, shares.tolist(), strict=True))
    return batch.model_copy(update={**update, "finished": True})


def _write_tables(
    out: Path,
    batch: Batch,
    cohort: Cohort,
    folders: list[str],
    summaries: list[Summary],
    model: Model | None,
    decisions: list[dict[str, str]],
) -> None:
    shared: dict[str, object] = {"model": model and model.info.name, "simulated": batch.simulated}
    if cohort.system:
        shared["known_staging_system"] = cohort.system.name
    columns = result_columns(summaries, model.card if model else None)
    taken = {*columns, *REVIEW_COLUMNS}
    rows = [
        table_row(cohort, case, summary, {**shared, "folder": folder}, taken) | decision
        for case, summary, folder, decision in zip(cohort.cases, summaries, folders, decisions, strict=True)
    ]
    write_index(out, batch, rows)
    write_csv(out / RESULTS_FILE, rows, columns)
