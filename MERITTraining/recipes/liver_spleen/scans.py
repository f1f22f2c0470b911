"""Training patches: a source, given a random contrast and put through a random scanner."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import torch

from merit_staging.segment.working_grid import normalise
from merit_training.segmenter.patches import bias_field, random_positions, sample_patch, surrounding

from .anatomy import smooth_noise
from .sources import TissueMap
from .tissues import CONTRASTS, LESIONS, ORGAN_SIGN, Tissue, random_signals

SPACING_MM = (4.0, 3.0, 3.0)
# Several shapes, so that the network cannot lean on a patch's borders, which a whole scan has elsewhere.
SHAPES = ((32, 80, 80), (48, 64, 64), (16, 96, 112), (48, 80, 96), (32, 64, 96))
_CONTRAST_SHARES = (0.22, 0.22, 0.31, 0.07, 0.04, 0.14)
_SOLID = [Tissue.LIVER, Tissue.SPLEEN, Tissue.KIDNEY]


def batches(
    rng: np.random.Generator, groups: Mapping[str, Sequence[TissueMap]], shares: Mapping[str, float], steps: int
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    for _ in range(steps):
        yield batch(rng, groups, shares, SHAPES[rng.integers(len(SHAPES))])


def batch(
    rng: np.random.Generator,
    groups: Mapping[str, Sequence[TissueMap]],
    shares: Mapping[str, float],
    shape: tuple[int, ...],
) -> tuple[torch.Tensor, torch.Tensor]:
    """Two patches, from groups of sources that are drawn by their `shares`."""
    kinds = rng.choice(list(shares), 2, p=list(shares.values()))
    images, targets = zip(
        *(patch(rng, kind, groups[kind][int(rng.integers(len(groups[kind])))], shape) for kind in kinds),
        strict=True,
    )
    return torch.stack(images)[:, None], torch.stack(targets)


def patch(
    rng: np.random.Generator, kind: str, source: TissueMap, shape: tuple[int, ...]
) -> tuple[torch.Tensor, torch.Tensor]:
    """An image, and the shares of background, liver and spleen in each voxel."""
    first, last = source.trunk
    half = np.minimum(np.array(shape) * SPACING_MM / source.spacing / 2, (last - first) / 2)
    if rng.random() < 0.2 or not source.organ_voxels:
        centre = rng.uniform(first + 0.3 * half, last - 0.3 * half)
    else:
        organ = source.organ_voxels[-1 if rng.random() < 0.3 else 0]
        centre = organ[rng.integers(len(organ))] + rng.normal(0, 30, 3) / source.spacing
        centre = np.clip(centre, first + 0.85 * half, last - 0.85 * half)
    positions = random_positions(rng, shape, SPACING_MM, turn=0.14, zoom=0.1, bend=0.022)
    indices = positions / source.spacing.reshape(3, 1, 1, 1) + centre.reshape(3, 1, 1, 1)
    box, within = surrounding(indices, source.tissue.shape)
    tissue = source.tissue[box].astype(np.intp)
    channels = np.empty((2, *tissue.shape), np.float32)
    channels[0], painted = _contrast(rng, kind, source, box, tissue)
    channels[1] = ORGAN_SIGN[tissue]
    image, sign = sample_patch(channels, within, shape)
    if rng.random() < 0.015:  # no patient at all
        image, sign = 0.5 + 0.2 * _texture(rng, shape, int(rng.integers(3))), torch.zeros(shape)
    image = _acquire(rng, image, sign, painted, thin=source.spacing[0] < 5.5)
    if rng.random() < 0.2:  # the scan ends here
        cut = int(rng.integers(1, shape[0] // 2))
        outside = slice(cut) if rng.random() < 0.5 else slice(-cut, None)
        image[outside] = sign[outside] = 0
    target = torch.stack([1 - sign.abs(), sign.clamp(min=0), (-sign).clamp(min=0)])
    if kind == "t1":  # the spleen is not labelled, so nothing is known left of the liver's tip
        unknown = (indices[2].mean((0, 1)) > source.organ_voxels[0][:, 2].max() - 30 / source.spacing[2]).mean()
        target[0, :, shape[1] // 3 :, shape[2] - int(min(unknown + 0.1, 1) * shape[2]) :] = 0
    return image, target


def _contrast(
    rng: np.random.Generator, kind: str, source: TissueMap, box: tuple[slice, ...], tissue: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The source's `box` in a random contrast, and whether it was painted tissue by tissue."""
    signals = random_signals(rng, rng.choice([*CONTRASTS, "random"], p=_CONTRAST_SHARES))
    if source.image is None:
        return signals[tissue], True
    image, means, choice = source.image[box], source.means, rng.random()
    if kind == "ct" and choice < 0.6:
        detail = np.full(256, rng.uniform(-1, 1.3), np.float32)
        detail[Tissue.FLUID] = 0
        return (signals - detail * means)[tissue] + detail[tissue] * image, True
    gains, offsets = np.ones(256, np.float32), np.zeros(256, np.float32)
    fluid = rng.uniform(0.7, 1.3) if kind == "t2" else rng.uniform(0.4, 0.8) * means[Tissue.LIVER]
    if kind == "t2" and choice < 0.3:  # fat is dark already: a bright liver makes it look like enhanced T1
        signals = random_signals(rng, rng.choice(CONTRASTS[:2]))
        gains[:], fluid = rng.uniform(0.7, 1.3), signals[Tissue.FLUID]
        gains[_SOLID] = rng.uniform(-0.5, 0.9), rng.uniform(0.2, 0.6), rng.uniform(0.2, 0.7)
        offsets[_SOLID] = signals[_SOLID] - gains[_SOLID] * means[_SOLID]
    elif kind == "t2" and choice < 0.43:  # turned over inside the body, it has the order of T1: fat, liver, spleen
        gains[1:], offsets[1:] = -rng.uniform(0.6, 1), rng.uniform(0.9, 1.1)
        fluid = rng.uniform(0.08, 0.3)
        offsets[Tissue.LIVER] -= rng.uniform(0, 0.25)
    elif kind == "t2" and choice < 0.56:  # iron darkens the liver, and often the spleen
        gains[[Tissue.LIVER, Tissue.SPLEEN]] = rng.uniform(0.25, 0.8), 0.1 ** rng.random()
    elif choice > 0.8:
        gains[_SOLID] = np.exp(rng.normal(0, 0.25, 3))
    gains[Tissue.FLUID], offsets[Tissue.FLUID] = 0.1, fluid
    for lesion in LESIONS:
        change = rng.uniform(0.3, 1.8) if rng.random() < 0.15 else 1
        gains[lesion], offsets[lesion] = change * gains[Tissue.LIVER], change * offsets[Tissue.LIVER]
    return np.maximum(image * gains[tissue] + offsets[tissue], 0), False


