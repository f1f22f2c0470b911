"""Find a scan's organs. Every mask, whoever made it, is checked here."""

from dataclasses import dataclass, replace

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.records import Flag, ModelInfo
from merit_staging.data.results import status_of
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import ORGANS, Segmentation
from merit_staging.segment.anatomy import Findings, examine, examine_scan
from merit_staging.segment.fit import fits
from merit_staging.segment.scout import reoriented
from merit_staging.segment.segmenter import GivenMasks, Segmenter, load_segmenter

_SAME_LIVER = 0.5  # the share of the user's liver that the segmenter must find too
_NO_LIVER = ("no_liver", "liver_implausible", "chest_scan")


@dataclass(frozen=True, eq=False)
class Organs:
    """Masks and who made them: no `segmenter` for a mask that is all the user's, and neither for a maskless slice."""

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


def with_spleen(organs: Organs, scan: Scan, segmenter: PathLike | Segmenter | None) -> Organs:
    """Add the segmenter's spleen to a user's mask that says nothing of one, if the two agree on the liver."""
    mask = organs.segmentation
    if mask is None or mask.drawn != {"liver"} or mask.corrected or scan.is_slice or status_of(mask.flags) != "ok":
        return organs
    try:
        other = find_organs(scan, None, segmenter)
    except MeritError as error:
        if error.code.startswith("model_"):
            raise
        return organs
    found, liver = other.segmentation, mask.labels == 1
    if found is None or not {*found.structures} >= {*ORGANS} or status_of(found.flags) != "ok":
        return organs
    if np.mean(found.labels[liver] == found.label("liver")) < _SAME_LIVER:
        return organs
    spleens = [(labels == found.label("spleen")) & ~liver for labels in found.masks]
    if not spleens[0].any():
        return organs
    labels, *samples = (mask.labels + 2 * spleen.view(np.uint8) for spleen in spleens)
    note = Flag(code="spleen_from_segmenter", message="The mask holds no spleen, so the spleen is the segmenter's.")
    flags = (*mask.flags, note, *(flag for flag in found.flags if "spleen" in flag.code))
    unmeasured = mask.unmeasured | (found.unmeasured & {"spleen"})
    joined = replace(
        mask, labels=labels, samples=samples, interval_widths=found.interval_widths, flags=flags, unmeasured=unmeasured
    )
    return Organs(joined, other.segmenter)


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
