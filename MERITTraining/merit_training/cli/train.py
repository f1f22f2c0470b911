"""`merit train`, `calibrate` and `train-segmenter`. Their options pass to the library as `context.params`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from merit_staging.cli.app import Out, app, progress_bar, say
from merit_staging.cli.case import ModelName, SegmenterPath
from merit_staging.cli.cohort import CohortPath, Columns, with_cohort
from merit_staging.data.staging_system import Task

Device = Literal["auto", "cpu", "cuda"]
PresetOption = Annotated[Literal["fast", "paper"] | None, typer.Option(help="[default: fast]")]
TaskOption = Annotated[Task | None, typer.Option(help="[default: every-stage]")]
Epochs = Annotated[int | None, typer.Option(min=1, help="[default: the preset's]")]
Folds = Annotated[int | None, typer.Option(min=1, help="1 is a single hold-out run.  [default: 4]")]
Name = Annotated[str | None, typer.Option(help="What reports call the model.")]
Seed = Annotated[int | None, typer.Option(min=0)]
Weights = Annotated[str | None, typer.Option(help="The backbone's start: imagenet, none, or a file.")]
SettingsFile = Annotated[Path | None, typer.Option(help="A TOML file of settings; flags override it.")]
Compare = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A column, fib4, apri, a measurement or another model; -NAME if it falls with fibrosis. May be repeated.",
    ),
]
By = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Subgroups. Numbers are cut into thirds, or as in age:50,65. May be repeated."),
]
SkipRefused = Annotated[
    bool | None, typer.Option("--skip-refused", help="Leave out, and count, cases that cannot be read.")
]


@app.command()
def train(
    context: typer.Context,
    cohort: CohortPath,
    out: Out,
    columns: Columns = None,
    preset: PresetOption = None,
    task: TaskOption = None,
    sequence: Annotated[
        str | None, typer.Option(help="What plain `image` is.  [default: as its header says, or hbp]")
    ] = None,
    sequences: Annotated[
        str | None, typer.Option(help="Those to learn from, as in hbp,t2, or none.  [default: all]")
    ] = None,
    variables: Annotated[
        str | None, typer.Option(help="Columns or measurements to learn from: age,spleen_volume_ml.")
    ] = None,
    compare: Compare = None,
    by: By = None,
    epochs: Epochs = None,
    folds: Folds = None,
    split: Annotated[
        Literal["patient", "centre"] | None, typer.Option(help="`centre` leaves one centre out in each fold.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(min=1)] = None,
    learning_rate: float | None = None,
    seed: Seed = None,
    name: Name = None,
    author: Annotated[str | None, typer.Option(help="For the model's card, as are the next three.")] = None,
    licence: str | None = None,
    citation: str | None = None,
    protocol: Annotated[str | None, typer.Option(help="A note on how the scans were made.")] = None,
    weights: Weights = None,
    init: Annotated[Path | None, typer.Option(help="A finished run to fine-tune from.")] = None,
    settings: SettingsFile = None,
    segmenter: SegmenterPath = None,
    skip_refused: SkipRefused = None,
    device: Device = "auto",
) -> None:
    """Train a staging model. The same command resumes a run that was stopped."""
    from merit_training import train as run  # says first if torch is missing

    params = with_cohort(context.params)
    with progress_bar() as progress:
        model = run(**params, progress=progress)
    _tell(model)


@app.command()
def calibrate(
    context: typer.Context,
    cohort: CohortPath,
    out: Out,
    columns: Columns = None,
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

    params = with_cohort(context.params)
    with progress_bar() as progress:
        refitted = run(**params, progress=progress)
    _tell(refitted)


def _tell(model: Path) -> None:
    from merit_staging.inference.model import load_model
    from merit_training.evaluate.flow import unrecognisable_warning
    from merit_training.evaluate.report import REPORT
    from merit_training.staging.finish import EVALUATION

    card = load_model(model).card
    say(f"{card.describe()}\nModel: {model}\nEvaluation: {model.parent / EVALUATION / REPORT}")
    if count := card.validation.get("unrecognisable"):
        say(f"Warning: {unrecognisable_warning(count, card.validation['cases'])}")


Method = Literal["ensemble", "dropout", "neural-linear"]


@app.command("train-segmenter")
def train_segmenter(
    context: typer.Context,
    cohort: CohortPath,
    out: Out,
    columns: Columns = None,
    init: Annotated[
        str | None, typer.Option(metavar="bundled|FILE", help="Tune this ensemble instead of starting afresh.")
    ] = None,
    method: Annotated[Method, typer.Option(help="How plausible masks are sampled.")] = "ensemble",
    structures: Annotated[
        str | None,
        typer.Option(help="Names of labels 1, 2, ... (lumen,plaque), or NAME=VALUE,... Default: liver,spleen."),
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=1, help="For each network. Default: 3000 steps' worth; 2D 1500; tuning 300."),
    ] = None,
    samples: Annotated[
        int | None, typer.Option(min=2, help="Masks for each scan. Default: 4 members, or 8 draws.")
    ] = None,
    per_rater: Annotated[
        bool, typer.Option("--per-rater", help="One member for each rater, not a random rater a step.")
    ] = False,
    dimensions: Annotated[int | None, typer.Option(min=2, max=3, help="2 reads volumes slice by slice.")] = None,
    held_out: Annotated[float, typer.Option(help="Share of the patients kept for scoring and interval widths.")] = 0.2,
    patch: Annotated[int | None, typer.Option(help="Side of a training patch in voxels, a multiple of 16.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=2, help="Default: 2 in 3D, 8 in 2D.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Default: 0.003; 0.0003 with --init.")] = None,
    seed: int = 0,
    device: Device = "auto",
) -> None:
    """Train a segmenter with error bars on your own masks.

    Further raters' masks go in columns mask_2, mask_3 and so on. Cases without a mask are skipped.
    The same command resumes a run that was stopped.
    """
    from merit_staging.segment.segmenter import load_segmenter
    from merit_training import train_segmenter as train

    params = with_cohort(context.params)
    with progress_bar() as progress:
        model = train(**params, progress=progress)
    if model.exists():  # under torchrun, only the leading process writes it
        say(f"{load_segmenter(model).card.describe()}\nUse it with --segmenter {model}")
