"""A run's folder: resumed by the same command, and by no other."""

import json
from pathlib import Path
from typing import Any

from merit_staging.errors import MeritError
from merit_staging.files import write_text

FORMAT_VERSION = 1
MODEL = "model.merit"
RUN = "run.json"


def refuse_finished(folder: Path) -> None:
    if (folder / MODEL).exists():
        raise MeritError("run_finished", f"{folder} holds a finished run, which is kept.", "Give a new --out folder.")


def open_run(folder: Path, settings: dict[str, Any], data: str) -> None:
    """Start a run, or check that the one in `folder` is unfinished and has these settings and data (a digest)."""
    refuse_finished(folder)
    record = json.loads(json.dumps({"format_version": FORMAT_VERSION, "settings": settings, "data": data}))
    if not (folder / RUN).exists():
        write_text(folder / RUN, json.dumps(record, indent=1))
        return
    earlier = json.loads((folder / RUN).read_bytes())
    changed = [
        f"{name} = {value}" for name, value in earlier["settings"].items() if record["settings"].get(name) != value
    ]
    if changed or earlier["data"] != data:
        raise MeritError(
            "run_differs",
            f"{folder} holds an unfinished run with {', '.join(changed) or 'other cases, scans or labels'}.",
            "Repeat that run's command to resume it, or give a new --out folder.",
        )
