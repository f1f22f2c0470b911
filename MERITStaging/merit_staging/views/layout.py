"""Where the views lie in the region of interest (section 4.1), and how a model wants that region prepared."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from merit_staging.core.records import Record
from merit_staging.data.results import Scope
from merit_staging.fusion.operators import Rule, ViewFusion
from merit_staging.fusion.opinion import Array

PIXEL_MM = 1.5
ROI_PX = 160
WINDOW_PX = 96
MAX_VIEWS = 14  # exact Shapley values take every subset of them

Normalisation = Literal["slice", "roi"]


class View(Record):
    """A square of the region of interest, whose rows run front to back and columns from the patient's right to left."""

    name: str
    scope: Scope
    top: int = Field(ge=0)
    left: int = Field(ge=0)
    size_px: int = Field(gt=0)

    @model_validator(mode="after")
    def _lies_inside(self) -> Self:
        if max(self.top, self.left) + self.size_px > ROI_PX:
            raise ValueError("a view leaves the region of interest")
        return self

    def crop(self, roi: Array) -> Array:
        """Cut the view out of [..., 160, 160]."""
        return roi[..., self.top : self.top + self.size_px, self.left : self.left + self.size_px]


def grid_layout(per_side: int = 3) -> tuple[View, ...]:
    """Lay out two by two, or the paper's three by three, overlapping local views, and then the global one."""
    rows, columns = ("anterior", "central", "posterior"), ("right", "middle", "left")
    places = range(0, 3, 2 // (per_side - 1))
    step_px = (ROI_PX - WINDOW_PX) // 2
    local = (
        View(name=f"{rows[y]} {columns[x]}", scope="local", top=y * step_px, left=x * step_px, size_px=WINDOW_PX)
        for y in places
        for x in places
    )
    return *local, View(name="global", scope="global", top=0, left=0, size_px=ROI_PX)


def local_views(layout: Sequence[View]) -> list[View]:
    return [view for view in layout if view.scope == "local"]


def view_fusion(layout: Sequence[View], rule: Rule) -> ViewFusion:
    return ViewFusion(rule, tuple(view.scope == "global" for view in layout))


class Preprocessing(Record):
    """How a model wants a scan cut. `normalisation` names the pixels whose mean and SD make the z-score."""

    slices: int = Field(1, ge=1, le=15)
    slice_gap_mm: float = Field(6.0, gt=0)
    normalisation: Normalisation = "slice"
    roi_source: Literal["liver", "foreground"] = "liver"
    avoid_lesions: bool = False
    views: tuple[View, ...] = Field(default_factory=grid_layout, min_length=1, max_length=MAX_VIEWS)


def without_margin(roi: Array) -> Array:
    """The region of interest itself, from a larger square around it."""
    margin = (roi.shape[-1] - ROI_PX) // 2
    return roi[..., margin : margin + ROI_PX, margin : margin + ROI_PX]
