"""Where the views lie in the region of interest (section 4.1), and how a model wants that region prepared."""

from typing import Literal

from pydantic import Field

from merit_staging.core.records import Record
from merit_staging.fusion.opinion import Array

PIXEL_MM = 1.5
ROI_PX = 160
WINDOW_PX = 96
STRIDE_PX = 32

_OFFSETS = range(0, ROI_PX - WINDOW_PX + 1, STRIDE_PX)
# Each view's top row, left column and size. Rows run front to back; columns from the patient's right to left.
LOCAL_BOXES = tuple((top, left, WINDOW_PX) for top in _OFFSETS for left in _OFFSETS)
BOXES = (*LOCAL_BOXES, (0, 0, ROI_PX))
VIEW_NAMES = (
    *(f"{row} {column}" for row in ("anterior", "central", "posterior") for column in ("right", "middle", "left")),
    "global",
)

Normalisation = Literal["slice", "roi"]


class Preprocessing(Record):
    """Fixed by a model's card. `normalisation` names the pixels whose mean and SD make the z-score."""

    slices: int = Field(1, ge=1, le=15)
    slice_gap_mm: float = Field(6.0, gt=0)
    normalisation: Normalisation = "slice"
    roi_source: Literal["liver", "foreground"] = "liver"


def windows(roi: Array) -> list[Array]:
    """The nine local views of [..., 160, 160]."""
    return [roi[..., top : top + size, left : left + size] for top, left, size in LOCAL_BOXES]


def without_margin(roi: Array) -> Array:
    """The region of interest itself, from a larger square around it."""
    margin = (roi.shape[-1] - ROI_PX) // 2
    return roi[..., margin : margin + ROI_PX, margin : margin + ROI_PX]
