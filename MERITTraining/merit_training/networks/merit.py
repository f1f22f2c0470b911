"""MERIT's evidential networks: a backbone for the local views, and another, or a transformer, for the global one."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_staging.fusion.opinion import uncertainty
from merit_staging.views.layout import ROI_PX, WINDOW_PX, View, local_views
from merit_training.networks.architecture import Architecture
from merit_training.networks.backbone import enlarged, make_encoder
from merit_training.networks.transformer import Transformer

_GATE_POWER = 4  # a view that is one sixth corrupt keeps half of its evidence
_CONTEXT_WIDTH = 64


def crop_local(rois: Tensor, layout: Sequence[View]) -> Tensor:
    """Cut [N, 160, 160] into [N, local view, 96, 96], before any network, so that a view sees its own pixels alone."""
    return torch.stack([view.crop(rois) for view in local_views(layout)], 1)


class LocalEncoder(nn.Module):
    """From views [N, local view, 96, 96] to maps [N, local view, outputs, h, w], or without `outputs` to features."""

    def __init__(self, settings: Architecture, outputs: int | None = None) -> None:
        super().__init__()
        self.size_px = settings.enlarge_px
        self.count = len(local_views(settings.views))
        backbones = [
            make_encoder(settings, self.size_px or WINDOW_PX) for _ in range(1 if settings.shared_trunk else self.count)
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
        return self.with_tiles(views, views[:0, 0])[0]

    def with_tiles(self, views: Tensor, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """Also map further squares [M, 96, 96], in the same pass: by the middle view's branch, where each has one."""
        groups = views.unbind(1) if len(self.branches) > 1 else [views.flatten(0, 1)]
        middle, maps = len(groups) // 2, []
        for n, (branch, images) in enumerate(zip(self.branches, groups, strict=True)):
            maps.append(
                branch(enlarged((torch.cat([images, tiles]) if n == middle else images)[:, None], self.size_px))
            )
        own, shape = groups[middle].shape[0], [int(size) for size in maps[0].shape[1:]]
        maps[middle], of_tiles = maps[middle][:own], maps[middle][own:]
        return torch.stack(maps, 1) if len(maps) > 1 else maps[0].reshape(-1, self.count, *shape), of_tiles


class GlobalTransformer(nn.Module):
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


class GlobalBackbone(nn.Module):
    """From regions of interest [N, 160, 160] to [N, outputs], by a pretrained backbone of its own.

    Two further convolutions widen its sight from a local view's to the whole region's, for the shape of the lobes.
    """

    def __init__(self, settings: Architecture, outputs: int) -> None:
        super().__init__()
        self.size_px = settings.enlarge_px
        self.backbone = make_encoder(settings, self.size_px or ROI_PX)
        self.context = nn.Sequential(
            nn.Conv2d(self.backbone.width, _CONTEXT_WIDTH, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(_CONTEXT_WIDTH),
            nn.ReLU(),
            nn.Conv2d(_CONTEXT_WIDTH, _CONTEXT_WIDTH, 3, padding=1, bias=False),
            nn.BatchNorm2d(_CONTEXT_WIDTH),
            nn.ReLU(),
        )
        self.head = nn.Linear(self.backbone.width + _CONTEXT_WIDTH, outputs)
        self.to(memory_format=torch.channels_last)

    def forward(self, rois: Tensor) -> Tensor:
        features = self.backbone(enlarged(rois[:, None], self.size_px))
        # On a map of one cell, the CPU's strided bf16 kernel at times gives a garbage weight gradient (torch 2.14).
        with torch.autocast("cpu", enabled=False):
            context = self.context(features.float())
        return self.head(torch.cat([features.mean((-2, -1)), context.mean((-2, -1))], 1))


def make_global_encoder(settings: Architecture, outputs: int) -> nn.Module:
    kind = GlobalBackbone if settings.global_encoder == "backbone" else GlobalTransformer
    return kind(settings, outputs)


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
        self.global_encoder = make_global_encoder(settings, self.classes)

    def in_layout(self, local: Tensor, wide: Tensor) -> Tensor:
        """Stack the local views' values [N, local view, ...] and the global view's [N, ...] in the layout's order."""
        each = iter(local.unbind(1))
        return torch.stack([wide if view.scope == "global" else next(each) for view in self.layout], 1)

    def read(self, views: Tensor, rois: Tensor) -> Outputs:
        return self._outputs(self.local(views).float(), rois)

    def forward(self, rois: Tensor, tiles: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Give what a model file does: evidence, its maps, each region's out-of-distribution score (0..1), and the
        maps of `tiles` [M, 96, 96], which serve the overlays alone.
        """
        views = crop_local(rois, self.layout)
        of_views, of_tiles = self.local.with_tiles(views, views[:0, 0] if tiles is None else tiles)
        evidence, maps, corrupt = self._outputs(of_views.float(), rois)
        tile_maps = functional.softplus(of_tiles[:, : self.classes])
        if corrupt is None:
            return evidence, maps, uncertainty(self.fuse.views(evidence)), tile_maps
        chance = corrupt.sigmoid()
        by_view = chance.mean((-2, -1))
        overall = by_view.mean(1)
        return (
            _gated(evidence, self.in_layout(by_view, overall)[..., None]),
            _gated(maps, chance[:, :, None]),
            overall,
            _gated(tile_maps, of_tiles[:, -1:].sigmoid()),
        )

    def _outputs(self, maps: Tensor, rois: Tensor) -> Outputs:
        logits = maps[:, :, : self.classes]
        pooled = self.in_layout(logits.mean((-2, -1)), self.global_encoder(rois).float())
        return Outputs(functional.softplus(pooled), functional.softplus(logits), maps[:, :, -1] if self.gated else None)


def _gated(evidence: Tensor, corrupt_chance: Tensor) -> Tensor:
    return evidence * (1 - corrupt_chance) ** _GATE_POWER
