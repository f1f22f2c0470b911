"""Augmentation of a whole batch at once, on its device, in floating point throughout."""

import torch
from torch import Tensor
from torch.nn import functional

from merit_staging.views.layout import ROI_PX
from merit_training.staging.settings import Settings

CUTOUT_PX = 30  # the size of the paper's occlusions


def uniform(low: float, high: float, like: Tensor) -> Tensor:
    """One number for each image of [N, rows, columns], shaped to broadcast over it."""
    return low + (high - low) * torch.rand(len(like), 1, 1, device=like.device)


def smooth_field(like: Tensor, cells: int) -> Tensor:
    """Random, of about unit spread, and changing `cells` times across each image."""
    coarse = torch.randn(len(like), 1, cells, cells, device=like.device)
    return functional.interpolate(coarse, like.shape[1:], mode="bicubic", align_corners=True)[:, 0]


def augment(wide: Tensor, settings: Settings) -> Tensor:
    """From regions of interest with their margin to [N, 160, 160]: rescale and flip, then what the settings add."""
    scale = uniform(0.9, 1.1, wide) * ROI_PX / wide.shape[-1]
    flip = uniform(-1, 1, wide).sign()
    angle = uniform(-0.2, 0.2, wide) * settings.jitter
    shift = [uniform(-0.08, 0.08, wide) * settings.jitter for _ in range(2)]
    cos, sin = scale * angle.cos(), scale * angle.sin()
    matrix = torch.cat([flip * cos, -sin, shift[0], flip * sin, cos, shift[1]], -1).reshape(-1, 2, 3)
    grid = functional.affine_grid(matrix, [len(wide), 1, ROI_PX, ROI_PX], align_corners=False)
    # Bicubic: linear interpolation would smooth the very texture that is to be learnt.
    rois = functional.grid_sample(wide[:, None], grid, "bicubic", "border", align_corners=False)[:, 0]
    if settings.jitter:
        floor = rois.amin((1, 2), keepdim=True)
        shaded = (rois - floor) * (0.05 * smooth_field(rois, 3)).exp() + floor
        rois = shaded * uniform(0.9, 1.1, rois) + uniform(-0.1, 0.1, rois)
    if settings.cutout:
        pixels = torch.arange(ROI_PX, device=rois.device)
        rows, columns = ((pixels - uniform(0, ROI_PX, rois)).abs() < CUTOUT_PX / 2 for _ in range(2))
        rois = rois.masked_fill(rows.mT & columns, 0)
    return rois
