"""Checking that reduced precision gives fp32's gradients on this hardware, since a faulty kernel raises no error.

Each layer's output and each parameter's gradient may differ by 30% of its norm. On a Zen processor, sound networks
differ by at most 8%. torch 2.14's faulty bf16 `Conv3d`, on a feature map of depth 2, gives 80% or more.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn

from merit_training.engine.hardware import Hardware

TOLERANCE = 0.3
_FLOOR = 0.1  # of the median gradient's norm: a gradient that should be zero is all rounding
_MOST_SAMPLES = 8  # fp32 needs more memory than a batch that was chosen to fill a GPU leaves
_LOSS_SCALE = 2.0**8  # so that small gradients do not underflow in fp16


def wrong_in_reduced_precision(learner: nn.Module, batches: Iterable[Sequence[Tensor]], hardware: Hardware) -> bool:
    """Whether any tensor differs from fp32's, on any of the batches, in any process."""
    tried = () if hardware.precision == torch.float32 else batches
    errors = [error for batch in tried for error in relative_errors(learner, batch, hardware).values()]
    wrong = not all(error <= TOLERANCE for error in errors)  # NaN too
    return hardware.mean(torch.tensor(float(wrong), device=hardware.device)) > 0


def relative_errors(learner: nn.Module, batch: Sequence[Tensor], hardware: Hardware) -> dict[str, float]:
    """The distance from fp32's of each layer's output and each parameter's gradient, as a share of its norm.

    After each layer, the fp32 pass goes on from the reduced pass's values. Otherwise rounding would flip ReLUs, and a
    deep network's sound gradients would differ as much as faulty ones. It works on a copy of the learner.
    """
    probe, batch = _probe(learner), [tensor[:_MOST_SAMPLES] for tensor in batch]
    outputs: deque[Tensor] = deque()
    errors: dict[str, float] = {}

    def record(name: str, output: Tensor) -> None:
        outputs.append(output.detach().clone())

    def follow(name: str, output: Tensor) -> Tensor:
        recorded = outputs.popleft()
        errors[name] = float((recorded - output.detach()).norm() / output.detach().norm().clamp(min=1e-6))
        return output - output.detach() + recorded

    reduced = _gradients(probe, batch, hardware, record)
    exact = _gradients(probe, batch, replace(hardware, precision=torch.float32), follow)
    least = _FLOOR * torch.stack([gradient.norm() for gradient in exact.values()]).median() + 1e-12
    return errors | {
        name: float((reduced[name] - own).norm() / own.norm().maximum(least)) for name, own in exact.items()
    }


def _probe(learner: nn.Module) -> nn.Module:
    probe = deepcopy(learner).eval()  # dropout need not draw alike in two precisions
    for module in probe.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.train()
            # A ResNet starts with some scales at zero, which would hide the gradients of the layers before them.
            module.weight.data.masked_fill_(module.weight == 0, 0.1)
    return probe


def _gradients(
    probe: nn.Module, batch: Sequence[Tensor], hardware: Hardware, after_layer: Callable[[str, Tensor], Tensor | None]
) -> dict[str, Tensor]:
    probe.zero_grad()
    with ExitStack() as hooks, torch.random.fork_rng([hardware.device] if hardware.is_gpu else []):
        for name, layer in probe.named_modules():
            if hasattr(layer, "weight"):
                hooks.enter_context(layer.register_forward_hook(lambda _, __, out, name=name: after_layer(name, out)))  # type: ignore[misc]
        torch.manual_seed(0)
        with hardware.autocast():
            loss = probe(batch, 0.0)
        (loss * _LOSS_SCALE).backward()
    return {name: weight.grad for name, weight in probe.named_parameters() if weight.grad is not None}
