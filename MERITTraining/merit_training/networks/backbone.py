"""Pretrained timm backbones as encoders of grey images."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn import functional

from merit_staging.core.errors import MeritError
from merit_training.networks.architecture import Architecture


class Encoder(Protocol):
    """Turns images [N, channels, rows, columns] into a feature map [N, width, h, w]."""

    width: int

    def __call__(self, images: Tensor) -> Tensor: ...


class ResNetEncoder(nn.Sequential):
    """A timm ResNet up to its last feature map, keeping the first `blocks[n]` residual blocks of stage n."""

    def __init__(self, resnet: Any, blocks: Sequence[int]) -> None:
        stages = [resnet.get_submodule(f"layer{n}") for n in range(1, len(blocks) + 1)]
        kept = [list(stage.children())[:count] for stage, count in zip(stages, blocks, strict=True)]
        stem = [resnet.get_submodule(part) for part in ("conv1", "bn1", "act1", "maxpool")]
        super().__init__(*stem, *(nn.Sequential(*stage) for stage in kept))
        self.width: int = resnet.feature_info[len(blocks)]["num_chs"]


class TimmEncoder(nn.Module):
    """The last feature map of any timm backbone. One of fixed input size gets its images resized to `size_px`."""

    def __init__(self, backbone: Any, size_px: int | None) -> None:
        super().__init__()
        self.backbone, self.size_px, self.width = backbone, size_px, int(backbone.feature_info.channels()[-1])

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone(enlarged(images, self.size_px))[-1]
        return features.permute(0, 3, 1, 2) if getattr(self.backbone, "output_fmt", None) == "NHWC" else features


class FrozenEncoder(nn.Sequential):
    """A backbone that training leaves as it is. Its features are standardised, so that one layer can learn on any."""

    def __init__(self, encoder: Encoder) -> None:
        from timm.layers import freeze_batch_norm_2d

        frozen = freeze_batch_norm_2d(encoder).requires_grad_(False)
        super().__init__(frozen, nn.BatchNorm2d(encoder.width))
        self.width = encoder.width


def enlarged(images: Tensor, size_px: int | None) -> Tensor:
    return images if size_px is None else functional.interpolate(images, (size_px, size_px), mode="bilinear")


def make_encoder(settings: Architecture, size_px: int, channels: int = 1) -> Encoder:
    """Build the settings' timm backbone for images of `size_px`. A plain ResNet is cut short, to `trunk_blocks`.

    Its `weights` are "imagenet" (timm's own, downloaded once), "none", or a file that holds the whole network's.
    """
    import timm

    name, weights = settings.trunk, settings.weights
    if not timm.is_model(name):
        raise MeritError("bad_setting", f"timm has no backbone named {name}.", "Try resnet18.a1_in1k.")
    is_resnet = timm.models.is_model_in_modules(name, ["resnet"]) or name.startswith("test_resnet")
    options: dict[str, Any] = {} if is_resnet else {"features_only": True, "out_indices": (-1,)}
    overlay = None if weights in ("imagenet", "none") else {"file": str(Path(weights))}
    try:
        if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            # Whole patches, or a transformer would drop the last rows and columns: DINOv2's have 14 pixels.
            patch_px = int(named[1]) if (named := re.search(r"patch(\d+)", name)) else 1
            options["img_size"] = math.ceil(size_px / patch_px) * patch_px
        backbone = timm.create_model(
            name, pretrained=weights != "none", in_chans=channels, pretrained_cfg_overlay=overlay, **options
        )
    except Exception as error:  # the hub's client, the file system and torch each have their own
        raise MeritError(
            "weights_unavailable",
            f"The backbone {name} could not be built, or its weights loaded ({type(error).__name__}).",
            f"Fetch model.safetensors from huggingface.co/timm/{name} and give it as --weights, or choose another.",
        ) from error
    encoder: Encoder = (
        ResNetEncoder(backbone, settings.trunk_blocks) if is_resnet else TimmEncoder(backbone, options.get("img_size"))
    )
    return FrozenEncoder(encoder) if settings.frozen else encoder
