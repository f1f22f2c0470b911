"""`merit train` and `merit calibrate`. Their options are the library's keywords, and pass as `context.params`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from merit_staging.cli.app import CohortPath, Out, app, progress_bar, say
from merit_staging.cli.case import ModelName, SegmenterPath
from merit_staging.tasks import Task

Device = Literal["auto", "cpu", "cuda"]
PresetOption = Annotated[Literal["fast", "paper"] | None, typer.Option(help="[default: fast]")]
TaskOption = Annotated[Task | None, typer.Option(help="[default: four-stage]")]
Epochs = Annotated[int | None, typer.Option(min=1, help="[default: the preset's]")]
Folds = Annotated[int | None, typer.Option(min=1, help="1 is a single hold-out run.  [default: 4]")]
Name = Annotated[str | None, typer.Option(help="What reports call the model.")]
Seed = Annotated[int | None, typer.Option(min=0)]
Weights = Annotated[str | None, typer.Option(help="The trunk's start: imagenet, none, or a file.")]
SettingsFile = Annotated[Path | None, typer.Option(help="A TOML file of settings; flags override it.")]
SkipRefused = Annotated[
    bool | None, typer.Option("--skip-refused", help="Leave out, and count, cases that cannot be read.")
]


@app.command()
def train(
    context: typer.Context,
    cohort: CohortPath,
    out: Out,
    preset: PresetOption = None,
    task: TaskOption = None,
    epochs: Epochs = None,
    folds: Folds = None,
    split: Annotated[
        Literal["patient", "centre"] | None, typer.Option(help="`centre` leaves one centre out in each fold.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(min=1)] = None,
    learning_rate: float | None = None,
    seed: Seed = None,
    name: Name = None,
    weights: Weights = None,
    init: Annotated[Path | None, typer.Option(help="A finished run to fine-tune from.")] = None,
    settings: SettingsFile = None,
    segmenter: SegmenterPath = None,
    skip_refused: SkipRefused = None,
    device: Device = "auto",
) -> None:
    """Train a staging model. The same command resumes a run that was stopped."""
    import merit_training

    with progress_bar() as progress:
        model = merit_training.train(**context.params, progress=progress)
    _tell(model)


@app.command()
def calibrate(
    context: typer.Context,
    cohort: CohortPath,
    out: Out,
    model: ModelName = None,
    name: Name = None,
    level: Annotated[float | None, typer.Option(help="Coverage of the conformal sets, as in 0.9.")] = None,
    sensitivity: Annotated[float | None, typer.Option(help="What a rule-out keeps.")] = None,
    specificity: Annotated[float | None, typer.Option(help="What a rule-in keeps.")] = None,
    segmenter: SegmenterPath = None,
    skip_refused: SkipRefused = False,
) -> None:
    """Refit a model's calibration, guarantees and limits on a new site's labelled cases. Needs no torch."""
    from merit_training.staging.calibrate import calibrate as run

    with progress_bar() as progress:
        refitted = run(**context.params, progress=progress)
    _tell(refitted)


def _tell(model: Path) -> None:
    from merit_staging.evidence.model import load_model
    from merit_training.evaluate.report import REPORT
    from merit_training.staging.finish import EVALUATION

    say(f"{load_model(model).card.describe()}\nModel: {model}\nEvaluation: {model.parent / EVALUATION / REPORT}")
