"""The same work on a Dask cluster, whose workers must have SlicerMERIT and see the same paths."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from merit_staging.core.errors import MeritError
from merit_staging.core.worker import CRASHED, Outcomes, attempt

C = TypeVar("C")
T = TypeVar("T")
_CONNECT_SECONDS = 10
_AHEAD = 256  # cases submitted beyond the cluster's threads, so that an adaptive cluster sees the demand


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise MeritError(
            "no_dask", "--scheduler needs Dask.", 'In the SlicerMERIT folder: pip install ".[cluster]"'
        ) from error
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "Give the address that `dask scheduler` prints."
        raise MeritError("no_scheduler", f"No Dask scheduler answers at {address}.", remedy) from error


def on_cluster(function: Callable[[C], T], cases: Sequence[C], address: str) -> Outcomes[T]:
    """Dask blames every task of a dead worker, so those tasks are run again at the end, each on its own."""
    from distributed import as_completed

    with connect(address) as client:
        waiting, running, suspects = deque(enumerate(cases)), {}, []
        finished = as_completed(loop=client.loop)

        def submit() -> None:
            index, case = waiting.popleft()
            future = client.submit(attempt, function, case, pure=False, priority=-index)
            running[future.key] = index
            finished.add(future)

        for _ in range(min(len(cases), sum(client.nthreads().values()) + _AHEAD)):
            submit()
        for future in finished:
            index = running.pop(future.key)
            if waiting:
                submit()
            if (outcome := _result(future)) is CRASHED:
                suspects.append(index)
            else:
                yield index, outcome
        for index in suspects:
            yield index, _result(client.submit(attempt, function, cases[index], pure=False))


def _result(future: Any) -> Any:
    """`attempt` catches what a case raises, so anything else is the cluster's own trouble."""
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return CRASHED
    except Exception as error:
        raise MeritError(
            "cluster_failed",
            f"The cluster could not run the job ({type(error).__name__}).",
            "Check that it is up and has this release of SlicerMERIT, then run the same command again.",
        ) from error
