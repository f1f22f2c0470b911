"""A run's folder: resumed by the same command, and by no other."""

import json
from pathlib import Path
from typing import Any

from merit_staging.core.errors import MeritError
from merit_staging.core.files import write_text

FORMAT_VERSION = 2
MODEL = "model.merit"
RUN = "run.json"
_FREE_TO_CHANGE = ("cuda_graph", "mixed_precision")  # they concern the machine, and a run may go on on another


def claim(folder: Path) -> None:
    """Make sure, before any long work, that a run can write here and would replace nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / "splits.csv").exists() and not (folder / RUN).exists():
        raise MeritError("out_in_use", f"{folder} holds a splits.csv that is not a run's.", "Give a new --out folder.")
    if (folder / MODEL).exists():
        raise MeritError("run_finished", f"{folder} holds a finished run, which is kept.", "Give a new --out folder.")


def read_run(folder: Path) -> dict[str, Any] | None:
    """Read the record of the run in `folder`, if there is one."""
    return json.loads((folder / RUN).read_bytes()) if (folder / RUN).exists() else None


def open_run(folder: Path, settings: dict[str, Any], data: str, earlier: dict[str, Any] | None) -> None:
    """Start a run, or check that the `earlier` one in `folder` has these settings and data (a digest)."""
    claim(folder)
    record = json.loads(json.dumps({"format_version": FORMAT_VERSION, "settings": settings, "data": data}))
    earlier = earlier or record
    changed = [
        f"{name} = {value}"
        for name, value in earlier["settings"].items()
        if name not in _FREE_TO_CHANGE and record["settings"].get(name) != value
    ]
    if changed or earlier["data"] != data:
        raise MeritError(
            "run_differs",
            f"{folder} holds an unfinished run with {', '.join(changed) or 'other cases, scans or labels'}.",
            "Repeat that run's command to resume it, or give a new --out folder.",
        )
    write_text(folder / RUN, json.dumps(earlier | record, indent=1))
