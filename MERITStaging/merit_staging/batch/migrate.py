"""Open a batch of format 1, whose `batch.json` held the way to the cohort and whose cases had their folders' names."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from merit_staging.batch.private import PRIVATE_EARLIER, PrivatePaths
from merit_staging.batch.record import RECORD_FILE, RESULTS_FILE
from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case, Cohort
from merit_staging.read.formats import dicom_candidates, image_stem, is_dicom
from merit_staging.report.table import read_csv


def private_paths(out: Path) -> PrivatePaths | None:
    """Read the way to the cohort from `batch.json`; None unless the batch is of format 1."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        way = json.loads((out / RECORD_FILE).read_bytes())["cohort"]
        return PrivatePaths((out / way).resolve() if way else None)
    return None


def cases_by_former_folder(out: Path, cohort: Cohort) -> dict[str, Case]:
    """Find the cases that now have pseudonyms, by the folders in which format 1 left their results."""
    if cohort.source != cohort.folder or private_paths(out) is None:
        return {}
    try:
        folders = {row["case"]: Path(row["folder"]).name for row in read_csv(out / RESULTS_FILE)}
    except (OSError, ValueError, KeyError):  # unfinished
        return {}
    found: dict[str, Case] = {}
    for case in cohort.cases:
        unclaimed = (folders.pop(name) for name in _former_names(case, cohort.folder) if name in folders)
        if case.name not in folders and (folder := next(unclaimed, None)):
            found[folder] = case
    return found


def rename_folders(out: Path, cohort: Cohort, folders: Sequence[str]) -> None:
    """Give each case's folder its new name, which keeps any mask that was corrected in it with its case."""
    new = {case.name: folder for case, folder in zip(cohort.cases, folders, strict=True)}
    for former, case in cases_by_former_folder(out, cohort).items():
        with suppress(OSError):  # it then stays, and is counted as left over
            if not (out / new[case.name]).exists():
                (out / former).rename(out / new[case.name])


def mark_private(kept: Sequence[Path]) -> None:
    """Rename the folder in which tables of format 1 were kept apart: they hold paths, and may name patients.

    They are not deleted, since nothing says whether the user has added notes to them.
    """
    for folder in kept:
        if private_paths(folder):
            with suppress(OSError):  # it then stays, and is counted as left over
                folder.rename(folder.with_name(PRIVATE_EARLIER))


def _former_names(case: Case, root: Path) -> Iterator[str]:
    if case.image is None:
        return
    place = case.image.relative_to(root)
    yield place.as_posix() if place.name else root.name
    if not case.image.is_dir():
        yield from (place.with_name(image_stem(place)).as_posix(), place.parent.as_posix(), case.image.parent.name)
        return
    from merit_staging.read.dicom.identity import study_of

    with suppress(MeritError, OSError):
        if study := study_of(filter(is_dicom, dicom_candidates(case.image))):
            text = f"{study.uid}/{place.as_posix()}"
            yield f"study-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"
