"""MERIT's evidential networks: ResNets for the nine local views, and a transformer for the global one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_staging.fusion.operators import fuse_views
from merit_staging.fusion.opinion import uncertainty
from merit_staging.views.layout import LOCAL_BOXES, ROI_PX, windows
from merit_training.networks.backbone import Backbone
from merit_training.networks.transformer import Transformer
from merit_training.staging.settings import Settings

_GATE_POWER = 4  # a view that is one sixth corrupt keeps half of its evidence


def local_views(rois: Tensor) -> Tensor:
    """[N, 160, 160] to [N, 9, 96, 96]. Cut before any network, so a view's opinion rests on its own pixels alone."""
    return torch.stack(windows(rois), 1)


def enlarged(images: Tensor, size_px: int | None) -> Tensor:
    return images if size_px is None else functional.interpolate(images, (size_px, size_px), mode="bilinear")


class LocalEncoder(nn.Module):
    """From views [N, 9, 96, 96] to maps [N, 9, outputs, h, w]; without `outputs`, the backbones' own features."""

    def __init__(self, settings: Settings, outputs: int | None = None) -> None:
        super().__init__()
        self.size_px = settings.enlarge_px
        copies = 1 if settings.shared_trunk else len(LOCAL_BOXES)
        backbones = [Backbone(settings.trunk, settings.trunk_blocks, settings.weights) for _ in range(copies)]
        self.width = outputs or backbones[0].width
        self.branches = nn.ModuleList(
            nn.Sequential(backbone, nn.Conv2d(backbone.width, outputs, 1) if outputs else nn.Identity())
            for backbone in backbones
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, views: Tensor) -> Tensor:
        views = enlarged(views, self.size_px)
        if len(self.branches) > 1:
            return torch.stack([branch(views[:, n : n + 1]) for n, branch in enumerate(self.branches)], 1)
        maps = self.branches[0](views.flatten(0, 1)[:, None])
        return maps.reshape(-1, len(LOCAL_BOXES), *map(int, maps.shape[1:]))


class GlobalEncoder(nn.Module):
    """From regions of interest [N, 160, 160] to [N, outputs]; without `outputs`, the transformer's own features."""

    def __init__(self, settings: Settings, outputs: int | None = None) -> None:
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
    """Evidence [N, 10, K] and the local views' maps of it [N, 9, K, h, w], both before the gate.

    `corrupt` [N, 9, h, w] is the log-odds that a place is corrupted, where the network was built to tell.
    """

    evidence: Tensor
    maps: Tensor
    corrupt: Tensor | None


class Merit(nn.Module):
    """The paper's networks, and, where training corrupts views, a gate that takes a corrupt view's evidence away.

    The gate keeps "this is no proper scan" apart from "this liver lies between two stages", which a low
    evidence alone would confuse.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.classes, self.fusion = len(settings.classes), settings.fusion
        self.gated = settings.corrupted_views > 0
        self.local = LocalEncoder(settings, self.classes + self.gated)
        self.global_encoder: nn.Module = GlobalEncoder(settings, self.classes)

    def read(self, views: Tensor, rois: Tensor) -> Outputs:
        maps = self.local(views).float()
        logits = maps[:, :, : self.classes]
        pooled = torch.cat([logits.mean((-2, -1)), self.global_encoder(rois).float()[:, None]], 1)
        return Outputs(functional.softplus(pooled), functional.softplus(logits), maps[:, :, -1] if self.gated else None)

    def forward(self, rois: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What a model file holds: evidence, its maps, and each region's atypicality (0..1)."""
        evidence, maps, corrupt = self.read(local_views(rois), rois)
        if corrupt is None:
            return evidence, maps, uncertainty(fuse_views(evidence, self.fusion))
        chance = corrupt.sigmoid()
        by_view = chance.mean((-2, -1))
        overall = by_view.mean(1, keepdim=True)
        gate = (1 - torch.cat([by_view, overall], 1)) ** _GATE_POWER
        return evidence * gate[..., None], maps * (1 - chance[:, :, None]) ** _GATE_POWER, overall[:, 0]
