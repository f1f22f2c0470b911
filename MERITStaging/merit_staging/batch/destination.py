"""A batch's folder: what it writes there, and the inputs that it must not replace."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from merit_staging.batch.challenge import LIFS_FILE, SIMULATED_LIFS_FILE
from merit_staging.batch.record import INDEX_FILE, RECORD_FILE, RESULTS_FILE
from merit_staging.core.contents import OutputKind
from merit_staging.core.errors import MeritError
from merit_staging.core.output import check
from merit_staging.data.cohort import Cohort
from merit_staging.read.formats import dicom_candidates, image_format, is_dicom
from merit_staging.report.folder import CASE

_FILES = (RECORD_FILE, RESULTS_FILE, INDEX_FILE, LIFS_FILE, SIMULATED_LIFS_FILE)
BATCH = OutputKind("batch", "|".join(map(re.escape, _FILES)), RECORD_FILE, b'"finished"')


def check_destination(out: Path, folders: Sequence[str], cohort: Cohort, source: Path | None) -> None:
    """Refuse a batch that would write over its own inputs, or that cannot have one of its cases' folders."""
    if source and source.resolve() in (out, *(out / name for name in _FILES)):
        raise _in_use("it is where the cohort lies", "Choose another --out folder.")
    targets = {(out / name).resolve() for name in folders}
    for case in cohort.cases:
        for path in map(Path.resolve, case.paths):
            if path in targets or (path.parent in targets and re.fullmatch(CASE.names, path.name)):
                why = f"the scan or mask of case {case.name} is among the results, and would be overwritten"
                raise _in_use(why, "Give a copy of it under another name, or choose another --out folder.")
    for name in folders:
        check(out / name, CASE)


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


def _in_use(why: str, remedy: str) -> MeritError:
    return MeritError("out_in_use", f"The batch cannot write to that folder: {why}.", remedy)
