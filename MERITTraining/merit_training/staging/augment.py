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
    if settings.scanner_changes:
        with torch.autocast(rois.device.type, enabled=False):
            rois = on_another_scanner(rois)
    if settings.jitter:
        floor = rois.amin((1, 2), keepdim=True)
        shaded = (rois - floor) * (0.05 * smooth_field(rois, 3)).exp() + floor
        rois = shaded * uniform(0.9, 1.1, rois) + uniform(-0.1, 0.1, rois)
    if settings.cutout:
        pixels = torch.arange(ROI_PX, device=rois.device)
        rows, columns = ((pixels - uniform(0, ROI_PX, rois)).abs() < CUTOUT_PX / 2 for _ in range(2))
        rois = rois.masked_fill(rows.mT & columns, 0)
    return rois


def thicken(rois: Tensor, neighbours: Tensor) -> Tensor:
    """Blend some slices with another of the same case, as a thicker slice does."""
    return torch.lerp(rois, neighbours, _sometimes(0.3, 0, 0.35, rois))


def on_another_scanner(rois: Tensor) -> Tensor:
    """Change shading, contrast, noise, sharpness and clipping, within what hides no disease.

    `corrupt` starts clearly beyond these ranges, so that the network can learn where the one ends.
    """
    floor = rois.amin((1, 2), keepdim=True)
    middle = ROI_PX // 4
    liver = rois[:, middle:-middle:2, middle:-middle:2].flatten(1).median(1).values[:, None, None]
    signal = (rois - floor) / (liver - floor).clamp(min=0.5)  # air is near 0, and the liver near 1
    signal = signal * (_sometimes(0.5, 0, 0.25, rois) * smooth_field(rois, 3)).exp()
    signal = (signal + 1e-3) ** _sometimes(0.5, -0.45, 0.45, rois).exp()
    darker, brighter = (0.75 - signal).relu(), (signal - 1.25).relu()
    signal = signal + _sometimes(0.3, -0.3, 0.5, rois) * darker + _sometimes(0.3, -0.7, 0.5, rois) * brighter
    noise = _sometimes(0.5, 0, 0.09, rois)
    signal = torch.hypot(signal + noise * torch.randn_like(rois), noise)
    sharpen = uniform(0, 1, rois) < 0.4
    sigma_px = torch.where(sharpen, uniform(0.6, 2, rois), uniform(0.3, 1.1, rois))
    amount = torch.where(sharpen, uniform(-1.3, 0, rois), 1) * (uniform(0, 1, rois) < 0.75)
    signal = torch.lerp(signal, blurred(signal, sigma_px, sigma_px * uniform(0.75, 1.25, rois)), amount)
    ranked = signal[:, ::4, ::4].flatten(1).sort(descending=True).values
    # Often, and deep: where the liver is the brightest organ, a scan's top 1% is the bright half of its texture.
    ceiling = ranked.gather(1, (_sometimes(0.6, 0.02, 0.16, rois)[:, 0] * ranked.shape[1]).long())
    signal = torch.minimum(signal, ceiling[..., None])
    # A scan is z-scored after the scanner has made it.
    (spread, mean), (new_spread, new_mean) = (torch.std_mean(each, (1, 2), keepdim=True) for each in (rois, signal))
    return (signal - new_mean) * spread / (new_spread + 1e-6) + mean


def blurred(images: Tensor, down_px: Tensor, across_px: Tensor) -> Tensor:
    """Smooth each image by a Gaussian with its own two standard deviations."""
    pixels = torch.arange(images.shape[-1], device=images.device)
    apart = (pixels[:, None] - pixels).square()
    # Capped, since denormal numbers are slow.
    down, across = ((-apart / (2 * sigma**2)).clamp(min=-30).softmax(-1) for sigma in (down_px, across_px))
    return down @ images @ across.mT


def _sometimes(chance: float, low: float, high: float, like: Tensor) -> Tensor:
    return uniform(low, high, like) * (uniform(0, 1, like) < chance)
