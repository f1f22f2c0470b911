"""`merit batch`, `merit check`, `merit care` and `merit schema`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from merit_staging.cli.app import Out, app, progress_bar, say
from merit_staging.cli.case import Dicom, ModelName, SegmenterPath, Shares, parse_shares
from merit_staging.cli.cohort import CohortPath, Columns, open_cohort
from merit_staging.core.errors import MeritError
from merit_staging.core.files import user_path, write_text

Workers = Annotated[
    int | None, typer.Option(min=1, help="Cases to work on at once.  [default: what cores and memory allow]")
]


@app.command()
def batch(
    cohort: CohortPath,
    out: Out,
    model: ModelName = None,
    columns: Columns = None,
    segmenter: SegmenterPath = None,
    workers: Workers = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    prevalence: Shares = None,
    dicom: Dicom = False,
) -> None:
    """Stage a whole cohort, or without --model measure it. The same command finishes an interrupted run.

    By default there is a worker for each core, as far as free memory allows each 2 GiB and twice the model's size.
    """
    shares = parse_shares(prevalence)
    from merit_staging.batch.private import PRIVATE_FILE
    from merit_staging.batch.run import run_batch

    cases = open_cohort(cohort, columns)
    with progress_bar() as progress:
        done = run_batch(
            cases,
            out,
            model,
            segmenter=segmenter,
            workers=workers,
            scheduler=scheduler,
            prevalence=shares,
            dicom=dicom,
            progress=progress,
        )
    reused = f" ({done.reused} were already done)" if done.reused else ""
    counts = f"{done.ok} ok, {done.review} to review, {done.refused} refused{reused}."
    private = f"{PRIVATE_FILE} leads back to the scans: leave it out of what you share."
    index = f"Open {user_path(out) / 'index.html'}"
    for line in filter(None, (done.notice(), counts, done.prevalence_text(), done.left_over_text(), private, index)):
        say(line)
    if done.refused:
        cause = f"{done.refused} of {done.cases} cases were refused; the first is {done.first_refusal}"
        raise MeritError("cases_refused", cause, "The column `reason` of results.csv gives each cause and remedy.")


@app.command()
def check(
    cohort: CohortPath,
    columns: Columns = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Also write the findings to this file.")] = None,
    paths: Annotated[bool, typer.Option("--paths", help="Show each case's files; paths may name patients.")] = False,
    sequence: Annotated[str, typer.Option(help="What plain `image` is.")] = "hbp",
    workers: Workers = None,
) -> None:
    """Dry run: say what of a cohort would be read, skipped or refused.

    It counts the usable cases by stage and centre, notes an image that appears under two names, and exits with 1 if
    any case would be refused. It runs no network.
    """
    from merit_staging.batch.check import check_cohort, check_lines

    cohort, json_file = user_path(cohort), json_file and user_path(json_file)
    if json_file and json_file.resolve() == cohort.resolve():
        raise typer.BadParameter("it would overwrite the cohort", param_hint="--json")
    cases = open_cohort(cohort, columns)
    with progress_bar() as progress:
        found = check_cohort(cases, workers, progress, sequence)
    if json_file:
        write_text(json_file, found.model_dump_json(indent=1))
    say("\n".join(check_lines(found, cases if paths else None)))
    if found.problems:
        cause = f"{len(found.problems)} of {found.cases} cases would be refused."
        raise MeritError("cases_refused", cause, "Mend them as listed, or leave them out.")


@app.command()
def care(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="The challenge's folder, which holds Vendor-A.")],
    out: Out,
    model: ModelName = None,
    segmenter: SegmenterPath = None,
    workers: Workers = None,
) -> None:
    """Write an entry for the CARE-Liver challenge: every case's stage and liver masks."""
    from merit_staging.batch.care import summary_lines, write_entry

    with progress_bar() as progress:
        entries = write_entry(source, model, out, segmenter=segmenter, workers=workers, progress=progress)
    say("\n".join([*summary_lines(entries), f"The entry is in {user_path(out)}"]))


@app.command()
def schema() -> None:
    """Print the JSON Schema of result.json."""
    from merit_staging.data.results import result_schema

    say(json.dumps(result_schema(), indent=1))
