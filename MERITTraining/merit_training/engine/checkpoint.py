"""Checkpoints as single safetensors files: atomic, and free of pickle."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from merit_staging.core.errors import MeritError
from merit_staging.core.files import atomic
from merit_training.engine.migrate import from_format_1

History = list[dict[str, float]]
CHECKPOINT = "checkpoint.safetensors"
FORMAT_VERSION = 2


def save_checkpoint(
    folder: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer | None, history: History
) -> None:
    """Store the weights as `network/NAME`, and the optimiser's state, if given, as `optimiser/NAME/KEY`."""
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for name, parameter in network.named_parameters():
        state = optimiser.state.get(parameter, {}) if optimiser else {}
        # What is no tensor follows from the optimiser's settings.
        tensors |= {f"optimiser/{name}/{key}": value for key, value in state.items() if torch.is_tensor(value)}
    with atomic(folder / CHECKPOINT) as partial:
        packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        save_file(packed, partial, {"format_version": str(FORMAT_VERSION), "history": json.dumps(history)})


def load_checkpoint(folder: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer | None = None) -> History:
    """Restore the weights, and the optimiser if given; return one row of metrics for each finished epoch."""
    path = folder / CHECKPOINT
    try:
        tensors, history = _read(path, network)
        network.load_state_dict(_under("network/", tensors))
    except (SafetensorError, FileNotFoundError, RuntimeError, LookupError) as error:
        raise MeritError(
            "checkpoint_unusable",
            f"{path} is missing, damaged or holds another kind of network.",
            "Use a run with the same preset and task, or train into a new folder.",
        ) from error
    if optimiser:
        names = {parameter: name for name, parameter in network.named_parameters()}
        state = optimiser.state_dict()
        for index, parameter in enumerate(weight for group in optimiser.param_groups for weight in group["params"]):
            if own := _under(f"optimiser/{names[parameter]}/", tensors):
                state["state"][index] = {key: _copied(tensor, parameter) for key, tensor in own.items()}
        optimiser.load_state_dict(state)
    return history


def _read(path: Path, network: torch.nn.Module) -> tuple[dict[str, torch.Tensor], History]:
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        metadata = file.metadata() or {}
    if "format_version" not in metadata:
        tensors = from_format_1(tensors, [name for name, weight in network.named_parameters() if weight.requires_grad])
    elif int(metadata["format_version"]) > FORMAT_VERSION:
        raise MeritError("checkpoint_too_new", f"{path} was written by a later release.", "Update SlicerMERIT.")
    return tensors, json.loads(metadata["history"])


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _copied(tensor: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """A copy, since a loaded tensor keeps the file mapped, and Windows could then never replace it.

    The fused optimiser walks raw memory, so a moment must be channels-last where its parameter is.
    """
    return torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor.clone()
