"""What the CLI module does. Slicer runs it in a process of its own, so it calls the library directly."""

import argparse
import csv
import html
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from merit_staging.core.errors import MeritError
from merit_staging.core.files import user_path
from merit_staging.core.progress import Step
from MERITStagingLib import assignments

if TYPE_CHECKING:
    from merit_staging.data.scan import Scan
    from merit_staging.inference.card import StagingCard

_PATHS = ("model", "segmenter", "out", "table", "volume", "mask", "labels", "evidence", "cohort", "returnparameterfile")
FURTHER = ("t1", "arterial", "portal", "delayed", "t2", "dwi")
RETURNED = ("status", "summary", "stage", "uncertainty", "liverVolumeMl")
Outcome = tuple[Sequence[Mapping[str, Any]], dict[str, Any]]


def parser() -> argparse.ArgumentParser:
    """The flags of CLI/MERITBatch.xml."""
    flags = argparse.ArgumentParser(prog="MERITBatch", description="Stage one scan (--volume) or a cohort (--cohort).")
    for name in (*_PATHS, *FURTHER, "prevalence"):
        flags.add_argument(f"--{name}", type=lambda text: str(user_path(text)) if text else None)
    flags.add_argument("--sequence", type=lambda text: text.strip().lower())
    flags.add_argument("--columns", default="")
    flags.add_argument("--values", default="")
    flags.add_argument("--dicom", action="store_true")
    flags.add_argument("--slice", type=int, default=-1)
    flags.add_argument("--workers", type=int, default=0)
    return flags


def main(arguments: list[str]) -> int:
    """Run the module, and return 0 even for a refusal.

    After any other exit status Slicer reads nothing, so its nodes would keep the previous patient's answer.
    """
    options = parser().parse_args(arguments)
    try:
        if bool(options.volume or options.values or _further(options)) == bool(options.cohort):
            raise MeritError("no_input", "Either one patient or a cohort is needed.", "Give one, and not both.")
        _blankImages(options)
        rows, returned = _cohort(options) if options.cohort else _oneCase(options)
    except Exception as error:
        _blankImages(options)
        reason = _reason(error)
        rows = [{"status": "refused", "reason": reason, "stage": None}]
        returned = {"status": "refused", "summary": reason}
    if options.table:
        _writeTable(Path(options.table), rows)
    if options.returnparameterfile:
        values = {name: "none" if returned.get(name) is None else str(returned[name]) for name in RETURNED}
        lines = (f"{name} = {' '.join(value.split())}\n" for name, value in values.items())
        Path(options.returnparameterfile).write_text("".join(lines), encoding="utf-8")
    print(returned["summary"], file=sys.stderr if returned["status"] == "refused" else sys.stdout)
    return 0


