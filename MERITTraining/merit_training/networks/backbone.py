"""Pretrained timm backbones as encoders of grey images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from merit_staging.core.errors import MeritError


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
    """The last feature map of any timm backbone."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone, self.width = backbone, int(backbone.feature_info.channels()[-1])

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images)[-1]


def make_encoder(name: str, blocks: Sequence[int], weights: str, size_px: int, channels: int = 1) -> Encoder:
    """Build the timm backbone `name` for images of `size_px`. `blocks` cuts a plain ResNet short.

    `weights` is "imagenet" (timm's own, downloaded once), "none", or a file that holds the whole network's weights.
    """
    import timm

    if not timm.is_model(name):
        raise MeritError("bad_setting", f"timm has no backbone named {name}.", "Try resnet18.a1_in1k.")
    is_resnet = timm.models.is_model_in_modules(name, ["resnet"]) or name.startswith("test_resnet")
    options: dict[str, Any] = {} if is_resnet else {"features_only": True, "out_indices": (-1,)}
    if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
        options["img_size"] = size_px
    overlay = None if weights in ("imagenet", "none") else {"file": str(Path(weights))}
    try:
        backbone = timm.create_model(
            name, pretrained=weights != "none", in_chans=channels, pretrained_cfg_overlay=overlay, **options
        )
    except Exception as error:  # the hub's client, the file system and torch each have their own
        raise MeritError(
            "weights_unavailable",
            f"The pretrained weights of {name} could not be loaded ({type(error).__name__}).",
            f"Fetch model.safetensors from huggingface.co/timm/{name}, and give it as --weights.",
        ) from error
    return ResNetEncoder(backbone, blocks) if is_resnet else TimmEncoder(backbone)
