"""ImageNet-pretrained ResNet backbones for grey images."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from merit_staging.core.errors import MeritError


class Backbone(nn.Sequential):
    """A timm ResNet up to its last feature map, keeping the first `blocks[n]` residual blocks of stage n.

    `weights` is "imagenet" (downloaded once), "none", or a file that holds the whole network's weights.
    """

    def __init__(self, name: str, blocks: Sequence[int], weights: str, channels: int = 1) -> None:
        import timm

        if not timm.is_model(name) or "resnet" not in name:
            raise MeritError("bad_setting", f"timm has no ResNet named {name}.", "Try resnet18.a1_in1k.")
        overlay = None if weights in ("imagenet", "none") else {"file": str(Path(weights))}
        try:
            resnet = timm.create_model(
                name, pretrained=weights != "none", in_chans=channels, pretrained_cfg_overlay=overlay
            )
        except Exception as error:  # the hub's client, the file system and torch each have their own
            raise MeritError(
                "weights_unavailable",
                f"The pretrained weights of {name} could not be loaded ({type(error).__name__}).",
                f"Fetch model.safetensors from huggingface.co/timm/{name}, and give it as --weights.",
            ) from error
        stages = [resnet.get_submodule(f"layer{n}") for n in range(1, len(blocks) + 1)]
        kept = [list(stage.children())[:count] for stage, count in zip(stages, blocks, strict=True)]
        stem = [resnet.get_submodule(part) for part in ("conv1", "bn1", "act1", "maxpool")]
        super().__init__(*stem, *(nn.Sequential(*stage) for stage in kept))
        self.width: int = resnet.feature_info[len(blocks)]["num_chs"]  # type: ignore[index, assignment]
