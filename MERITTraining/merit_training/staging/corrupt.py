"""Corrupted views, from which a network learns to give no evidence where an image is no proper scan."""

import torch
from torch import Tensor
from torch.nn import functional

from merit_training.staging.augment import blurred, smooth_field, uniform


def corrupt(views: Tensor) -> tuple[Tensor, Tensor]:
    """Corrupt each of [N, rows, columns] in one way, half of them only in a patch. Returns them, and where."""
    kind = torch.randperm(len(views) * len(_KINDS), device=views.device)[: len(views), None, None] % len(_KINDS)
    corrupted = views
    for number, corruption in enumerate(_KINDS):  # all on all: cheap beside the network, and a GPU never has to wait
        corrupted = torch.where(kind == number, corruption(views), corrupted)
    # A change of level, or tissue from elsewhere, is only wrong against its surroundings.
    region = torch.where((uniform(0, 1, views) < 0.6) & (kind >= _PATCH_ONLY), 1, _patch(views))
    return torch.lerp(views, corrupted, region), region


def _patch(views: Tensor) -> Tensor:
    """A blob of 20 to 100 mm, mostly on bright tissue, with an edge from sharp to soft."""
    size = views.shape[-1]
    brightness = functional.avg_pool2d(views[:, None], 8).flatten(1)
    cell = (brightness + torch.randn_like(brightness)).argmax(1)[:, None, None]
    pixels = torch.arange(size, device=views.device)
    rows = (pixels[:, None] - 8 * (cell // (size // 8)) - 4) * uniform(0.7, 1.4, views)
    distance = torch.hypot(rows, (pixels - 8 * (cell % (size // 8)) - 4).float())
    inside = uniform(8, 34, views) * (1 + 0.15 * smooth_field(views, 5)) - distance
    return torch.sigmoid(inside / uniform(0.3, 2.5, views))


def _signed(low: float, high: float, views: Tensor) -> Tensor:
    return uniform(low, high, views) * uniform(-1, 1, views).sign()


def _level(views: Tensor) -> Tensor:
    return views * uniform(0.2, 1, views) + _signed(0.7, 1.6, views) + uniform(0, 0.3, views) * smooth_field(views, 14)


def _darkened(views: Tensor) -> Tensor:
    floor = views.amin((1, 2), keepdim=True)
    return floor + (views - floor) * uniform(0, 0.65, views) + uniform(0, 0.12, views) * torch.randn_like(views)


def _transplanted(views: Tensor) -> Tensor:
    return views.roll(1, 0).mT


def _noisy(views: Tensor) -> Tensor:
    fine = uniform(0, 1, views) < 0.5
    return views + uniform(0.4, 1, views) * torch.where(fine, torch.randn_like(views), smooth_field(views, 36))


def _replaced(views: Tensor) -> Tensor:
    """Noise alone, or a blank."""
    noise = torch.where(uniform(0, 1, views) < 0.5, torch.randn_like(views), smooth_field(views, 16))
    return noise * uniform(-0.4, 1.3, views).clamp(min=0)


def _blurred(views: Tensor) -> Tensor:
    """Far along one axis at least."""
    far, any_px, down = uniform(2, 5, views), uniform(0.3, 4, views), uniform(0, 1, views) < 0.5
    return blurred(views, torch.where(down, far, any_px), torch.where(down, any_px, far))


def _striped(views: Tensor) -> Tensor:
    pixels = torch.arange(views.shape[-1], device=views.device)
    angle, frequency = uniform(0, torch.pi, views), uniform(-1.2, 1, views).exp()
    phase = frequency * (pixels[:, None] * angle.cos() + pixels * angle.sin()) + 2 * smooth_field(views, 3)
    return views + uniform(0.2, 0.8, views) * phase.sin()


def _doubled(views: Tensor) -> Tensor:
    """Another image shows through."""
    return torch.lerp(views, views.roll(1, 0).flip(1), uniform(0.25, 0.5, views)) * 1.2


def _remapped(views: Tensor) -> Tensor:
    """Other tissues are bright, as in another sequence."""
    return 1.3 * torch.cos(uniform(1, 2.5, views) * (views - uniform(-1.2, 0, views)))


_KINDS = (_level, _darkened, _transplanted, _noisy, _replaced, _blurred, _striped, _doubled, _remapped)
_PATCH_ONLY = 3
