"""MERIT's networks as the ONNX graph that a model file holds."""

import torch

from merit_staging.inference.networks import INPUT, OUTPUTS, TILE_MAPS, TILES
from merit_staging.views.layout import ROI_PX, WINDOW_PX
from merit_training.engine.export import to_onnx
from merit_training.networks.merit import Merit


def to_graph(network: Merit) -> bytes:
    """Export the networks for any number of slices and of tiles."""
    example = {INPUT: torch.zeros(1, ROI_PX, ROI_PX), TILES: torch.zeros(1, WINDOW_PX, WINDOW_PX)}
    axes = {name: {0: "slices"} for name in (INPUT, *OUTPUTS)} | {name: {0: "tiles"} for name in (TILES, TILE_MAPS)}
    return to_onnx(network, example, (*OUTPUTS, TILE_MAPS), axes)
