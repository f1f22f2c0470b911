"""The panel's worker, which stays warm between its short jobs on one case or model. It imports no Slicer."""

import json
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from merit_staging import pipeline
from merit_staging.cli.app import app, progress_bar, run, say
from merit_staging.core.archive import BUNDLED
from merit_staging.core.contents import UNKNOWN, contents_of
from merit_staging.core.errors import MeritError
from merit_staging.core.files import sha256
from merit_staging.core.output import write_new
from merit_staging.core.records import ModelInfo
from merit_staging.data.acquisition import DEFAULT_SEQUENCE, Acquisition
from merit_staging.data.cohort import Case
from merit_staging.data.geometry import bounding_box
from merit_staging.data.measurements import ENHANCEMENT
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import ORGANS, Region, Segmentation
from merit_staging.inference.model import load_model
from merit_staging.inference.variables import VALUES
from merit_staging.measurements.serum import INPUT_NAMES
from merit_staging.measurements.subject import PRE_CONTRAST
from merit_staging.read.itk_paths import readable, writable
from merit_staging.read.mask import read_labels, read_mask
from merit_staging.read.scan import read_scan
from merit_staging.read.subject import Wanted, subject_of
from merit_staging.read.values import value_name
from merit_staging.report.folder import CASE, SEGMENTATION
from merit_staging.report.images import Images
from merit_staging.result import Result


@app.command()
def report(folder: Path) -> None:
    """Write report.html from a folder's result.json and pictures.json."""
    Result.load(folder).save(folder)


@app.command()
def run_case(folder: Path) -> None:
    """Stage or measure the patient of a folder's `job.json`, into its subfolder `case`. The first scan leads."""
    job = json.loads((folder / "job.json").read_bytes())
    model = job["model"] and load_model(job["model"])
    main = job["scans"][0]["sequence"] or (model.card.sequence if model else DEFAULT_SEQUENCE)
    scans = {each["sequence"] or main: _scan(each, main) for each in job["scans"]}
    if len(scans) < len(job["scans"]):
        raise MeritError("sequence_twice", f"The sequence `{main}` is given twice.", "Leave one out.")
    masks = {main: _mask(job, scans[main], folder)} if "mask" in job else {}
    with progress_bar() as progress:
        given: dict[str, Any] = {"scans": scans, "masks": masks, "values": job["values"], "segmenter": job["segmenter"]}
        if model:
            chosen = {name: job[name] for name in ("slice_index", "prevalence")}
            result = pipeline.stage(model=model, progress=progress, **given, **chosen)
        else:
            result = pipeline.measure(progress=progress, **given)
    if (lead := result.provenance.sequence) != main:  # its mask and overlays would be drawn on the wrong scan
        why = "".join(f" {source.reason}" for source in result.sources if source.name == main and source.reason)
        cause = f"The answer does not rest on the chosen scan, `{main}`.{why}"
        raise MeritError(
            "other_scan_leads", cause, f"Choose the sequence `{lead}` as the scan." if lead else "Mend it."
        )
    result.save(folder / "case")
    _cropSegmentation(folder / "case")


def _mask(job: dict[str, Any], scan: Scan, folder: Path) -> Segmentation:
    """Read the job's mask, with any Couinaud segments. A spleen that the user has taken out of a result stays out."""
    mask = read_mask(job["mask"], scan, job["segment"])
    if "parts" in job:
        labels = read_labels(folder / "parts.nrrd", scan)
        parts = ((name, labels == number) for number, name in enumerate(job["parts"], 1))
        mask = replace(mask, further={name: Region.of(inside) for name, inside in parts if inside.any()})
    return replace(mask, drawn=frozenset(ORGANS)) if job["is_correction"] else mask


def _scan(given: dict[str, Any], main: str) -> Scan:
    """Read the scene's voxels, with the acquisition that a batch found or that the volume's DICOM file states."""
    scan = read_scan(given["path"], sequence=given["sequence"] or main)
    if given["dicom_file"]:
        from merit_staging.read.dicom.load import acquisition_of

        return replace(scan, acquisition=acquisition_of(Path(given["dicom_file"])))
    return replace(scan, acquisition=Acquisition.model_validate_json(given["acquisition"] or "{}"))


