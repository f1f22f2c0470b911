"""One case of a cohort, read."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.records import says_simulated
from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.data.cohort import MARKED_SIMULATED, Case
from merit_staging.data.scan import Grid, Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.read.mask import read_mask
from merit_staging.read.scan import read_scan, scan_of
from merit_staging.read.stack import PIXEL_MM, open_stack
from merit_staging.read.volumes import Volumes


def read_case(case: Case, sequence: str = DEFAULT_SEQUENCE) -> tuple[Scan, Segmentation | None]:
    """The scan, and the mask if the case has one."""
    scan = read_case_scan(case, sequence)
    return scan, None if case.mask is None else read_mask(case.mask, scan, case.segment)


def read_case_scan(case: Case, sequence: str = DEFAULT_SEQUENCE) -> Scan:
    if case.problem:
        raise MeritError(*case.problem.args)
    if case.image is None:
        where = f"Row {case.table_row}" if case.table_row else "The case"
        raise MeritError("case_incomplete", f"{where} has no image.", "Fill it in or remove the row.")
    scan = read_scan(case.image, case.series, sequence) if case.row is None else _stacked_slice(case.image, case.row)
    if case.simulated and not says_simulated(scan.flags):
        return replace(scan, flags=(*scan.flags, MARKED_SIMULATED))
    return scan


def _stacked_slice(path: Path, row: int) -> Scan:
    pixels = np.array(open_stack(path)[row])
    grid = Grid((*pixels.shape[::-1], 1), (PIXEL_MM,) * 3, (0.0,) * 3, tuple(np.eye(3).ravel().tolist()))
    return scan_of(Volumes(pixels[None, None], grid, flat=True))
