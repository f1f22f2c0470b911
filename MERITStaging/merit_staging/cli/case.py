"""The commands on one scan or one model: `merit stage`, `measure` and `card`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from merit_staging.cli.app import Out, app, gc_paused, progress_bar, say
from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Progress, Step
from merit_staging.data.staging_system import Correction

if TYPE_CHECKING:
    from merit_staging.result import Result

ScanPath = Annotated[Path | None, typer.Argument(metavar="[SCAN]", help="NIfTI, NRRD, MetaImage, or a DICOM folder.")]
Further = Annotated[list[str] | None, typer.Option("--with", metavar="NAME=SCAN", help="A further sequence: t2=SCAN.")]
FurtherMasks = Annotated[list[str] | None, typer.Option("--mask-of", metavar="NAME=MASK", help="Your own mask of it.")]
Values = Annotated[
    list[str] | None, typer.Option("--value", metavar="NAME=VALUE", help="A blood value or the age: platelets=140.")
]
ModelName = Annotated[str | None, typer.Option("--model", help="A .merit file, a training run's folder, or `demo`.")]
Mask = Annotated[Path | None, typer.Option("--mask", help="Your liver mask, in place of the segmenter's.")]
Segment = Annotated[
    str | None,
    typer.Option("--segment", help="LIVER or LIVER,SPLEEN in the mask, by name, code or label; + joins segments."),
]
Series = Annotated[
    str | None,
    typer.Option("--series", help="Which DICOM series to read, or which volume of a 4D file, counted from 1."),
]
SegmenterPath = Annotated[Path | None, typer.Option("--segmenter", help="A file from `merit train-segmenter`.")]
Shares = Annotated[
    str | None,
    typer.Option("--prevalence", help="Class shares to expect, as in 40,30,15,15; one fraction for a binary model."),
]
Ratios = Annotated[list[str] | None, typer.Option("--ratio", help="Also measure a ratio, as in plaque/plaque+lumen.")]
CaseName = Annotated[str | None, typer.Option("--name", help="The case's name, to head its report.")]
Dicom = Annotated[bool, typer.Option("--dicom", help="For DICOM input, also write DICOM SEG and SR.")]


@app.command()
def measure(
    out: Out,
    scan: ScanPath = None,
    mask: Mask = None,
    segment: Segment = None,
    series: Series = None,
    segmenter: SegmenterPath = None,
    ratio: Ratios = None,
    dicom: Dicom = False,
    further: Further = None,
    further_masks: FurtherMasks = None,
    value: Values = None,
    name: CaseName = None,
) -> None:
    """Find the liver and spleen, and measure them with error bars. Needs no model."""
    with gc_paused():
        from merit_staging import pipeline

    ratios, (scans, masks, values) = _ratios(ratio), _sources(further, further_masks, value)
    _finish(
        lambda progress: pipeline.measure(
            scan,
            mask,
            scans=scans,
            masks=masks,
            values=values,
            segmenter=segmenter,
            series=series,
            segment=segment,
            ratios=ratios,
            case_folder=out,
            progress=progress,
        ),
        out,
        dicom,
        scan,
        mask,
        *scans.values(),
        *masks.values(),
        name=name,
    )


@app.command()
def stage(
    out: Out,
    scan: ScanPath = None,
    model: ModelName = None,
    mask: Mask = None,
    segment: Segment = None,
    series: Series = None,
    segmenter: SegmenterPath = None,
    slice_index: Annotated[
        int | None,
        typer.Option("--slice", help="Read around this slice, counted from 0 in the file, not around the largest."),
    ] = None,
    prevalence: Shares = None,
    correction: Annotated[
        Correction, typer.Option(help="Apply --prevalence by Bayes' rule, or with base-rate as the paper does.")
    ] = "label-shift",
    ratio: Ratios = None,
    dicom: Dicom = False,
    further: Further = None,
    further_masks: FurtherMasks = None,
    value: Values = None,
    name: CaseName = None,
) -> None:
    """Stage one patient from any of the model's sources, and write its report."""
    with gc_paused():
        from merit_staging import pipeline

    shares, ratios = parse_shares(prevalence), _ratios(ratio)
    scans, masks, values = _sources(further, further_masks, value)
    _finish(
        lambda progress: pipeline.stage(
            scan,
            model,
            mask,
            scans=scans,
            masks=masks,
            values=values,
            segmenter=segmenter,
            series=series,
            segment=segment,
            slice_index=slice_index,
            prevalence=shares,
            correction=correction,
            ratios=ratios,
            case_folder=out,
            progress=progress,
        ),
        out,
        dicom,
        scan,
        mask,
        *scans.values(),
        *masks.values(),
        name=name,
    )


def parse_shares(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(share) for share in text.split(",")]
    except ValueError as error:
        raise typer.BadParameter("give numbers between commas, as in 40,30,15,15", param_hint="--prevalence") from error


def tell(result: "Result", report: Path) -> None:
    from merit_staging.data.measurements import describe
    from merit_staging.report import wording

    lines = [wording.headline(result), *wording.reliability(result)]
    for key, taken in result.measurements.items():
        if taken:
            label, unit, decimals = describe(key)
            spread = "" if taken.sd is None else f" (SD {taken.sd:.{decimals}f})"
            lines.append(f"  {label}: {taken.value:.{decimals}f} {unit}".rstrip() + spread)
    say("\n".join([*lines, *wording.notes(result), *wording.notices(result), f"Report: {report}"]))


def _sources(
    scans: list[str] | None, masks: list[str] | None, values: list[str] | None
) -> tuple[dict[str, Path], dict[str, Path], dict[str, str]]:
    paths = (
        {name: Path(text) for name, text in _pairs(*given).items()}
        for given in ((scans, "--with"), (masks, "--mask-of"))
    )
    return next(paths), next(paths), _pairs(values, "--value")


def _pairs(texts: list[str] | None, option: str) -> dict[str, str]:
    pairs = {name.strip().lower(): value for name, _, value in (text.partition("=") for text in texts or ())}
    if len(pairs) < len(texts or ()) or not all("=" in text[1:] for text in texts or ()):
        raise typer.BadParameter("give each name once, followed by = and what it is", param_hint=option)
    return pairs


def _ratios(texts: list[str] | None) -> list[tuple[str, str]]:
    if any(text.count("/") != 1 for text in texts or ()):
        raise typer.BadParameter("give two structures, as in plaque/lumen", param_hint="--ratio")
    return [(above, below) for above, below in (text.split("/") for text in texts or ())]


def _finish(
    work: Callable[[Progress], "Result"], out: Path, dicom: bool, *inputs: Path | None, name: str | None
) -> None:
    from merit_staging.report.folder import REPORT
    from merit_staging.result import run_into

    def run() -> "Result":
        result = work(progress)
        progress(Step("Writing the report", 0.9))
        return result

    with progress_bar() as progress:
        result, output = run_into(out, run, dicom=dicom, inputs=inputs, name=name)
    tell(result, output.folder / REPORT)
    for path in output.kept:
        say(f"Kept apart: {path}")


@app.command()
def card(model: Annotated[str, typer.Argument(help="A staging model, a segmenter, `demo` or `segmenter`.")]) -> None:
    """Say what a model was trained on, and how it did."""
    from merit_staging.inference.model import load_model
    from merit_staging.segment.segmenter import load_segmenter

    if model == "segmenter":
        return say(load_segmenter().card.describe())
    try:
        return say(load_model(model).card.describe())
    except MeritError as error:
        if error.code != "model_wrong_kind":
            raise
    return say(load_segmenter(Path(model)).card.describe())
