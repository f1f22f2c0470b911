"""The panel's worker, which stays warm between its short jobs on one case or model. It imports no Slicer."""

import json
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from merit_staging.cli import case as commands
from merit_staging.cli.app import Out, app, run, say
from merit_staging.core.contents import UNKNOWN, contents_of
from merit_staging.core.errors import MeritError
from merit_staging.core.files import sha256
from merit_staging.core.records import ModelInfo
from merit_staging.report.folder import CASE, SEGMENTATION
from merit_staging.result import Result


@app.command()
def report(folder: Path) -> None:
    """Write report.html from a folder's result.json and pictures.json."""
    Result.load(folder).save(folder)


@app.command()
def run_case(
    voxels: Path,
    out: Out,
    model: commands.ModelName = None,
    mask: commands.Mask = None,
    segment: commands.Segment = None,
    segmenter: commands.SegmenterPath = None,
    slice_index: Annotated[int | None, typer.Option("--slice")] = None,
    prevalence: commands.Shares = None,
    dicom_file: Path | None = None,
    acquisition: str | None = None,
) -> None:
    """Stage or measure the scene's voxels, with the acquisition that is given or that `dicom_file` states."""
    scan: Any = voxels  # a Scan passes wherever a path does
    if dicom_file or acquisition:
        from merit_staging.data.acquisition import Acquisition
        from merit_staging.read.dicom.load import acquisition_of
        from merit_staging.read.scan import read_scan

        stated = acquisition_of(dicom_file) if dicom_file else Acquisition.model_validate_json(str(acquisition))
        scan = replace(read_scan(voxels), acquisition=stated)
    if model:
        commands.stage(out, scan, model, mask, segment, None, segmenter, slice_index, prevalence)
    else:
        commands.measure(out, scan, mask, segment, segmenter=segmenter)
    _cropSegmentation(out)


@app.command()
def open_case(folder: Path, to: Path, candidates: list[str], cohort: Path | None = None) -> None:
    """Copy a batch's case, with its scan as the batch read it, and say which settings gave its result."""
    import SimpleITK as sitk

    from merit_staging.batch.worklist import read_worklist
    from merit_staging.read.case import read_case_scan
    from merit_staging.read.itk_paths import writable

    result = Result.load(folder)
    case = next(entry.case for entry in read_worklist(folder.parent, cohort) if entry.folder.name == folder.name)
    if not case:
        raise MeritError("case_missing", "The case's scan cannot be found.", "Choose the cohort that was run.")
    acquisition = result.provenance.acquisition
    read = read_case_scan(replace(case, series=acquisition.series) if acquisition else case)
    if read.fingerprint != result.provenance.scan_fingerprint:
        raise MeritError("scan_changed", "The case's scan is not the one that was run.", "Run the cohort again.")
    result.save(to)
    _cropSegmentation(to)
    integers = read.voxels.clip(-(2**15), 2**15 - 1).astype("int16")  # most scans are, and Slicer loads those faster
    with writable(to / "scan.nrrd") as name:
        sitk.WriteImage(read.grid.to_image(integers if (integers == read.voxels).all() else read.voxels), name)
    given = result.prevalence if result.prevalence and result.prevalence.method == "label-shift" else None
    settings = {
        "model": _find(result.model, candidates),
        "segmenter": _find(result.provenance.segmenter, candidates),
        "sliceIndex": int(case.slice) if case.slice and result.model else None,
        "prevalence": given.assumed if given else None,
    }
    mask = folder / SEGMENTATION
    corrected = mask.exists() and contents_of(folder, CASE).files[mask.name] not in (sha256(mask), UNKNOWN)
    say(json.dumps({"request": settings, "corrected": corrected}))


@app.command()
def reviewed_cohort(out: Path, cohort: Path | None = None) -> None:
    """Write the table of a reviewed batch's cases, and say where."""
    from merit_staging.batch.review import write_reviewed_cohort

    say(str(write_reviewed_cohort(out, cohort)))


@app.command()
def export_dicom(mask: Path, dicom_file: Path, to: Path) -> None:
    """Export the result.json that lies beside `mask`, if the series of `dicom_file` is its scan, and say where."""
    from merit_staging.core.output import write_new
    from merit_staging.read.mask import read_mask
    from merit_staging.read.scan import read_scan
    from merit_staging.report.dicom.write import write_dicom
    from merit_staging.report.images import Images

    result, scan = Result.load(mask.parent), read_scan(dicom_file)
    if scan.fingerprint != result.provenance.scan_fingerprint:
        cause = "The volume's voxels are not those of the DICOM series that it was loaded from."
        raise MeritError("scan_changed", cause, "Load the series again, unchanged, and run it again.")
    written = write_dicom(result, Images(scan, read_mask(mask, scan)), mask.parent)
    mark = sha256(written[0])[:8]  # each export has UIDs of its own, and so a name of its own
    files = {to / f"MERIT-{mark}-{path.name}": path.read_bytes() for path in written}
    write_new(files)
    for path in files:
        say(str(path))


def _cropSegmentation(folder: Path) -> None:
    """Slicer reads a segmentation in one piece, which at a large scan's full size would stall the window."""
    import SimpleITK as sitk

    from merit_staging.data.geometry import bounding_box
    from merit_staging.read.itk_paths import readable, writable

    if not (path := folder / SEGMENTATION).exists():
        return
    with readable(path) as name:
        whole = sitk.ReadImage(name)
    labels = sitk.GetArrayViewFromImage(whole)
    if labels.ndim != 3 or not labels.any():  # one that the user has saved may have layers
        return
    box = bounding_box(labels)[::-1]
    cropped = whole[box]
    for key in whole.GetMetaDataKeys():
        if key.endswith("_Extent"):
            cropped.SetMetaData(key, " ".join(f"0 {size - 1}" for size in cropped.GetSize()))
        elif key.startswith("Segment"):
            cropped.SetMetaData(key, whole.GetMetaData(key))
    cropped.SetMetaData("Segmentation_ReferenceImageExtentOffset", " ".join(str(side.start) for side in box))
    with writable(path) as name:
        sitk.WriteImage(cropped, name)


def _find(model: ModelInfo | None, sources: list[str]) -> str | None:
    from merit_staging.core.archive import BUNDLED

    paths = {source: BUNDLED / "demo.merit" if source == "demo" else Path(source) for source in sources if model}
    return next(
        (each for each, path in paths.items() if model and path.is_file() and sha256(path) == model.sha256), None
    )


def serve() -> None:
    """Run each line of the input, a JSON list of arguments, as a command, and report its exit status."""
    import_module("merit_staging.cli.demo")
    for line in sys.stdin:
        sys.argv[1:] = json.loads(line)
        try:
            run()
        except SystemExit as end:
            print(json.dumps({"event": "done", "status": end.code or 0}), flush=True)


if __name__ == "__main__":
    serve()
