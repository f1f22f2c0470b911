"""Making sure that a batch overwrites nothing but its own earlier results."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from merit_staging.batch.challenge import LIFS_FILE, SIMULATED_LIFS_FILE
from merit_staging.batch.record import INDEX_FILE, RECORD_FILE, RESULTS_FILE, Batch
from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Cohort
from merit_staging.read.formats import dicom_candidates, image_format, is_dicom
from merit_staging.read.input_hash import STAMP

TABLES = (RESULTS_FILE, INDEX_FILE, LIFS_FILE, SIMULATED_LIFS_FILE)


def check_destination(out: Path, folders: Sequence[str], cohort: Cohort, source: Path | None) -> None:
    if source and source.resolve() in (out, *(out / name for name in TABLES)):
        raise _in_use("it is where the cohort lies")
    if not _is_ours(out):
        for name in (RECORD_FILE, *TABLES):
            if (out / name).exists():
                raise _in_use(f"it holds a {name} that `merit batch` did not write")
    targets = {out / name for name in folders}
    for folder in targets:
        if folder.exists() and not (folder / STAMP).exists() and not _is_empty(folder):
            raise _in_use(f"it holds a {folder.name} that `merit batch` did not write")
    for case in cohort.cases:
        for path in map(Path.resolve, case.paths):
            if targets.intersection([path, *path.parents]):
                raise _in_use(f"the scan or mask of case {case.name} lies among the results, and would be overwritten")


def way_to_cohort(out: Path, cohort: Cohort, source: Path | None) -> str | None:
    """The cohort's path from `out`, unless it bears the name of a patient, as one study's own folder may."""
    if source is None:
        return None
    try:
        way = Path(os.path.relpath(source.resolve(), out)).as_posix()
    except ValueError:  # on another drive
        way = source.resolve().as_posix()
    first = cohort.cases[0]
    if first.image and first.row is None and first.image.exists() and not image_format(first.image):
        from merit_staging.read.dicom.identity import study_of

        with suppress(MeritError, OSError):
            study = study_of(filter(is_dicom, dicom_candidates(first.image)))
            return None if study and study.is_named_in(way) else way
        return None
    return way.encode(errors="replace").decode()


def _is_ours(out: Path) -> bool:
    try:
        return "finished" in Batch.model_validate_json((out / RECORD_FILE).read_bytes()).model_fields_set
    except (OSError, ValueError):
        return False


def _is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(path.name.startswith(".partial-") for path in folder.iterdir())


def _in_use(why: str) -> MeritError:
    return MeritError("out_in_use", f"The batch cannot write to that folder: {why}.", "Give another folder as --out.")
