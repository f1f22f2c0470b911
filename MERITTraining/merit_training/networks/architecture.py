"""The settings that shape MERIT's networks. It needs no torch."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from merit_staging.core.records import Record
from merit_staging.fusion.operators import Rule, ViewFusion
from merit_staging.views.layout import View, grid_layout, view_fusion


class Architecture(Record):
    """The settings named `trunk` are those of the backbone."""

    trunk: str = "resnet18.a1_in1k"
    trunk_blocks: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=4)] = (1, 1, 1)
    weights: str = "imagenet"
    frozen: bool = False
    shared_trunk: bool = True
    enlarge_px: int | None = Field(None, gt=0, multiple_of=32)
    global_encoder: Literal["backbone", "transformer"] = "backbone"
    vit_width: PositiveInt = 96
    vit_depth: PositiveInt = 2
    vit_heads: PositiveInt = 3
    vit_dropout: float = Field(0.0, ge=0, lt=1)
    views_per_side: int = Field(3, ge=2, le=3)
    fusion: Rule = "hybrid"
    corrupted_views: int = Field(2, ge=0)

    @property
    def views(self) -> tuple[View, ...]:
        return grid_layout(self.views_per_side)

    @property
    def fuse(self) -> ViewFusion:
        return view_fusion(self.views, self.fusion)

    @property
    def min_ood_limit(self) -> float:
        """Where the score is the share of places that look corrupted, less than this is no cause for review."""
        return 0.08 if self.corrupted_views else 0.0

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.vit_width % self.vit_heads:
            raise ValueError("vit_width must be a multiple of vit_heads")
        if self.corrupted_views >= self.views_per_side**2:
            raise ValueError("corrupted_views must be fewer than the local views")
        return self
