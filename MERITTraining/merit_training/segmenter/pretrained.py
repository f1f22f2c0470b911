"""Read an exported member back into a U-Net, to go on training it."""

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from merit_staging.core.errors import MeritError
from merit_training.networks.unet import UNet

_WEIGHT_RMS = 0.08  # about where Muon leaves a hidden convolution, so that a learning rate means the same for each


def from_onnx(graph: bytes, dimensions: int, classes: int) -> UNet:
    """Return the U-Net that computes what `graph` does, as long as its batch norms stay frozen.

    Exporting folded each batch norm into its convolution. Here it gets back the bias, and the scale of each channel.
    """
    model = onnx.load_from_string(graph).graph
    stored = {weight.name.removesuffix(".half"): numpy_helper.to_array(weight) for weight in model.initializer}
    nodes = [node for node in model.node if node.op_type in ("Conv", "ConvTranspose")]
    network = UNet(dimensions, classes).eval()
    decoder = [part for pair in zip(network.up[::-1], network.merge[::-1], strict=True) for part in pair]
    in_order = nn.Sequential(network.stem, network.down, *decoder, network.head)
    layers = (layer for layer in in_order.modules() if "weight" in dict(layer.named_parameters(recurse=False)))
    if len(nodes) != sum(hasattr(layer, "kernel_size") for layer in network.modules()):
        cause = "The segmenter to be tuned holds networks that `merit train-segmenter` did not make."
        raise MeritError("settings_invalid", cause, "Leave out --init, or give --init bundled.")
    for node in nodes:
        weight, bias = (torch.tensor(stored[name], dtype=torch.float32) for name in node.input[1:])
        if node.op_type == "ConvTranspose":
            next(layers).load_state_dict({"weight": weight, "bias": bias})
            continue
        scale = weight.flatten(1).square().mean(1).sqrt().clamp(min=1e-4) / _WEIGHT_RMS
        next(layers).load_state_dict({"weight": weight / scale.reshape(-1, *[1] * (dimensions + 1))})
        norm = next(layers)
        norm.load_state_dict(norm.state_dict() | {"bias": bias, "running_var": scale**-2 - 1e-5})
    return network
