"""CHAOS and CirrMRI600+ scans with their manual masks, read as a user's would be."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from merit_staging.data.scan import Scan
from merit_staging.read.mask import read_labels
from merit_staging.read.scan import read_scan

TEST_SUBJECTS = ("10", "20", "38")


def _read(folder: Path, image: str, mask: str) -> tuple[Scan, np.ndarray]:
    scan = read_scan(folder / f"{image}.nii.gz")
    return scan, read_labels(folder / f"{mask}.nii.gz", scan)


def t2_scan(data: Path, subject: str) -> tuple[Scan, np.ndarray]:
    return _read(data / "chaos_mr" / "t2spir" / subject, "image", "organs")


def scans_of_test_subjects(data: Path) -> Iterator[tuple[str, str, Scan, np.ndarray]]:
    """Subject, sequence, scan and labels. Only the T2 masks of CHAOS hold a spleen."""
    for subject in TEST_SUBJECTS:
        yield subject, "T2 SPIR", *t2_scan(data, subject)
    for sequence, image in ("T1 in phase", "in_phase"), ("T1 opposed phase", "out_phase"):
        yield "10", sequence, *_read(data / "chaos_mr" / "t1dual" / "10", image, "liver")
    for subject in TEST_SUBJECTS[1:]:
        yield subject, "T1 in phase", *_read(data / "chaos_mr" / "t1_estimated_spacing" / subject, "in_phase", "liver")
    yield "cirrhotic", "T2", *_read(data / "cirrmri600" / "003_t2", "image", "liver")