def _reason(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"{error}. Run MERIT Staging once, which offers to install it."
    if isinstance(error, MeritError | OSError):
        return str(error)
    traceback.print_exc()
    return "SlicerMERIT failed. Report it with the text in Slicer's error log (View, Error Log)."


def _blankImages(options: argparse.Namespace) -> None:
    """Write one empty voxel to each output image, which stands wherever there is nothing to show."""
    import SimpleITK as sitk  # it comes with Slicer

    from merit_staging.read.itk_paths import writable

    for path in filter(None, (options.labels, options.evidence)):
        with writable(Path(path)) as name:
            sitk.WriteImage(sitk.Image([1, 1, 1], sitk.sitkUInt8), name)


def _oneCase(options: argparse.Namespace) -> Outcome:
    from merit_staging import pipeline
    from merit_staging.inference.model import load_model
    from merit_staging.report import wording
    from merit_staging.report.volumes import write_image
    from merit_staging.result import Result, run_into

    chosen = None

    def work() -> Result:
        nonlocal chosen
        model, scans, masks = options.model and load_model(options.model), _further(options), {}
        if options.volume:
            chosen, scan = _statedScan(options, model.card if model else None)
            if chosen in scans:
                raise MeritError("sequence_twice", f"The sequence `{chosen}` is given twice.", "Leave one out.")
            scans, masks = {chosen: scan, **scans}, {chosen: options.mask} if options.mask else {}
        given: dict[str, Any] = {"scans": scans, "masks": masks, "values": assignments.parse(options.values)}
        given |= {"segmenter": options.segmenter, "case_folder": options.out, "progress": _progress}
        if not model:
            return pipeline.measure(**given)
        index = None if options.slice < 0 else options.slice
        return pipeline.stage(model=model, slice_index=index, prevalence=_shares(options), **given)

    result = run_into(options.out, work, inputs=(options.volume, options.mask))[0] if options.out else work()
    if (images := result.images) and chosen in (None, result.provenance.sequence):  # or they would not fit the volume
        volumes = images.segmentation.labels if images.segmentation else None, images.overlays.get("evidence")
        for path, volume in zip((options.labels, options.evidence), volumes, strict=True):
            if path and volume is not None:
                write_image(volume, images.scan.grid, path)
    row = result.row()
    returned = {name: row.get(name) for name in ("status", "stage", "uncertainty")}
    summary = " ".join([f"{wording.headline(result)}.", *wording.reliability(result), *wording.notices(result)])
    return [row], returned | {"summary": summary, "liverVolumeMl": row.get("liver_volume_ml")}


def _further(options: argparse.Namespace) -> dict[str, Any]:
    return {name: path for name in FURTHER if (path := getattr(options, name))}


def _statedScan(options: argparse.Namespace, card: "StagingCard | None") -> tuple[str, "Scan"]:
    """Read the scan, with its sequence. Slicer hands it over without its DICOM tags, so the user must say which."""
    from merit_staging.core.records import Flag
    from merit_staging.data.acquisition import DEFAULT_SEQUENCE
    from merit_staging.read.scan import read_scan

    name = options.sequence or (card.sequence if card else DEFAULT_SEQUENCE)
    if card and name not in (read := dict.fromkeys([card.sequence, *card.image_sources])):
        cause = f"The model reads the sequence {' or '.join(read)}, and not {name}."
        raise MeritError("wrong_sequence", cause, "Give that scan, or no model to measure this one.")
    scan = read_scan(options.volume, sequence=name)
    if not card or options.sequence or scan.acquisition.weighting:
        return name, scan
    message = f"The scan's sequence is not stated. If it is `{name}`, which the model reads, give that as Sequence."
    return name, replace(scan, flags=(*scan.flags, Flag(code="sequence_unstated", message=message, review=True)))


def _cohort(options: argparse.Namespace) -> Outcome:
    from merit_staging.batch.record import RESULTS_FILE
    from merit_staging.batch.run import run_batch
    from merit_staging.report.table import read_csv

    if not options.out:
        raise MeritError("no_folder", "A cohort needs a results folder.", "Choose one.")
    done = run_batch(
        options.cohort,
        options.out,
        options.model,
        columns=assignments.parse(options.columns),
        dicom=options.dicom,
        segmenter=options.segmenter,
        workers=options.workers if options.workers > 0 else None,
        prevalence=_shares(options),
        progress=_progress,
    )
    counts = f"{done.ok} ok, {done.review} to review, {done.refused} refused."
    summary = " ".join(filter(None, (counts, done.first_refusal, done.notice())))
    status = "refused" if done.refused else "review" if done.review else "ok"
    return read_csv(Path(options.out, RESULTS_FILE)), {"status": status, "summary": summary}


def _shares(options: argparse.Namespace) -> list[float] | None:
    try:
        return [float(share) for share in options.prevalence.split(",")] if options.prevalence else None
    except ValueError:
        raise MeritError(
            "bad_prevalence",
            "The prevalence is not a list of numbers.",
            "Write a share for each class, as in 40,30,15,15.",
        ) from None


def _progress(step: Step) -> None:
    comment = f"<filter-comment>{html.escape(step.message)}</filter-comment>"
    print(comment, f"<filter-progress>{step.fraction:.3f}</filter-progress>", sep="\n", flush=True)


def _writeTable(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    from merit_staging.report.table import write_csv

    write_csv(path, rows)
    if path.suffix != ".csv":  # Slicer asks for .tsv, and reads no quotes in it
        with path.open(encoding="utf-8", newline="") as file:
            lines = ["\t".join(" ".join(cell.split()) for cell in row) + "\n" for row in csv.reader(file)]
        path.write_text("".join(lines), encoding="utf-8")
