"""Checkpoints of format 1, as releases 0.1.0 and 0.2.0 wrote them, in today's terms."""

from collections.abc import Sequence

from torch import Tensor

_MODULES = {"whole": "global_encoder", "trunk": "backbone"}


def from_format_1(tensors: dict[str, Tensor], trained: Sequence[str]) -> dict[str, Tensor]:
    """Rename a checkpoint's tensors. `trained` names the trained parameters in order; format 1 numbered them."""
    migrated = {}
    for name, tensor in tensors.items():
        part, _, rest = name.partition("/")
        if part == "network":
            migrated["network/" + ".".join(_MODULES.get(word, word) for word in rest.split("."))] = tensor
            continue
        index, key = rest.split("/")
        # Format 1's Muon kept the same running means as timm's. Only its Adam part had `squares`.
        mean = "exp_avg" if f"optimiser/{index}/squares" in tensors else "momentum_buffer"
        key = {"mean": mean, "squares": "exp_avg_sq"}.get(key, key)
        migrated[f"optimiser/{trained[int(index)]}/{key}"] = tensor
    return migrated
