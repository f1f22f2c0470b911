"""Find a scan's organs. Every mask, whoever made it, is checked here."""

from dataclasses import dataclass, replace

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.records import Flag, ModelInfo
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.segment.anatomy import Findings, examine, examine_scan
from merit_staging.segment.fit import fits
from merit_staging.segment.scout import reoriented
from merit_staging.segment.segmenter import GivenMasks, Segmenter, load_segmenter

_NO_LIVER = ("no_liver", "liver_implausible", "chest_scan")


@dataclass(frozen=True, eq=False)
class Organs:
    """Masks and who made them: no `segmenter` for a user's mask, and neither for a maskless slice."""

    segmentation: Segmentation | None = None
    segmenter: ModelInfo | None = None

    @property
    def flags(self) -> tuple[Flag, ...]:
        return self.segmentation.flags if self.segmentation else ()


def find_organs(
    scan: Scan, mask: Segmentation | None, segmenter: PathLike | Segmenter | None, by_foreground: bool = False
) -> Organs:
    """Take the user's mask, or else the segmenter's, and check it.

    `by_foreground` is for models that need neither on a single slice.
    """
    if mask is None and scan.is_slice and segmenter is None:
        if by_foreground:
            return Organs()
        raise MeritError(
            "slice_needs_mask",
            "A single slice needs a liver mask, unless the model was trained on slices without masks.",
            "Give --mask, or the whole 3D scan.",
        )
    source = load_segmenter(segmenter) if mask is None else GivenMasks(mask)
    try:
        segmentation = _segment(source, scan)
    except MeritError as error:
        if error.code not in _NO_LIVER or not (findings := examine_scan(scan)).flags:
            raise
        return Organs(_put_right(source, scan, findings), source.info)
    if "liver" not in segmentation.structures:
        return Organs(segmentation, source.info)
    findings = examine(scan, segmentation)
    if findings.turn and segmentation.confidence:
        return Organs(_put_right(source, scan, findings), source.info)
    if not segmentation.confidence and not fits(scan, segmentation.labels == segmentation.label("liver")):
        # Not refused: a badly corrupted scan does the same to its own mask.
        findings.review(
            "mask_mismatch",
            "The mask's liver takes in other tissue, and its outline follows no edge in the scan. "
            "Check that it is this scan's own mask.",
        )
    flags, unmeasured = (*segmentation.flags, *findings.flags), segmentation.unmeasured | findings.unmeasured
    return Organs(replace(segmentation, flags=flags, unmeasured=unmeasured), source.info)


def _put_right(segmenter: Segmenter, scan: Scan, findings: Findings) -> Segmentation:
    """Segment a misoriented scan as it should lie, and turn the masks back. Other faults of the header are refused."""
    fault, turn = findings.flags[0], findings.turn
    cause, _, remedy = fault.message.partition(". ")
    refusal = MeritError(fault.code, f"{cause}.", remedy)
    if turn is None:
        raise refusal
    try:
        found = _segment(segmenter, reoriented(scan, turn))
    except MeritError as error:
        raise refusal from error
    return replace(
        found,
        labels=turn.undo(found.labels),
        samples=tuple(map(turn.undo, found.samples)),
        uncertainty=None if found.uncertainty is None else turn.undo(found.uncertainty),
        flags=(fault, *found.flags),
    )


def _segment(segmenter: Segmenter, scan: Scan) -> Segmentation:
    segmentation = segmenter.segment(scan)
    if not isinstance(segmentation, Segmentation) or not all(
        isinstance(labels, np.ndarray) and labels.shape == scan.voxels.shape and labels.dtype == np.uint8
        for labels in segmentation.masks
    ):
        raise MeritError(
            "segmentation_invalid",
            "The segmentation is not a Segmentation of uint8 labels on the scan's grid.",
            "Give Segmentation(labels, structures), with labels of the shape of `scan.voxels`.",
        )
    return segmentation
