"""`merit train-segmenter`."""

from typing import Annotated, Literal

from typer import Context, Option

from merit_staging.cli.app import CohortPath, Out, app, progress_bar, say
from merit_training.cli.train import Device

Method = Literal["ensemble", "dropout", "neural-linear"]


@app.command("train-segmenter")
def train_segmenter(
    context: Context,
    cohort: CohortPath,
    out: Out,
    method: Annotated[Method, Option(help="How plausible masks are sampled.")] = "ensemble",
    structures: Annotated[
        str | None, Option(help="Names of labels 1, 2, ... (lumen,plaque), or NAME=VALUE,... Default: liver,spleen.")
    ] = None,
    epochs: Annotated[
        int | None, Option(min=1, help="For each network. Default: 3000 steps' worth; 1500 in 2D.")
    ] = None,
    samples: Annotated[int | None, Option(min=2, help="Masks for each scan. Default: 4 members, or 8 draws.")] = None,
    per_rater: Annotated[
        bool, Option("--per-rater", help="One member for each rater, not a random rater a step.")
    ] = False,
    dimensions: Annotated[int | None, Option(min=2, max=3, help="2 reads volumes slice by slice.")] = None,
    held_out: Annotated[float, Option(help="Share of the patients kept for scoring and interval widths.")] = 0.2,
    patch: Annotated[int | None, Option(help="Side of a training patch in voxels, a multiple of 16.")] = None,
    batch_size: Annotated[int | None, Option(min=2, help="Default: 2 in 3D, 8 in 2D.")] = None,
    learning_rate: float = 3e-3,
    seed: int = 0,
    device: Device = "auto",
) -> None:
    """Train a segmenter with error bars on your own masks.

    Further raters' masks go in columns mask_2, mask_3 and so on. The same command resumes a run that was stopped.
    """
    from merit_staging.segment.segmenter import load_segmenter
    from merit_training import train_segmenter as train

    with progress_bar() as progress:
        model = train(**context.params, progress=progress)
    if model.exists():  # under torchrun, only the leading process writes it
        say(f"{load_segmenter(model).card.describe()}\nUse it with --segmenter {model}")
