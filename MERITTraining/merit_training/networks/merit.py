"""MERIT's evidential networks: a backbone for the local views, and a transformer for the global one."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_staging.fusion.opinion import uncertainty
from merit_staging.views.layout import ROI_PX, WINDOW_PX, View, local_views
from merit_training.networks.architecture import Architecture
from merit_training.networks.backbone import make_encoder
from merit_training.networks.transformer import Transformer

_GATE_POWER = 4  # a view that is one sixth corrupt keeps half of its evidence


def crop_local(rois: Tensor, layout: Sequence[View]) -> Tensor:
    """Cut [N, 160, 160] into [N, local view, 96, 96], before any network, so that a view sees its own pixels alone."""
    return torch.stack([view.crop(rois) for view in local_views(layout)], 1)


def enlarged(images: Tensor, size_px: int | None) -> Tensor:
    return images if size_px is None else functional.interpolate(images, (size_px, size_px), mode="bilinear")


class LocalEncoder(nn.Module):
    """From views [N, local view, 96, 96] to maps [N, local view, outputs, h, w], or without `outputs` to features."""

    def __init__(self, settings: Architecture, outputs: int | None = None) -> None:
        super().__init__()
        self.size_px = settings.enlarge_px
        self.count = len(local_views(settings.views))
        backbones = [
            make_encoder(settings.trunk, settings.trunk_blocks, settings.weights, self.size_px or WINDOW_PX)
            for _ in range(1 if settings.shared_trunk else self.count)
        ]
        self.width = outputs or backbones[0].width
        self.branches = nn.ModuleList(
            nn.Sequential(
                cast(nn.Module, backbone), nn.Conv2d(backbone.width, outputs, 1) if outputs else nn.Identity()
            )
            for backbone in backbones
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, views: Tensor) -> Tensor:
        views = enlarged(views, self.size_px)
        if len(self.branches) > 1:
            return torch.stack([branch(views[:, n : n + 1]) for n, branch in enumerate(self.branches)], 1)
        maps = self.branches[0](views.flatten(0, 1)[:, None])
        return maps.reshape(-1, self.count, *map(int, maps.shape[1:]))


class GlobalEncoder(nn.Module):
    """From regions of interest [N, 160, 160] to [N, outputs]; without `outputs`, the transformer's own features."""

    def __init__(self, settings: Architecture, outputs: int | None = None) -> None:
        super().__init__()
        self.size_px = settings.enlarge_px
        self.transformer = Transformer(
            self.size_px or ROI_PX, settings.vit_width, settings.vit_depth, settings.vit_heads, settings.vit_dropout
        )
        self.width = outputs or settings.vit_width
        self.head = nn.Linear(settings.vit_width, outputs) if outputs else nn.Identity()

    def forward(self, rois: Tensor) -> Tensor:
        return self.head(self.transformer(enlarged(rois[:, None], self.size_px)[:, 0]))


class Outputs(NamedTuple):
    """Evidence [N, view, K] and its maps [N, local view, K, h, w], both before the gate.

    `corrupt` [N, local view, h, w] is the log-odds that a place is corrupted, where the network was built to tell.
    """

    evidence: Tensor
    maps: Tensor
    corrupt: Tensor | None


class Merit(nn.Module):
    """The paper's networks, and, where training corrupts views, a gate that takes a corrupt view's evidence away.

    The gate keeps "this is no proper scan" apart from "this liver lies between two stages", which a low
    evidence alone would confuse.
    """

    def __init__(self, settings: Architecture, classes: int) -> None:
        super().__init__()
        self.classes, self.layout, self.fuse = classes, settings.views, settings.fuse
        self.gated = settings.corrupted_views > 0
        self.local = LocalEncoder(settings, self.classes + self.gated)
        self.global_encoder: nn.Module = GlobalEncoder(settings, self.classes)

    def in_layout(self, local: Tensor, wide: Tensor) -> Tensor:
        """Stack the local views' values [N, local view, ...] and the global view's [N, ...] in the layout's order."""
        each = iter(local.unbind(1))
        return torch.stack([wide if view.scope == "global" else next(each) for view in self.layout], 1)

    def read(self, views: Tensor, rois: Tensor) -> Outputs:
        maps = self.local(views).float()
        logits = maps[:, :, : self.classes]
        pooled = self.in_layout(logits.mean((-2, -1)), self.global_encoder(rois).float())
        return Outputs(functional.softplus(pooled), functional.softplus(logits), maps[:, :, -1] if self.gated else None)

    def forward(self, rois: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What a model file holds: evidence, its maps, and each region's out-of-distribution score (0..1)."""
        evidence, maps, corrupt = self.read(crop_local(rois, self.layout), rois)
        if corrupt is None:
            return evidence, maps, uncertainty(self.fuse.views(evidence))
        chance = corrupt.sigmoid()
        by_view = chance.mean((-2, -1))
        overall = by_view.mean(1)
        gate = (1 - self.in_layout(by_view, overall)) ** _GATE_POWER
        return evidence * gate[..., None], maps * (1 - chance[:, :, None]) ** _GATE_POWER, overall