def _acquire(
    rng: np.random.Generator, image: torch.Tensor, sign: torch.Tensor, painted: bool, thin: bool
) -> torch.Tensor:
    shape = tuple(image.shape)
    if painted:
        roughness = rng.uniform(0.03, 0.2)
        image = image * (
            1
            + _texture(rng, shape, int(rng.integers(1, 3)))
            * (roughness - roughness * rng.uniform(0.4, 0.9) * sign.abs())
        )
    image = image.abs()
    if thin and rng.random() < 0.5:
        image = torch.tensordot(_thick_slices(shape[0], rng.uniform(4, 10) / SPACING_MM[0], rng.random()), image, 1)
    if rng.random() < 0.2:  # breathing ghosts
        image = image + rng.uniform(0.02, 0.2) * image.roll(int(rng.integers(4, 30)), 1)
    image = image * bias_field(rng, shape, rng.uniform(0, 0.3))
    if rng.random() < 0.25:
        image = image * torch.from_numpy(rng.normal(1, 0.05, (shape[0], 1, 1)).astype(np.float32))
    image = (image + 0.1 * rng.random() ** 4 * _texture(rng, shape, 0)).abs()
    image = torch.from_numpy(normalise(image.numpy()))
    return (image + 1e-6).log().mul(np.exp(rng.normal(0, 0.18))).exp() * np.exp(rng.normal(0, 0.13))


def _thick_slices(count: int, thickness: float, phase: float) -> torch.Tensor:
    """The matrix that averages slices into thicker ones and interpolates them back."""
    distance = np.abs(np.arange(count) - np.arange(-phase * thickness, count + thickness, thickness)[:, None])
    average = np.clip((thickness + 1) / 2 - distance, 0, 1) + 1e-6 * np.exp(-distance)
    back = np.clip(1 - distance.T / thickness, 0, 1)
    return torch.from_numpy((back @ (average / average.sum(1, keepdims=True))).astype(np.float32))


@cache
def _noise_bank(grain: int) -> torch.Tensor:
    rng, shape = np.random.default_rng(grain), (96, 160, 176)
    if grain == 0:
        return torch.from_numpy(rng.standard_normal(shape, np.float32))
    return torch.from_numpy(smooth_noise(rng, shape, np.array(SPACING_MM), (7, 18)[grain - 1]))


def _texture(rng: np.random.Generator, shape: tuple[int, ...], grain: int) -> torch.Tensor:
    """White, fine or coarse noise, cut from a bank because drawing it anew would cost more than the rest."""
    bank = _noise_bank(grain)
    corner = rng.integers(np.array(bank.shape) - shape)
    return bank[tuple(slice(start, start + size) for start, size in zip(corner, shape, strict=True))]
