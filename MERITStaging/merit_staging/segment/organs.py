"""Find a scan's organs. Every mask, whoever made it, is checked here."""

from dataclasses import dataclass

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.records import Flag, ModelInfo
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.segment.segmenter import GivenMasks, Segmenter, load_segmenter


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
    segmentation = source.segment(scan)
    _check_labels(segmentation, scan)
    return Organs(segmentation, source.info)


def _check_labels(segmentation: object, scan: Scan) -> None:
    if not isinstance(segmentation, Segmentation) or not all(
        isinstance(labels, np.ndarray) and labels.shape == scan.voxels.shape and labels.dtype == np.uint8
        for labels in segmentation.masks
    ):
        raise MeritError(
            "segmentation_invalid",
            "The segmentation is not a Segmentation of uint8 labels on the scan's grid.",
            "Give Segmentation(labels, structures), with labels of the shape of `scan.voxels`.",
        )
