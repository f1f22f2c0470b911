"""What the CLI module does. Slicer runs it in a process of its own, so it calls the library directly."""

import argparse
import csv
import html
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from merit_staging.core.errors import MeritError
from merit_staging.core.files import user_path
from merit_staging.core.progress import Step

_PATHS = ("model", "segmenter", "out", "table", "volume", "mask", "labels", "evidence", "cohort", "returnparameterfile")
RETURNED = ("status", "summary", "stage", "uncertainty", "liverVolumeMl")
Outcome = tuple[Sequence[Mapping[str, Any]], dict[str, Any]]


def parser() -> argparse.ArgumentParser:
    """The flags of CLI/MERITBatch.xml."""
    flags = argparse.ArgumentParser(prog="MERITBatch", description="Stage one scan (--volume) or a cohort (--cohort).")
    for name in (*_PATHS, "prevalence"):  # Slicer's folder button gives "." until a folder is chosen
        flags.add_argument(f"--{name}", type=lambda text: None if text in ("", ".") else str(user_path(text)))
    flags.add_argument("--slice", type=int, default=-1)
    flags.add_argument("--workers", type=int, default=0)
    return flags


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    try:
        if bool(options.volume) == bool(options.cohort):
            raise MeritError("no_input", "Either a scan or a cohort is needed.", "Give one, and not both.")
        rows, returned = _oneCase(options) if options.volume else _cohort(options)
        if options.table:
            _writeTable(Path(options.table), rows)
    except (MeritError, OSError) as error:
        returned = {"status": "refused", "summary": error}
    except ModuleNotFoundError as error:
        returned = {"status": "refused", "summary": f"{error}. Run MERIT Staging once, which offers to install it."}
    if options.returnparameterfile:
        values = {name: "none" if returned.get(name) is None else str(returned[name]) for name in RETURNED}
        lines = (f"{name} = {' '.join(value.split())}\n" for name, value in values.items())
        Path(options.returnparameterfile).write_text("".join(lines), encoding="utf-8")
    refused = returned["status"] == "refused"
    print(returned["summary"], file=sys.stderr if refused else sys.stdout)
    return int(refused)


def _oneCase(options: argparse.Namespace) -> Outcome:
    import numpy as np

    from merit_staging import pipeline
    from merit_staging.report import wording
    from merit_staging.report.volumes import write_image
    from merit_staging.result import Result, run_into

    def work() -> Result:
        shared = {
            "mask": options.mask,
            "segmenter": options.segmenter,
            "case_folder": options.out,
            "progress": _progress,
        }
        if not options.model:
            return pipeline.measure(options.volume, **shared)
        index = None if options.slice < 0 else options.slice
        return pipeline.stage(options.volume, options.model, slice_index=index, prevalence=_shares(options), **shared)

    result = run_into(options.out, work, inputs=(options.volume, options.mask))[0] if options.out else work()
    images = result.images
    assert images
    volumes = images.segmentation.labels if images.segmentation else None, images.overlays.get("evidence")
    for path, volume in zip((options.labels, options.evidence), volumes, strict=True):
        if path:  # zeros where there is none, or the output node would keep an earlier case's
            write_image(
                np.zeros(images.scan.voxels.shape, np.uint8) if volume is None else volume, images.scan.grid, path
            )
    row = result.row()
    returned = {name: row.get(name) for name in ("status", "stage", "uncertainty")}
    summary = " ".join([f"{wording.headline(result)}.", *wording.reliability(result), *wording.notices(result)])
    return [row], returned | {"summary": summary, "liverVolumeMl": row.get("liver_volume_ml")}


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
