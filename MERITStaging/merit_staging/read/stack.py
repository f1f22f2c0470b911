"""The MERIT authors' format: `imgs.npy` with one slice for each patient, and `labs.npy` with 0-3 for S1-S4."""

from pathlib import Path

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case, Cohort
from merit_staging.data.staging_system import SYSTEMS
from merit_staging.read.limits import check_count, check_size

PIXEL_MM = 1.5  # the paper's resolution; the files record none


def open_stack(path: Path) -> np.ndarray:
    """N x H x W, mapped and not loaded."""
    stack = _map(path, "stack of slices")
    if stack.ndim != 3 or 0 in stack.shape:
        raise MeritError(
            "cohort_unreadable", f"The stack of slices has the shape {stack.shape}.", "Save it as patients x H x W."
        )
    check_count(len(stack))
    check_size(stack.shape[1:], stack.itemsize, "scan")
    return stack


def read_stack_cohort(path: Path) -> Cohort:
    count = len(open_stack(path))
    labels_path = path.with_name(path.name.replace("imgs", "labs"))
    labelled = labels_path != path and labels_path.is_file()
    stages = _stages(labels_path, count) if labelled else [None] * count
    names = (f"slice-{row:04}" for row in range(count))
    cases = tuple(Case(name, path, name, stage=stages[row], row=row) for row, name in enumerate(names))
    stages_from = f"with the stages of {labels_path.name}" if labelled else "and no labs.npy with their stages"
    note = f"Found {count} slices, each of one patient, {stages_from}."
    return Cohort(cases, path.parent, SYSTEMS["scheuer"] if labelled else None, source=path, notes=(note,))


def _stages(path: Path, count: int) -> list[int | None]:
    labels = _map(path, "file of labels")
    if labels.size != count or not np.isin(labels, range(4)).all():
        raise MeritError(
            "stage_unknown",
            f"The file of labels does not hold one value from 0 to 3 for each of the {count} slices.",
            "Write 0 for S1, up to 3 for S4.",
        )
    return (labels.ravel().astype(int) + 1).tolist()


def _map(path: Path, what: str) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles
        if array.dtype.kind not in "iuf":
            raise ValueError(array.dtype)
    except (OSError, ValueError, EOFError) as error:
        raise MeritError(
            "cohort_unreadable",
            f"The {what} is missing, truncated or not a plain array of numbers.",
            "Save it with numpy.save, with slices of one size and no Python objects.",
        ) from error
    return array