@app.command()
def open_case(folder: Path, to: Path, candidates: list[str], cohort: Path | None = None) -> None:
    """Copy a batch's case, with its scans as the batch read them, and say which settings gave its result."""
    from merit_staging.batch.worklist import read_worklist

    result = Result.load(folder)
    case = next(entry.case for entry in read_worklist(folder.parent, cohort) if entry.folder.name == folder.name)
    if not case or not result.provenance.scan_fingerprint:
        raise MeritError("case_missing", "The case has no scan that can be found.", "Choose the cohort that was run.")
    model = _find(result.model, candidates)
    card = load_model(model).card if model else None
    scans = _scansOf(case, result, card.sequence if card else None)
    result.save(to)
    _cropSegmentation(to)
    for number, scan in enumerate(scans.values()):
        integers = scan.voxels.clip(-(2**15), 2**15 - 1).astype("int16")  # most are, and Slicer loads those faster
        with writable(to / f"scan{number}.nrrd") as name:
            sitk.WriteImage(scan.grid.to_image(integers if (integers == scan.voxels).all() else scan.voxels), name)
    lead, *further = scans
    given = result.prevalence if result.prevalence and result.prevalence.method == "label-shift" else None
    used = {*INPUT_NAMES, *(card.variables if card else ())}
    request = {
        "model": model,
        "segmenter": _find(result.provenance.segmenter, candidates),
        "sliceIndex": int(case.slice) if case.slice and result.model else None,
        "prevalence": given.assumed if given else None,
        "sequence": lead if card and lead != card.sequence else None,
        "values": {name: text for name, text in case.columns.items() if text and value_name(name) in used},
    }
    mask = folder / SEGMENTATION
    corrected = mask.exists() and contents_of(folder, CASE).files[mask.name] not in (sha256(mask), UNKNOWN)
    say(json.dumps({"request": request, "further": further, "corrected": corrected}))


def _scansOf(case: Case, result: Result, main: str | None) -> dict[str, Scan]:
    """Read the scans that a result rests on, the leading one first. `main` is what the cohort's plain image is."""
    lead, acquisition = result.provenance.sequence or main or DEFAULT_SEQUENCE, result.provenance.acquisition
    main = main or (DEFAULT_SEQUENCE if case.image and lead in case.scans else lead)
    if acquisition and lead == main:
        case = replace(case, series=acquisition.series)
    used = [source.name for source in result.sources if source.status != "absent" and source.name != VALUES]
    names = [lead, *used, *[PRE_CONTRAST] * bool(result.measurements.get(ENHANCEMENT))]
    bare = replace(case.without_stage_problem(), mask=None)
    subject = subject_of(bare, Wanted(main, dict.fromkeys(names, ())))
    if lead in subject.unread:
        raise subject.unread[lead]
    if lead not in subject.scans or subject.scans[lead].fingerprint != result.provenance.scan_fingerprint:
        raise MeritError("scan_changed", "The case's scan is not the one that was run.", "Run the cohort again.")
    return {name: subject.scans[name] for name in names if name in subject.scans}


@app.command()
def reviewed_cohort(out: Path, cohort: Path | None = None) -> None:
    """Write the table of a reviewed batch's cases, and say where."""
    from merit_staging.batch.review import write_reviewed_cohort

    say(str(write_reviewed_cohort(out, cohort)))


@app.command()
def export_dicom(mask: Path, dicom_file: Path, to: Path) -> None:
    """Export the result.json that lies beside `mask`, if the series of `dicom_file` is its scan, and say where."""
    from merit_staging.report.dicom.write import write_dicom

    result, scan = Result.load(mask.parent), read_scan(dicom_file)
    if scan.fingerprint != result.provenance.scan_fingerprint:
        cause = "The volume's voxels are not those of the DICOM series that it was loaded from."
        raise MeritError("scan_changed", cause, "Load the series again, unchanged, and run it again.")
    written = write_dicom(result, Images(scan, read_mask(mask, scan, further=True)), mask.parent)
    mark = sha256(written[0])[:8]  # each export has UIDs of its own, and so a name of its own
    files = {to / f"MERIT-{mark}-{path.name}": path.read_bytes() for path in written}
    write_new(files)
    for path in files:
        say(str(path))


def _cropSegmentation(folder: Path) -> None:
    """Slicer reads a segmentation in one piece, which at a large scan's full size would stall the window."""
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
    paths = {source: BUNDLED / "demo.merit" if source == "demo" else Path(source) for source in sources if model}
    return next(
        (each for each, path in paths.items() if model and path.is_file() and sha256(path) == model.sha256), None
    )


def serve() -> None:
    """Run each line of the input, a JSON list of arguments, as a command, and report its exit status."""
    import_module("merit_staging.cli.demo")  # and with it `card`
    for line in sys.stdin:
        sys.argv[1:] = json.loads(line)
        try:
            run()
        except SystemExit as end:
            print(json.dumps({"event": "done", "status": end.code or 0}), flush=True)


if __name__ == "__main__":
    serve()
