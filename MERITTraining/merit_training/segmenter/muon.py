"""Muon (Jordan et al., 2024): momentum, orthogonalised for each hidden convolution. Other parameters get Adam."""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM, _SQUARES = 0.9, 0.99
_LEAST_RANK = 8  # the first and last layers have fewer channels on one side


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with its singular values set to one, but for those too small to be more than noise."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    values, vectors = torch.linalg.eigh((matrix @ matrix.T).cpu().nan_to_num())  # too small to gain from a GPU
    return ((vectors * (values.clamp(min=0) + 1e-5).rsqrt()) @ vectors.T).to(matrix.device) @ matrix


class Muon(torch.optim.Optimizer):
    """Updates are scaled to Adam's usual size (Liu et al., 2025), so that one learning rate serves both."""

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for parameter in group["params"]:
            state, gradient = self.state[parameter], parameter.grad
            hidden = parameter.ndim > 2 and min(parameter.shape[:2]) >= _LEAST_RANK
            mean = state.setdefault("mean", torch.zeros_like(parameter)).lerp_(gradient, 1 - _MOMENTUM)
            if hidden:
                matrix = gradient.lerp(mean, _MOMENTUM).flatten(1)
                update = orthogonalised(matrix).reshape(parameter.shape) * (0.2 * max(matrix.shape) ** 0.5)
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
            else:
                steps = float(state.setdefault("step", torch.zeros(())).add_(1))
                squares = state.setdefault("squares", torch.zeros_like(parameter)).lerp_(
                    gradient.square(), 1 - _SQUARES
                )
                update = mean / (1 - _MOMENTUM**steps) / ((squares / (1 - _SQUARES**steps)).sqrt() + 1e-8)
            parameter.sub_(update, alpha=group["lr"])
