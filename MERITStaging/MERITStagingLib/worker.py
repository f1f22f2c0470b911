"""Small jobs that only the panel needs, run as `python -m MERITStagingLib.worker`. It imports no Slicer."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from merit_staging.cli import case as commands
from merit_staging.cli.app import Out, app, run, say
from merit_staging.errors import MeritError
from merit_staging.files import sha256
from merit_staging.result import ModelInfo, Result


@app.command()
def report(folder: Path) -> None:
    """Bring a folder's report.html into line with its result.json."""
    Result.load(folder).save(folder)


@app.command()
def stage_series(
    voxels: Path,
    dicom_file: Path,
    out: Out,
    model: commands.ModelName = None,
    mask: commands.Mask = None,
    segment: commands.Segment = None,
    segmenter: commands.SegmenterPath = None,
    slice_index: Annotated[int | None, typer.Option("--slice")] = None,
    prevalence: commands.Shares = None,
) -> None:
    """`merit stage` on the scene's voxels, with the modality and weighting that a file of their series states."""
    from merit_staging.read.dicom.frames import read_frames
    from merit_staging.read.scan import read_scan

    read: Any = read_scan(voxels)  # a Scan passes wherever a path does
    if frames := read_frames([dicom_file])[0]:
        read = replace(read, acquisition=frames[0].acquisition)
    commands.stage(read, out, model, mask, segment, segmenter=segmenter, slice_index=slice_index, prevalence=prevalence)


@app.command()
def scan(folder: Path, to: Path, candidate: Annotated[list[str], typer.Option()], cohort: Path | None = None) -> None:
    """Write the scan of a batch's case as the batch read it, and say which settings gave its result."""
    import SimpleITK as sitk

    from merit_staging.batch.worklist import read_worklist
    from merit_staging.read.case import read_case_scan
    from merit_staging.read.itk_paths import writable

    result = Result.load(folder)
    case = next(entry.case for entry in read_worklist(folder.parent, cohort) if entry.folder.name == folder.name)
    if not case:
        raise MeritError("case_missing", "The case's scan cannot be found.", "Choose the cohort that was run.")
    read = read_case_scan(case)
    if read.fingerprint != result.provenance.scan_fingerprint:
        raise MeritError("scan_changed", "The case's scan is not the one that was run.", "Run the cohort again.")
    with writable(to) as name:
        sitk.WriteImage(read.grid.to_image(read.voxels), name)
    given = result.prevalence if result.prevalence and result.prevalence.method == "label-shift" else None
    settings = {
        "model": _find(result.model, candidate),
        "segmenter": _find(result.provenance.segmenter, candidate),
        "prevalence": given.assumed if given else None,
    }
    say(json.dumps(settings))


def _find(model: ModelInfo | None, sources: list[str]) -> str | None:
    from merit_staging.model.archive import BUNDLED

    paths = {source: BUNDLED / "demo.merit" if source == "demo" else Path(source) for source in sources if model}
    return next(
        (each for each, path in paths.items() if model and path.is_file() and sha256(path) == model.sha256), None
    )


if __name__ == "__main__":
    run()
