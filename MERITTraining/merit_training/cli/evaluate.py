"""`merit evaluate`."""

from typing import Annotated

import typer

from merit_staging.cli.app import CohortPath, Out, app, progress_bar, say
from merit_staging.cli.batch import Workers
from merit_staging.cli.case import ModelName, SegmenterPath
from merit_staging.core.errors import MeritError


@app.command()
def evaluate(
    cohort: CohortPath,
    out: Out,
    model: ModelName = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL_OR_COLUMN",
            help="Another model, or a column such as FIB-4; -COLUMN if it falls with fibrosis. May be repeated.",
        ),
    ] = None,
    segmenter: SegmenterPath = None,
    workers: Workers = None,
) -> None:
    """Score a model against a cohort's reference stages."""
    from merit_training.evaluate import run
    from merit_training.evaluate.report import REPORT, summary

    with progress_bar() as progress:
        metrics = run.evaluate(
            cohort, model, out, compare=compare or (), segmenter=segmenter, workers=workers, progress=progress
        )
    say(summary(metrics))
    say(f"Report: {out / REPORT}")
    if not metrics["cases"] or metrics["refused"]:
        raise MeritError(
            "cases_refused",
            f"{metrics['excluded']} case(s) could not be scored.",
            f"{out / 'predictions.csv'} gives each one's reason.",
        )
