"""What runs inside a worker, here or on a cluster."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Generator
from typing import TypeVar

from merit_staging.core.errors import MeritError, memory_explained

C = TypeVar("C")
T = TypeVar("T")
Outcomes = Generator[tuple[int, T | MeritError], None, None]  # by the case's index, as they finish
CRASHED = MeritError(
    "worker_crashed",
    "The worker process died on this case, perhaps for lack of memory.",
    "Run the same command again, with fewer --workers if it recurs.",
)


def attempt(function: Callable[[C], T], case: C) -> T | MeritError:
    """Whatever goes wrong costs this case alone."""
    try:
        with memory_explained("Run it again with fewer --workers, or on a machine with more memory."):
            return function(case)
    except Exception as error:
        return as_refusal(error)


def as_refusal(error: Exception) -> MeritError:
    """Word any error as a case's refusal. Other errors' own text is dropped, as it may hold paths."""
    if isinstance(error, MeritError):
        return MeritError(*error.args)  # without the traceback, which keeps the scan in memory
    if isinstance(error, OSError):
        cause = f"A file could not be read or written ({error.strerror or type(error).__name__})."
        return MeritError("file_error", cause, "Check permissions and the free disk space, then run it again.")
    return MeritError("internal_error", _where(error), "Please report it, with the output of `merit doctor`.")


def _where(error: Exception) -> str:
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    return f"The case failed with an unexpected {type(error).__name__} in {frame.f_globals.get('__name__')}:{line}."


def follow_parent(pid: int) -> None:
    """End this process when its parent is gone, even if that was killed outright."""
    import psutil

    def watch() -> None:
        try:
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
