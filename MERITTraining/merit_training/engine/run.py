"""A run's folder: resumed by the same command, and by no other."""

import json
import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from merit_staging.core.contents import OutputKind
from merit_staging.core.errors import MeritError
from merit_staging.core.files import user_path, write_text
from merit_staging.core.output import claim

P = ParamSpec("P")
T = TypeVar("T")
FORMAT_VERSION = 2
MODEL = "model.merit"
RUN = "run.json"
# A run grows file by file, so it has no list of hashes: `run.json` identifies its settings and data.
_RUN_FOLDER = OutputKind("run", r"run\.json|splits\.csv|held_out\.csv|(.+-)?fold-\d+|member\d+", RUN, b'"settings"')
# These concern the machine, as a run may go on on another, or only the model's card.
FREE_TO_CHANGE = ("cuda_graph", "mixed_precision", "author", "licence", "citation", "protocol")


def owns_run_folder(command: Callable[P, T]) -> Callable[P, T]:
    """Make a command lock its argument `out` before any work, and refuse a folder where it would replace something."""

    @wraps(command)
    def guarded(*arguments: P.args, **options: P.kwargs) -> T:
        call = signature(command).bind(*arguments, **options)
        folder = call.arguments["out"] = user_path(call.arguments["out"])
        follows = os.environ.get("WORLD_SIZE", "1") != "1" and os.environ.get("RANK", "0") != "0"
        with nullcontext() if follows else claim(folder, _RUN_FOLDER):  # of torchrun's processes, only one writes
            if (folder / MODEL).exists():
                cause = f"{folder} holds a finished run, which is kept."
                raise MeritError("run_finished", cause, "Give a new --out folder.")
            return command(*call.args, **call.kwargs)

    return guarded


def read_run(folder: Path) -> dict[str, Any] | None:
    """Read the record of the run in `folder`, if there is one."""
    try:
        return json.loads((folder / RUN).read_bytes()) if (folder / RUN).exists() else None
    except ValueError as error:
        raise MeritError("run_damaged", f"The run's {RUN} is damaged.", "Give a new --out folder.") from error


def open_run(folder: Path, settings: dict[str, Any], data: str, earlier: dict[str, Any] | None) -> None:
    """Start a run, or check that the `earlier` one in `folder` has these settings and data (a digest)."""
    record = json.loads(json.dumps({"format_version": FORMAT_VERSION, "settings": settings, "data": data}))
    earlier = earlier or record
    changed = [
        f"{name} = {value}"
        for name, value in earlier["settings"].items()
        if name not in FREE_TO_CHANGE and record["settings"].get(name) != value
    ]
    if changed or earlier["data"] != data:
        raise MeritError(
            "run_differs",
            f"{folder} holds an unfinished run with {', '.join(changed) or 'other cases, scans or labels'}.",
            "Repeat that run's command to resume it, or give a new --out folder.",
        )
    write_text(folder / RUN, json.dumps(earlier | record, indent=1))
