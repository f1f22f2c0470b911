"""Take up a mask that the user has corrected in a case's folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, sha256, user_path
from merit_staging.core.records import Flag
from merit_staging.data.measurements import size_key
from merit_staging.data.results import ResultRecord
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import ORGANS, MaskFile, Segmentation
from merit_staging.data.subject import Subject
from merit_staging.read.mask import read_saved_mask
from merit_staging.report.folder import NIFTI, SEGMENTATION, changed_masks, last_answer


def with_correction(subject: Subject, folder: PathLike | None) -> Subject:
    """Put the mask that was corrected in `folder` in place of the segmenter's, or of the one that it corrects.

    Raises:
        MeritError: If the corrected file cannot be used. To go on without it would silently undo the user's work.
    """
    paths = changed_masks(user_path(folder)) if folder else []
    if not paths or not (earlier := last_answer(paths[0].parent)):
        return subject
    was = earlier.provenance
    name = next((name for name, scan in subject.scans.items() if scan.fingerprint == was.scan_fingerprint), None)
    if name is None:
        return _without(subject, earlier, "is of another scan")
    scan, given = subject.scans[name], subject.masks.get(name)
    is_new = given is not None and was.mask_fingerprint and given.fingerprint != was.given_mask_fingerprint
    try:
        corrected = _correction(paths, scan, earlier)
    except MeritError:
        if not is_new:
            raise
        return subject
    if corrected is None:
        return subject
    if given and is_new and given.fingerprint != corrected.fingerprint:
        return _without(subject, earlier, "gives way to the new mask that was given")
    corrected = replace(corrected, corrects=given.fingerprint if given else was.given_mask_fingerprint)
    return replace(subject, masks={**subject.masks, name: corrected})


def _correction(paths: list[Path], scan: Scan, earlier: ResultRecord) -> Segmentation | None:
    """Read the file whose labels have changed, or else the one in use. One that was only saved again is none."""
    masks = [_read(path, scan, earlier) for path in paths]
    changed = {mask.fingerprint: mask for mask in masks if _differs(mask, scan, earlier)}
    if len(changed) > 1:
        cause = f"Both {' and '.join(path.name for path in paths)} in the case's folder are corrected, and they differ."
        raise MeritError("mask_ambiguous", cause, "Move one of them out of the folder.")
    return next(iter(changed.values()), masks[0] if earlier.provenance.mask_source == "corrected" else None)


def _read(path: Path, scan: Scan, earlier: ResultRecord) -> Segmentation:
    """Read one file. Structures that overlap are not in the NIfTI, so its correction leaves them as they are."""
    file, was = MaskFile(path.absolute(), sha256(path)), earlier.provenance
    try:
        mask = read_saved_mask(path, scan, was.structures or ORGANS)
        if path.name == NIFTI and (overlapping := {*was.further_structures} - {*(was.structures or ())}):
            layered = read_saved_mask(path.with_name(SEGMENTATION), scan, was.structures or ORGANS).further
            mask = replace(mask, further={**mask.further, **{k: v for k, v in layered.items() if k in overlapping}})
        return replace(mask, corrected=file)
    except MeritError as error:
        cause = f"The corrected {path.name} in the case's folder cannot be used. {error.cause}"
        raise MeritError(error.code, cause, "Mend it, or move it out of the folder to do without it.") from error


def _differs(mask: Segmentation, scan: Scan, earlier: ResultRecord) -> bool:
    """Tell by the labels' hash or, where a result has none, by the volumes that it gives."""
    if earlier.provenance.mask_fingerprint:
        return mask.fingerprint != earlier.provenance.mask_fingerprint
    voxel_ml = abs(np.linalg.det(scan.grid.affine[:, :3])) / 1000
    return any(
        abs(np.count_nonzero(mask.labels == mask.label(name)) - taken.value / voxel_ml) > 0.5
        for name in mask.structures
        if (taken := earlier.measurements.get(size_key(name)))
    )


def _without(subject: Subject, earlier: ResultRecord, why: str) -> Subject:
    if not earlier.provenance.mask_fingerprint:  # nothing says that it was corrected
        return subject
    message = f"The mask that was corrected in this folder {why}. It is not used, and is kept as edited-DATE."
    return replace(subject, flags=(*subject.flags, Flag(code="correction_not_used", message=message)))
