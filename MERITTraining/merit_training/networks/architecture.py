"""The settings that shape MERIT's networks. It needs no torch."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from merit_staging.core.records import Record
from merit_staging.fusion.operators import Rule, ViewFusion
from merit_staging.views.layout import View, grid_layout, view_fusion


class Architecture(Record):
    """The settings named `trunk` are those of the backbone."""

    trunk: str = Field(
        "resnet18.a1_in1k", description="The backbone: any of timm's that gives a feature map, DINOv2 included."
    )
    trunk_blocks: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=4)] = Field(
        (1, 1, 1), description="Of a ResNet, the blocks to keep of each stage."
    )
    weights: str = Field("imagenet", description="The backbone's start; or `none`, or a file.")
    frozen: bool = Field(False, description="Leave the backbone as it was pretrained, and learn only on its features.")
    shared_trunk: bool = Field(True, description="One backbone reads all local views.")
    enlarge_px: int | None = Field(None, gt=0, multiple_of=32, description="Enlarge each view to this size.")
    global_encoder: Literal["backbone", "transformer"] = Field(
        "backbone", description="What reads the global view: a second `backbone`, or the paper's `transformer` (ViT)."
    )
    vit_width: PositiveInt = Field(96, description="The ViT's width.")
    vit_depth: PositiveInt = Field(2, description="Its layers.")
    vit_heads: PositiveInt = Field(3, description="Its attention heads.")
    vit_dropout: float = Field(0.0, ge=0, lt=1, description="Its dropout.")
    views_per_side: int = Field(3, ge=2, le=3, description="Or 2, for four local views.")
    fusion: Rule = Field("hybrid", description="Or `cumulative`, or `constraint`, alone.")
    corrupted_views: int = Field(2, ge=0, description="Local views of each case that train the corruption gate.")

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
