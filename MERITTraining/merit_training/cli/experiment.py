"""`merit experiment`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from merit_staging.cli.app import Out, app, progress_bar, say
from merit_staging.cli.case import SegmenterPath
from merit_staging.cli.cohort import CohortPath, Columns, with_cohort
from merit_training.cli.train import (
    Device,
    Epochs,
    Folds,
    PresetOption,
    Seed,
    SettingsFile,
    SkipRefused,
    TaskOption,
    Weights,
)

if TYPE_CHECKING:
    from merit_training.evaluate.table import Table


Name = Literal["uncertainty", "ood", "fusion", "prior", "multiview", "occlusion", "presets", "encoders"]


@app.command()
def experiment(
    context: typer.Context,
    name: Annotated[Name, typer.Argument()],
    cohort: CohortPath,
    out: Out,
    columns: Columns = None,
    preset: PresetOption = None,
    task: TaskOption = None,
    epochs: Epochs = None,
    folds: Folds = None,
    seed: Seed = None,
    weights: Weights = None,
    settings: SettingsFile = None,
    encoders: Annotated[
        str | None, typer.Option(help="For `encoders`: timm backbones, with commas, each as NAME or NAME:frozen.")
    ] = None,
    segmenter: SegmenterPath = None,
    skip_refused: SkipRefused = None,
    device: Device = "auto",
) -> None:
    """Rerun one of the paper's experiments, or rank encoders. Those with one --out share their splits and models."""
    from merit_training import require_torch

    require_torch()
    from merit_training.experiments import run

    params = with_cohort(context.params)
    with progress_bar() as progress:
        tables, simulated = run.experiment(**params, progress=progress)
    for table in tables:
        say(f"{table.title}{': simulated, not clinical accuracy' * simulated}\n\n{_markdown(table)}\n\n{table.note}\n")
    say(f"Report: {out / f'{name}.html'}")


def _markdown(table: "Table") -> str:
    from merit_training.evaluate.table import show

    def text(cell: object) -> str:
        value, interval = show(cell, decimals=table.decimals)
        return f"{value} ({interval.replace(' to ', ', ')})" if interval else value

    rows = [list(map(text, table.columns)), *([text(row[column]) for column in table.columns] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
