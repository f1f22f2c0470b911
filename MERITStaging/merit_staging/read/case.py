"""One case of a cohort, read."""

from pathlib import Path

import numpy as np

from merit_staging.cohort import Case
from merit_staging.errors import MeritError
from merit_staging.read.mask import read_mask
from merit_staging.read.scan import read_scan, scan_of
from merit_staging.read.stack import PIXEL_MM, open_stack
from merit_staging.read.volumes import Volumes
from merit_staging.scan import Grid, Scan
from merit_staging.segment.segmentation import Segmentation


def read_case(case: Case) -> tuple[Scan, Segmentation | None]:
    """The scan, and the mask if the case has one, with the case's `segment` column as its --segment."""
    scan = read_case_scan(case)
    return scan, None if case.mask is None else read_mask(case.mask, scan, case.columns.get("segment"))


def read_case_scan(case: Case) -> Scan:
    if case.problem:
        raise MeritError(*case.problem.args)
    return read_scan(case.image, case.series) if case.row is None else _stacked_slice(case.image, case.row)


def _stacked_slice(path: Path, row: int) -> Scan:
    pixels = np.array(open_stack(path)[row])
    grid = Grid((*pixels.shape[::-1], 1), (PIXEL_MM,) * 3, (0.0,) * 3, tuple(np.eye(3).ravel().tolist()))
    return scan_of(Volumes(pixels[None, None], grid, flat=True))
