"""Several cores for one scan. NumPy, SciPy, ITK and ONNX Runtime release the GIL while they work on arrays."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from operator import call
from typing import Any, TypeVar

from merit_staging.core.errors import MeritError

Item = TypeVar("Item")
Value = TypeVar("Value")
_MOST_THREADS = 4  # each may hold a copy of a mask, and more would only wait for memory
_SCANS_AT_ONCE = 2  # each has threads of its own


def thread_limit() -> int:
    """OMP_NUM_THREADS, which NumPy follows too, and by which a batch shares the cores out; 0 for no limit."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0)  # it may list one for each nesting level


def in_threads(function: Callable[[Item], Value], items: Iterable[Item], most: int = _MOST_THREADS) -> list[Value]:
    """The values in the items' order, or the first item's error. A generator runs on while its items are worked on."""
    threads = min(thread_limit() or os.cpu_count() or 1, most)
    if threads == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def together(*jobs: Callable[[], Any]) -> list[Any]:
    return in_threads(call, jobs)


def each_by_name(
    function: Callable[[str], Value], names: Iterable[str], *, in_turn: bool = False
) -> tuple[dict[str, Value], dict[str, MeritError]]:
    """Work on a patient's scans side by side, and give the values and the refusals apart, in the names' order."""

    def outcome(name: str) -> Value | MeritError:
        try:
            return function(name)
        except MeritError as error:
            return error

    names = list(names)
    most = 1 if in_turn or len(names) < 2 else _SCANS_AT_ONCE
    outcomes = list(zip(names, in_threads(outcome, names, most), strict=True))
    values = {name: each for name, each in outcomes if not isinstance(each, MeritError)}
    return values, {name: each for name, each in outcomes if isinstance(each, MeritError)}
