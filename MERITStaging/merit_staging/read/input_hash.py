"""A hash of what a case's result is made from, by which a second run tells whether the result still holds."""

import hashlib
from functools import lru_cache
from pathlib import Path

from merit_staging.core.files import sha256
from merit_staging.data.cohort import Case
from merit_staging.read.formats import (
    Listing,
    data_file,
    dicom_candidates,
    files_below,
    image_format,
    is_dicom,
    listing,
)


def input_hash(case: Case, settings: str) -> str:
    """By content, so that copying or moving a cohort redoes nothing, and an edit that keeps the date is still seen."""
    choices = [settings, case.series, case.segment, case.slice]
    further = [
        (name, files.series, files.segment, _scan_digests(files.image), _mask_digests(files.mask))
        for name, files in sorted(case.scans.items())
    ]
    parts = [choices, _scan_digests(case.image, case.row), _mask_digests(case.mask), *further]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _scan_digests(image: Path | None, row: int | None = None) -> list[str]:
    if image is None:
        return []
    if row is not None:
        from merit_staging.read.stack import open_stack

        pixels = open_stack(image)[row]
        return [repr((pixels.shape, pixels.dtype)), hashlib.sha256(pixels.tobytes()).hexdigest()]
    if image.is_dir():
        return sorted(_digests(listing(files_below(image)), False).values())
    if image.is_file() and not image_format(image):
        files = dicom_candidates(image)
        return list(filter(None, map(_digests(listing(sorted(files)), True).get, files)))
    return _file_digests(image)


@lru_cache(maxsize=1)
def _digests(files: Listing, dicom_only: bool) -> dict[Path, str]:
    return {path: sha256(path) for path, _ in files if not dicom_only or is_dicom(path)}


def _mask_digests(mask: Path | None) -> list[str] | None:
    if mask is None:
        return None
    if mask.is_dir():
        return [text for path in files_below(mask) for text in (path.name, sha256(path))]
    return _file_digests(mask)


def _file_digests(path: Path) -> list[str]:
    """A detached header's digest, and that of the voxels it points to."""
    data = data_file(path)
    files = dict.fromkeys([path, data]) if data else [path, *files_below(path.parent)]
    return [sha256(file) for file in files if file.is_file()]
