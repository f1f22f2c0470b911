"""A cohort as a U-Net learns from it: surveyed, put on the working grid, and cut into random patches."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from merit_staging.core.progress import Progress
from merit_staging.core.records import says_simulated
from merit_staging.data.cohort import Case
from merit_staging.data.scan import Scan
from merit_staging.segment.masks import solid
from merit_staging.segment.plausibility import dice
from merit_staging.segment.working_grid import WorkingGrid
from merit_training.duplicates import join_patients, near_duplicates, thumbnails_of_any_size
from merit_training.segmenter.patches import bias_field, random_positions, sample_patch, surrounding
from merit_training.segmenter.raters import unlabelled

_WORKING_VOXELS = {2: 256**2, 3: 1_500_000}


@dataclass(frozen=True)
class Survey:
    """What planning needs of a case, which is too large to keep. The sets hold labels."""

    case: Case
    fingerprint: str
    digest: str
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    raters: tuple[str, ...]
    volumes_ml: dict[int, float]
    scattered: frozenset[int]
    simulated: bool
    thumbnails: list[np.ndarray] = field(default_factory=list, compare=False)


@dataclass(frozen=True, eq=False)
class Example:
    """`shares` holds, for each rater, how much of a voxel each structure fills, in 255ths.

    `unlabelled` holds the structures that each rater left out, counted from 0.
    """

    image: np.ndarray
    shares: dict[str, np.ndarray]
    marked: list[np.ndarray]
    unlabelled: dict[str, list[int]]


def survey(case: Case, scan: Scan, raters: dict[str, np.ndarray]) -> Survey:
    digest = hashlib.sha256(repr((case.patient, scan.fingerprint, scan.spacing_mm, list(raters))).encode())
    volumes_ml, scattered = {}, set()
    for labels in raters.values():
        digest.update(labels.tobytes())
        for label in range(1, int(labels.max()) + 1):
            if (mask := labels == label).any():
                volumes_ml[label] = float(np.count_nonzero(mask) * np.prod(scan.spacing_mm) / 1000)
                if dice(mask, solid(mask)) < 0.99:
                    scattered.add(label)
    return Survey(
        case,
        scan.fingerprint,
        digest.hexdigest(),
        scan.voxels.shape,
        scan.spacing_mm,
        tuple(raters),
        volumes_ml,
        frozenset(scattered),
        says_simulated(scan.flags),
        [each for labels in list(raters.values())[:1] for each in thumbnails_of_any_size(scan, labels > 0)],
    )


def with_copies_joined(surveys: Sequence[Survey], progress: Progress) -> list[Survey]:
    """Give near-duplicate scans one patient. That changes the split, and so the digest by which a run resumes."""
    cases = join_patients(
        [each.case for each in surveys], near_duplicates([each.thumbnails for each in surveys]), progress
    )
    return [
        each if case == each.case else replace(each, case=case, digest=each.digest + case.patient)
        for each, case in zip(surveys, cases, strict=True)
    ]


def choose_spacing(surveys: Sequence[Survey], dimensions: int) -> list[float]:
    """The median spacing, with the finest axes coarsened until a typical scan is quick to segment."""
    spacing = np.median([case.spacing_mm for case in surveys], axis=0)[-dimensions:]
    extent = np.median([np.multiply(case.shape, case.spacing_mm) for case in surveys], axis=0)[-dimensions:]
    while np.prod(extent / spacing) > 1.001 * _WORKING_VOXELS[dimensions]:
        spacing = np.maximum(spacing, 1.02 * spacing.min())
    return [float(f"{step:.4g}") for step in spacing]


def make_example(
    scan: Scan,
    raters: dict[str, np.ndarray],
    names: Sequence[str],
    spacing_mm: Sequence[float],
    ct_window_hu: tuple[float, float] | None = None,
) -> Example:
    grid = WorkingGrid.of(scan, spacing_mm)
    shares = {
        rater: np.rint([255 * grid.shares(labels == n + 1) for n in range(len(names))]).astype(np.uint8)
        for rater, labels in raters.items()
    }
    marked = [np.argwhere(share) for share in np.max(list(shares.values()), axis=0) if share.any()]
    left_out = {
        rater: [n for n, name in enumerate(names) if unlabelled(name, labels == n + 1)]
        for rater, labels in raters.items()
    }
    image = grid.image(scan.voxels, ct_window_hu if scan.is_ct else None).astype(np.float16)
    return Example(image, shares, [at[:: 1 + len(at) // 2000].copy() for at in marked], left_out)


def random_batch(
    rng: np.random.Generator, examples: Sequence[Example], size: int, shape: Sequence[int], spacing_mm: Sequence[float]
) -> tuple[torch.Tensor, torch.Tensor]:
    patches = torch.stack(
        [_patch(rng, examples[n], shape, np.array(spacing_mm)) for n in rng.integers(len(examples), size=size)]
    )
    shares = patches[:, 1:]
    return patches[:, :1], torch.cat([(1 - shares.clamp(min=0).sum(1, keepdim=True)).clamp(min=0), shares], 1)


def _patch(rng: np.random.Generator, example: Example, shape: Sequence[int], spacing: np.ndarray) -> torch.Tensor:
    """The image, then a random rater's structures. Nothing is mirrored: left and right may differ."""
    rater = list(example.shares)[rng.integers(len(example.shares))]
    image, shares = example.image, example.shares[rater]
    centre = rng.integers(image.shape)
    if example.marked and rng.random() < 0.67:
        centre = rng.choice(example.marked[rng.integers(len(example.marked))])
    if len(shape) == 2:
        image, shares, centre = image[centre[0]], shares[:, centre[0]], centre[1:]
    half = 0.8 * np.minimum(shape, image.shape) / 2
    centre = np.clip(centre + rng.uniform(-0.5, 0.5, len(shape)) * half, half, image.shape - half)
    column = (-1, *[1] * len(shape))
    positions = random_positions(rng, shape, spacing, turn=0.2, zoom=0.1, bend=0.015)
    box, indices = surrounding(positions / spacing.reshape(column) + centre.reshape(column), image.shape)
    patch = sample_patch(np.concatenate([image[box][None], shares[:, *box] / 255], dtype=np.float32), indices, shape)
    patch[0] = patch[0] ** np.exp(rng.normal(0, 0.2)) * bias_field(rng, shape, 0.15) * np.exp(rng.normal(0, 0.1))
    patch[0] += 0.04 * rng.random() * torch.randn(*shape)
    patch[1:][example.unlabelled[rater]] = -1
    return patch
