"""`merit evaluate` and `evaluate-segmenter`."""

from pathlib import Path
from typing import Annotated

import typer

from merit_staging.cli.app import Out, app, progress_bar, say
from merit_staging.cli.batch import Workers
from merit_staging.cli.case import ModelName, SegmenterPath
from merit_staging.cli.cohort import CohortPath, Columns, open_cohort, with_cohort
from merit_staging.core.errors import MeritError
from merit_training.cli.train import By, Compare


@app.command()
def evaluate(
    cohort: CohortPath,
    out: Out,
    columns: Columns = None,
    model: ModelName = None,
    compare: Compare = None,
    by: By = None,
    segmenter: SegmenterPath = None,
    batch: Annotated[
        Path | None,
        typer.Option(help="A batch of this cohort and model, whose results and corrected masks are reused."),
    ] = None,
    workers: Workers = None,
) -> None:
    """Score a model against a cohort's reference stages.

    It exits with 1 if any case was refused; the report is still written.
    """
    from merit_training.evaluate import run
    from merit_training.evaluate.report import REPORT, summary

    cases = open_cohort(cohort, columns)
    with progress_bar() as progress:
        metrics = run.evaluate(
            cases,
            model,
            out,
            compare=compare,
            by=by,
            segmenter=segmenter,
            batch=batch,
            workers=workers,
            progress=progress,
        )
    say(summary(metrics))
    say(f"Report: {out / REPORT}")
    if not metrics["cases"] or metrics["refused"]:
        raise MeritError(
            "cases_refused",
            f"{metrics['excluded']} case(s) could not be scored.",
            f"{out / 'predictions.csv'} gives each one's reason.",
        )


@app.command("evaluate-segmenter")
def evaluate_segmenter(
    context: typer.Context,
    cohort: CohortPath,
    out: Out,
    columns: Columns = None,
    segmenter: SegmenterPath = None,
    structures: Annotated[str | None, typer.Option(help="The masks' labels, as in liver=6,spleen=1.")] = None,
    degrade: Annotated[bool, typer.Option("--degrade", help="Also test error bars on poorer copies.")] = False,
    workers: Workers = None,
) -> None:
    """Score a segmenter and its error bars against a cohort's masks. Cases without a mask are skipped."""
    from merit_training.segmenter import evaluate

    params = with_cohort(context.params)
    with progress_bar() as progress:
        metrics = evaluate.evaluate_segmenter(**params, progress=progress)
    say(evaluate.summary(metrics, out))
    if metrics["unreadable"]:
        cause = f"{metrics['unreadable']} case(s) could not be scored."
        raise MeritError("cases_refused", cause, f"{out / evaluate.TABLE} gives each one's reason.")
