"""The `merit` command's frame: progress, messages and exit status, for a terminal or for Slicer."""

import atexit
import codecs
import gc
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.progress import Progress, Step
from merit_staging.core.version import __version__

app = typer.Typer(
    name="merit",
    help="Stage liver fibrosis from MRI and blood values, with how far to trust each answer. Research use only.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Out = Annotated[Path, typer.Option("--out", help="Folder to write to.")]


def _version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _main(version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False) -> None:
    pass


def _as_events() -> bool:
    """With MERIT_EVENTS=1, all output is one JSON object a line on stdout: how Slicer follows a job."""
    return os.environ.get("MERIT_EVENTS") == "1"


def _emit(event: str, **content: Any) -> None:
    print(json.dumps({"event": event, **content}), flush=True)


def say(text: str) -> None:
    if _as_events():
        _emit("message", message=text)
    else:
        typer.echo(text)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if _as_events():
        yield lambda step: _emit("progress", message=step.message, fraction=step.fraction, details=dict(step.details))
        return
    from rich import console, progress

    terminal = console.Console(stderr=True)
    text = progress.TextColumn("{task.description}", markup=False)
    columns = text, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
        task = bar.add_task("", total=1)

        def show(step: Step) -> None:
            bar.update(task, description=step.message, completed=step.fraction)
            if step.details:  # milestones stay on screen, and reach a log file too
                terminal.print(step.message, markup=False, highlight=False, soft_wrap=True)

        yield show


@contextmanager
def gc_paused() -> Iterator[None]:
    """Import without collecting garbage, which would take a tenth of the time and find none."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def run() -> None:
    """Exit with 0 when done, 1 when an input was refused and 2 on wrong usage."""
    atexit.register(gc.freeze)  # or Python would spend a tenth of a second collecting garbage on its way out
    sys.setswitchinterval(0.0005)  # or a thread that comes back from NumPy would wait 5 ms for its turn
    codecs.register_error("merit", _spelt_out)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows it is cp1252, which lacks "≥" among others
            stream.reconfigure(errors="merit")
    try:
        with memory_explained():
            app(prog_name="merit")
    except MeritError as error:
        _refuse(error)
    except OSError as error:
        from merit_staging.core.worker import as_refusal

        _refuse(as_refusal(error))


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("≥", ">=").replace("≤", "<=")
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _refuse(error: MeritError) -> None:
    if _as_events():
        _emit("error", code=error.code, cause=error.cause, remedy=error.remedy)
    else:
        typer.echo(f"merit: {error}", err=True)
    sys.exit(1)
