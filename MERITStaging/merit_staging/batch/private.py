"""`private-paths.csv`: the way back from a batch to its scans, and the only file of it that holds paths."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from merit_staging.data.cohort import Cohort
from merit_staging.report.table import read_csv, write_csv

PRIVATE_FILE = "private-paths.csv"
PRIVATE_EARLIER = "private-earlier"


@dataclass(frozen=True)
class PrivatePaths:
    """The cohort that a batch ran on, what `--column` said of it, and the scans of cases that no table lists."""

    cohort: Path | None = None
    choices: dict[str, str | None] = field(default_factory=dict)
    scans: dict[str, Path] = field(default_factory=dict)


def write_private(folder: Path, out: Path, cohort: Cohort) -> None:
    """Write the file into `folder`, with paths from `out`, so that a cohort and its results can move together."""
    whole = {"cohort": _way(out, cohort.source), "columns": json.dumps(dict(cohort.choices), ensure_ascii=False)}
    is_table = cohort.source and cohort.source.is_file()
    scans = [] if is_table else [{"case": case.name, "scan": _way(out, case.image)} for case in cohort.cases]
    write_csv(folder / PRIVATE_FILE, [scan | whole for scan in scans or [{}]], ("case", "scan"))


def read_private(out: Path) -> PrivatePaths | None:
    """None where the file was left out, as it should be of a batch that is shared."""
    try:
        rows = read_csv(out / PRIVATE_FILE)
        cohort = (out / rows[0]["cohort"]).resolve() if rows[0]["cohort"] else None
        scans = {row["case"]: (out / row["scan"]).resolve() for row in rows if row["scan"]}
        return PrivatePaths(cohort, dict(json.loads(rows[0]["columns"])), scans)
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _way(out: Path, path: Path | None) -> str | None:
    if path is None:
        return None
    try:
        return Path(os.path.relpath(path.resolve(), out)).as_posix()
    except ValueError:  # on another drive
        return path.resolve().as_posix()
