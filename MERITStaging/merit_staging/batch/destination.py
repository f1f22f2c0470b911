"""A batch's folder: what it writes there, and the inputs that it must not replace."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from merit_staging.batch.private import PRIVATE_FILE
from merit_staging.batch.record import INDEX_FILE, RECORD_FILE, RESULTS_FILE
from merit_staging.core.contents import OutputKind
from merit_staging.core.errors import MeritError
from merit_staging.core.output import check
from merit_staging.data.cohort import Cohort
from merit_staging.report.folder import CASE

_FILES = (RECORD_FILE, RESULTS_FILE, INDEX_FILE, PRIVATE_FILE)
BATCH = OutputKind("batch", "|".join(map(re.escape, _FILES)), RECORD_FILE, b'"finished"')


def check_destination(out: Path, folders: Sequence[str], cohort: Cohort) -> None:
    """Refuse a batch that would write over its own inputs, or that cannot have one of its cases' folders."""
    if cohort.source and cohort.source.resolve() in (out, *(out / name for name in _FILES)):
        raise _in_use("it is where the cohort lies", "Choose another --out folder.")
    targets = {(out / name).resolve() for name in folders}
    for case in cohort.cases:
        for path in map(Path.resolve, case.paths):
            if path in targets or (path.parent in targets and re.fullmatch(CASE.names, path.name)):
                why = f"the scan or mask of case {case.name} is among the results, and would be overwritten"
                raise _in_use(why, "Give a copy of it under another name, or choose another --out folder.")
    for name in folders:
        check(out / name, CASE)


def count_left_over(out: Path, folders: Sequence[str]) -> int:
    """Count the folders of earlier runs that are no case of this one. They may bear names that this one withholds."""
    current = {name.casefold() for name in folders}
    others = (path for path in out.iterdir() if path.name.casefold() not in current and path.is_dir())
    return sum(any(os.path.lexists(path / name) for name in (CASE.last, RESULTS_FILE)) for path in others)


def _in_use(why: str, remedy: str) -> MeritError:
    return MeritError("out_in_use", f"The batch cannot write to that folder: {why}.", remedy)
