"""Checkpoints as single safetensors files: atomic, and free of pickle."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from merit_staging.core.errors import MeritError
from merit_staging.core.files import atomic

History = list[dict[str, float]]
CHECKPOINT = "checkpoint.safetensors"


def save_checkpoint(
    folder: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer | None, history: History
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, state in (optimiser.state_dict()["state"] if optimiser else {}).items():
        tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in state.items()}
    with atomic(folder / CHECKPOINT) as partial:
        packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        save_file(packed, partial, {"history": json.dumps(history)})


def load_checkpoint(folder: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer | None = None) -> History:
    """Restore the weights, and the optimiser if given; return one row of figures for each finished epoch."""
    path = folder / CHECKPOINT
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            history: History = json.loads(file.metadata()["history"])
        network.load_state_dict(
            {name.removeprefix("network/"): tensor for name, tensor in tensors.items() if name.startswith("network/")}
        )
    except (SafetensorError, FileNotFoundError, RuntimeError) as error:
        raise MeritError(
            "checkpoint_unusable",
            f"{path} is missing, damaged or holds another kind of network.",
            "Use a run with the same preset and task, or train into a new folder.",
        ) from error
    if optimiser:
        state = optimiser.state_dict()
        for name, tensor in tensors.items():
            if name.startswith("optimiser/"):
                _, index, key = name.split("/")
                state["state"].setdefault(int(index), {})[key] = _laid_out_like(tensor, optimiser, int(index))
        optimiser.load_state_dict(state)
    return history


def _laid_out_like(tensor: torch.Tensor, optimiser: torch.optim.Optimizer, index: int) -> torch.Tensor:
    """The fused optimiser walks raw memory, so a moment must be channels-last where its parameter is."""
    parameter = optimiser.param_groups[0]["params"][index]
    return torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor
