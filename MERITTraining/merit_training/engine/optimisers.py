"""The optimisers that the training loop takes."""

from collections.abc import Callable
from typing import Any

import timm.optim
import torch
from torch.overrides import TorchFunctionMode

MakeOptimiser = Callable[[list[torch.nn.Parameter], float, float], torch.optim.Optimizer]
_LEAST_CHANNELS = 8  # a U-Net's first and last layers have fewer on one side


def adam(parameters: list[torch.nn.Parameter], learning_rate: float, weight_decay: float) -> torch.optim.Optimizer:
    """AdamW, as one fused kernel."""
    return torch.optim.AdamW(parameters, learning_rate, weight_decay=weight_decay, fused=True)


def muon(
    parameters: list[torch.nn.Parameter], learning_rate: float, weight_decay: float, bf16: bool = False
) -> torch.optim.Optimizer:
    """Muon (Jordan et al., 2024) for the hidden convolutions, and NAdam without decay for the other parameters.

    timm scales Muon's updates to Adam's usual size, so one learning rate serves both.
    `bf16` is for hardware that has it.
    """
    hidden = [weight for weight in parameters if weight.ndim > 2 and min(weight.shape[:2]) >= _LEAST_CHANNELS]
    others = [weight for weight in parameters if all(weight is not other for other in hidden)]
    groups = [{"params": hidden, "use_muon": True}, {"params": others, "use_muon": False, "weight_decay": 0.0}]
    kind = timm.optim.Muon if bf16 else _Float32Muon
    return kind(groups, learning_rate, weight_decay, momentum=0.9, nesterov=True, betas=(0.9, 0.99))


class _Float32Muon(timm.optim.Muon):
    """timm orthogonalises in bf16, with no setting for it. Where that is emulated, it doubles the time of a step."""

    def step(self, closure: Any = None) -> Any:
        with _WithoutBfloat16():
            return super().step(closure)


class _WithoutBfloat16(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and kwargs.get("dtype") is torch.bfloat16:
            kwargs = kwargs | {"dtype": torch.float32}
        return func(*args, **kwargs or {})
