"""Running one function over many cases, so that even a crash or a hang costs only its own case."""

import os
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Progress, Step, silent
from merit_staging.core.worker import CRASHED, Outcomes, attempt, follow_parent

C = TypeVar("C")
T = TypeVar("T")
_BYTES_PER_WORKER = 2 * 2**30
_CASES_PER_WORKER = 3  # with fewer, starting a worker costs more than it saves
_LIMIT_MINUTES = 30  # for one case, which takes seconds
_TURN_SECONDS = 10
_TIMED_OUT = MeritError(
    "timed_out",
    f"The case was stopped after {_LIMIT_MINUTES} minutes, the limit.",
    "Check that its drive answers, then run the same command again, with fewer --workers if it recurs.",
)


def map_cases(
    function: Callable[[C], T],
    cases: Sequence[C],
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    *,
    isolate: bool = False,
) -> Iterator[tuple[C, T | MeritError]]:
    """Yield each case, in order, with its value or its error.

    One worker runs in this very process, where a crash is fatal and there is no time limit, unless `isolate` is set.
    """
    if not cases:
        return
    workers = min(workers or default_workers(len(cases)), len(cases))
    if scheduler:
        from merit_staging.core.cluster import on_cluster

        outcomes = on_cluster(function, cases, scheduler)
    elif workers > 1 or isolate:
        outcomes = _in_processes(function, cases, workers)
    else:
        outcomes = ((index, attempt(function, case)) for index, case in enumerate(cases))
    early: dict[int, T | MeritError] = {}
    turn = 0
    with closing(outcomes):
        for done, (index, outcome) in enumerate(outcomes, 1):
            progress(Step(f"{done} of {len(cases)} cases", done / len(cases)))
            early[index] = outcome
            while turn in early:
                yield cases[turn], early.pop(turn)
                turn += 1


def default_workers(cases: int, model_bytes: int = 0) -> int:
    """One for each core, as far as the free memory and the number of cases allow."""
    if cases <= _CASES_PER_WORKER:
        return 1
    import loky
    import psutil

    by_memory = psutil.virtual_memory().available // (_BYTES_PER_WORKER + 2 * model_bytes)
    return max(1, min(loky.cpu_count(), by_memory, -(-cases // _CASES_PER_WORKER)))


def _in_processes(function: Callable[[C], T], cases: Sequence[C], workers: int) -> Outcomes[T]:
    """Each worker is a pool of its own: a death breaks a whole pool, and this way names the case that caused it.

    loky, unlike multiprocessing, does not run the caller's main script again in the worker.
    """
    import loky

    _bypass_launcher()
    # loky replaces a worker that has grown, as one does on its first large scan, and calls that a leak.
    warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs", UserWarning)
    threads = str(max(1, loky.cpu_count() // workers))
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
    env = dict.fromkeys(names, threads)
    waiting = deque(enumerate(cases))
    running: dict[Future, tuple[int, Any, float]] = {}  # the case's index, its pool and its deadline
    pools: list[Any] = []
    waited = 0.0  # counted in short turns, so that hours of sleep or suspension count as one

    def submit(pool: Any = None) -> None:
        if pool is None:
            pool = loky.ProcessPoolExecutor(1, initializer=follow_parent, initargs=(os.getpid(),), env=env)
            pools.append(pool)
        try:
            future = pool.submit(attempt, function, waiting[0][1])
        except BrokenExecutor:  # it died, on its last case or while idle
            submit()
        else:
            running[future] = waiting.popleft()[0], pool, waited + 60 * _LIMIT_MINUTES

    try:
        for _ in range(workers):
            submit()
        while running:
            oldest, started = next(iter(running)), time.monotonic()
            done = wait(running, _TURN_SECONDS, FIRST_COMPLETED).done
            waited += min(time.monotonic() - started, _TURN_SECONDS)
            if (future := oldest if running[oldest][2] <= waited else next(iter(done), None)) is None:
                continue
            index, pool, _ = running.pop(future)
            if future.done():
                outcome = CRASHED if isinstance(future.exception(), BrokenExecutor) else future.result()
            else:
                pool.shutdown(kill_workers=True)
                outcome, pool = _TIMED_OUT, None
            if waiting:
                submit(pool)
            yield index, outcome
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _bypass_launcher() -> None:
    """On Windows, a worker is handed its pipes by process, so it must be Python itself and not Slicer's launcher.

    loky has no setter for that: it takes `sys.executable` as its `spawn` module is first imported.
    """
    launcher = sys.executable
    if Path(launcher).stem == "PythonSlicer" and (real := Path(launcher).with_stem("python-real")).is_file():
        sys.executable = str(real)
        try:
            import_module("loky.backend.spawn")
        finally:
            sys.executable = launcher
