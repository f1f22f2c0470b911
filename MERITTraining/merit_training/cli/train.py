"""`merit train` and `merit calibrate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from merit_staging.cli.app import CohortPath, Out, app, progress_bar, say
from merit_staging.cli.case import ModelName, SegmenterPath
from merit_staging.tasks import TASK_CLASSES


class Preset(StrEnum):
    fast = "fast"
    paper = "paper"


class SplitBy(StrEnum):
    patient = "patient"
    centre = "centre"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


Task = StrEnum("Task", {name: name for name in TASK_CLASSES})  # type: ignore[misc]
PresetOption = Annotated[Preset | None, typer.Option(help="[default: fast]")]
TaskOption = Annotated[Task | None, typer.Option(help="[default: four-stage]")]
Epochs = Annotated[int | None, typer.Option(min=1, help="[default: the preset's]")]
Folds = Annotated[int | None, typer.Option(min=1, help="1 is a single hold-out run.  [default: 4]")]
Name = Annotated[str | None, typer.Option(help="What reports call the model.")]
Seed = Annotated[int | None, typer.Option(min=0)]
Weights = Annotated[str | None, typer.Option(help="The trunk's start: imagenet, none, or a file.")]
SettingsFile = Annotated[Path | None, typer.Option(help="A TOML file of settings; flags override it.")]
SkipRefused = Annotated[bool, typer.Option("--skip-refused", help="Leave out, and count, cases that cannot be read.")]


@app.command()
def train(
    cohort: CohortPath,
    out: Out,
    preset: PresetOption = None,
    task: TaskOption = None,
    epochs: Epochs = None,
    folds: Folds = None,
    split: Annotated[SplitBy | None, typer.Option(help="`centre` leaves one centre out in each fold.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1)] = None,
    learning_rate: float | None = None,
    seed: Seed = None,
    name: Name = None,
    weights: Weights = None,
    init: Annotated[Path | None, typer.Option(help="A finished run to fine-tune from.")] = None,
    settings: SettingsFile = None,
    segmenter: SegmenterPath = None,
    skip_refused: SkipRefused = False,
    device: Device = Device.auto,
) -> None:
    """Train a staging model. The same command resumes a run that was stopped."""
    import merit_training

    with progress_bar() as progress:
        model = merit_training.train(
            cohort,
            out,
            settings=settings,
            init=init,
            segmenter=segmenter,
            device=device.value,
            progress=progress,
            preset=preset and preset.value,
            task=task and task.value,
            split=split and split.value,
            epochs=epochs,
            folds=folds,
            batch_size=batch_size,
            learning_rate=learning_rate,
            seed=seed,
            name=name,
            weights=weights,
            skip_refused=skip_refused or None,
        )
    _tell(model)


@app.command()
def calibrate(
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
        refitted = run(
            cohort,
            model,
            out,
            name=name,
            segmenter=segmenter,
            level=level,
            sensitivity=sensitivity,
            specificity=specificity,
            skip_refused=skip_refused,
            progress=progress,
        )
    _tell(refitted)


def _tell(model: Path) -> None:
    from merit_staging.evidence.model import load_model
    from merit_training.evaluate.report import REPORT
    from merit_training.staging.finish import EVALUATION

    say(f"{load_model(model).card.describe()}\nModel: {model}\nEvaluation: {model.parent / EVALUATION / REPORT}")
