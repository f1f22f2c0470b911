"""A whole trunk drawn around a map of a few organs: wall, ribs, spine, lungs, heart, bowel, arms and disease."""

import numpy as np
from scipy import ndimage
from skimage.morphology import convex_hull_image

from merit_training.segmenter.patches import stretch

from .tissues import LESIONS, ORGAN_SIGN, REGIONS, Tissue


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], spacing: np.ndarray, scale_mm: float) -> np.ndarray:
    """Unit variance, with features of about `scale_mm`."""
    knots = np.ceil(2 * np.array(shape) * spacing / scale_mm).astype(int) + 1
    coarse = ndimage.gaussian_filter(rng.standard_normal(knots), 0.9)
    return stretch(coarse[None] / coarse.std(), shape)[0].numpy()


def _tubes(rng: np.random.Generator, shape: tuple[int, ...], spacing: np.ndarray, scale_mm: float) -> np.ndarray:
    """Small along winding lines: where two smooth fields are both zero."""
    return np.hypot(smooth_noise(rng, shape, spacing, scale_mm), smooth_noise(rng, shape, spacing, scale_mm))


def _near(mask: np.ndarray, spacing: np.ndarray, reach_mm: float) -> np.ndarray:
    blurred = ndimage.gaussian_filter(mask.astype(np.float32), reach_mm / spacing, truncate=2)
    return blurred > 0.15


def add_lesions(rng: np.random.Generator, tissue: np.ndarray, spacing: np.ndarray) -> None:
    for lesion, scale_mm, level in zip(LESIONS, (20, 45, 80), (2.1, 1.7, 1.3), strict=True):
        tissue[(tissue == Tissue.LIVER) & (smooth_noise(rng, tissue.shape, spacing, scale_mm) > level)] = lesion


def ascites(rng: np.random.Generator, tissue: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Where fluid might lie: an uneven rim round the liver and spleen."""
    organs = ORGAN_SIGN[tissue] != 0
    pools = smooth_noise(rng, tissue.shape, spacing, 90) > rng.uniform(-1.5, 0)
    return _near(organs, spacing, rng.uniform(5, 16)) & pools & ~organs


def swap_liver(tissue: np.ndarray, spacing: np.ndarray, liver: np.ndarray, liver_spacing: np.ndarray) -> None:
    """Put another patient's liver (1) and tumour (2) under the same dome, against the same right flank and back."""
    own, other = np.argwhere(tissue == Tissue.LIVER) * spacing, np.argwhere(liver) * liver_spacing
    shift = np.array(
        [other[:, 0].max() - own[:, 0].max(), other[:, 1].max() - own[:, 1].max(), other[:, 2].min() - own[:, 2].min()]
    )
    moved = ndimage.affine_transform(liver, spacing / liver_spacing, shift / liver_spacing, tissue.shape, order=0)
    tissue[tissue == Tissue.LIVER] = Tissue.AIR
    free = (moved > 0) & ~np.isin(tissue, [Tissue.KIDNEY, Tissue.ARTERY, Tissue.VEIN, Tissue.SPLEEN])
    tissue[free] = np.where(moved[free] == 2, Tissue.TUMOUR, Tissue.LIVER)


def draw_trunk(rng: np.random.Generator, organs: np.ndarray, regions: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Fill what `organs` leaves as air. `regions` are supervoxels, which give the inside real outlines."""
    organs, shape = organs.copy(), organs.shape
    z, y, x = (
        axis.astype(np.float32) * step for axis, step in zip(np.ix_(*map(range, shape)), spacing.tolist(), strict=True)
    )
    if rng.random() < 0.25:  # splenomegaly
        grown = _near(organs == Tissue.SPLEEN, spacing, rng.uniform(5, 14))
        organs[grown & np.isin(organs, [Tissue.AIR, Tissue.STOMACH])] = Tissue.SPLEEN
    if rng.random() < 0.3:
        organs[ascites(rng, organs, spacing) & (organs == Tissue.AIR)] = Tissue.FLUID
    aorta = np.median(np.argwhere(organs == Tissue.ARTERY), axis=0) * spacing
    spine_y, spine_x = float(aorta[1]) + 30, float(aorta[2]) - 10
    under_dome = np.isin(organs, [Tissue.LIVER, Tissue.TUMOUR, Tissue.SPLEEN, Tissue.STOMACH, Tissue.FLUID])
    outside_mm = _outside_cavity(under_dome | (organs == Tissue.KIDNEY), spacing)
    wobble = smooth_noise(rng, shape, spacing, 50)

    tissue = np.where(regions > 0, REGIONS + regions % (256 - REGIONS), Tissue.FAT).astype(np.uint8)
    if rng.random() < 0.5:
        tissue[_near(under_dome, spacing, rng.uniform(2, 7)) & (wobble > rng.uniform(-1.5, 0.5))] = Tissue.FAT
    bowel = _tubes(rng, shape, spacing, rng.uniform(30, 55)) / rng.uniform(0.5, 0.95)
    tissue[bowel < 1] = Tissue.GUT_WALL
    tissue[bowel < 0.65] = Tissue.BOWEL
    tissue[(bowel < 0.6) & (wobble > 0.6)] = Tissue.LUNG  # gas
    tissue[_tubes(rng, shape, spacing, 25) < 0.15] = Tissue.VEIN
    _draw_chest(rng, tissue, under_dome, spacing, (z, y, x), (spine_y, spine_x))

    gap, wall, fat = rng.uniform(-1, 4), rng.uniform(7, 20), rng.uniform(3, 30)
    back = 28 * np.exp(-(((x - spine_x) / 60) ** 2)) * (y > spine_y)
    depth = outside_mm - back + wobble
    tissue[outside_mm > 0] = Tissue.FAT
    tissue[(outside_mm > max(gap, 0)) & (depth < gap + wall)] = Tissue.MUSCLE
    tissue[(np.abs(depth - gap - 0.65 * wall) < 1.3) & (wobble > 0)] = Tissue.FAT
    rib = np.hypot((outside_mm - gap - 5) / 4.5, ((z - 0.5 * y + 3 * wobble) % 30 - 15) / 7)
    tissue[rib < 1] = Tissue.CORTEX
    tissue[rib < 0.65] = Tissue.MARROW
    tissue[depth > gap + wall + fat] = Tissue.SKIN
    tissue[depth > gap + wall + fat + 2.5] = Tissue.AIR
    _draw_spine(tissue, z, y - spine_y, x - spine_x)
    if rng.random() < 0.6:
        _draw_arms(rng, tissue, spacing, y - spine_y + rng.uniform(-20, 40), x + 3 * wobble)

    tissue[organs > 0] = organs[organs > 0]
    stomach = organs == Tissue.STOMACH
    tissue[stomach & ~ndimage.binary_erosion(stomach, iterations=int(rng.integers(1, 4)))] = Tissue.GUT_WALL
    tissue[
        ndimage.binary_erosion(organs == Tissue.KIDNEY, iterations=2) & (smooth_noise(rng, shape, spacing, 12) > -0.3)
    ] = Tissue.MEDULLA
    vessels = (_tubes(rng, shape, spacing, 45) < rng.uniform(0.12, 0.25)) | (_tubes(rng, shape, spacing, 22) < 0.13)
    tissue[vessels & ndimage.binary_erosion(organs == Tissue.LIVER, iterations=2)] = Tissue.LIVER_VESSEL
    tissue[(organs == Tissue.TUMOUR) & (smooth_noise(rng, shape, spacing, 25) > 0.8)] = Tissue.LESION_A  # necrosis
    add_lesions(rng, tissue, spacing)
    return tissue


def _outside_cavity(organs: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Millimetres outside the organs' hull, which keeps its widest outline below and narrows slowly above."""
    from_above = np.logical_or.accumulate(organs[::-1])[::-1]
    whole = convex_hull_image(from_above[0])
    middle = np.argwhere(whole).mean(0)[1]
    mirrored = ndimage.shift(whole[:, ::-1], (0, 2 * middle - whole.shape[1] + 1), order=0)
    outline = convex_hull_image(whole | ndimage.binary_erosion(mirrored, iterations=2))
    distance = ndimage.distance_transform_edt(~outline, spacing[1:]) - ndimage.distance_transform_edt(
        outline, spacing[1:]
    )
    # Each slice's wall moves in until it meets the organs.
    slack = np.array([-distance[part].max() if part.any() else np.nan for part in from_above])
    slack = ndimage.gaussian_filter1d(np.minimum(np.nan_to_num(slack, nan=12), 12), 3)
    return (distance + slack[:, None, None]).astype(np.float32)


def _draw_chest(
    rng: np.random.Generator,
    tissue: np.ndarray,
    under_dome: np.ndarray,
    spacing: np.ndarray,
    position: tuple[np.ndarray, ...],
    spine: tuple[float, float],
) -> None:
    z, y, x = position
    tops = (under_dome * z).max(0)
    dome = np.where(tops > tops.max() - 75, tops, 0)
    away, nearest = ndimage.distance_transform_edt(dome == 0, spacing[1:], return_indices=True)
    dome = ndimage.gaussian_filter(dome[tuple(nearest)] - 0.5 * away, 1) + rng.uniform(0, 4)
    tissue[(z > dome - 4) & (z <= dome)] = Tissue.MUSCLE
    tissue[z > dome] = Tissue.LUNG
    if rng.random() < 0.15:  # pleural effusion
        tissue[(z > dome) & (y > spine[0] + rng.uniform(-10, 30))] = Tissue.FLUID
    centre_y, centre_x = spine[0] - rng.uniform(75, 95), spine[1] + rng.uniform(15, 35)
    centre_z = dome[int(centre_y / spacing[1]), int(centre_x / spacing[2])] + rng.uniform(20, 35)
    heart = np.sqrt(
        ((z - centre_z) / 55) ** 2 + ((y - centre_y + 0.3 * (x - centre_x)) / 48) ** 2 + ((x - centre_x) / 65) ** 2
    )
    heart = np.where(z > dome - 4, heart * rng.uniform(0.85, 1.15), 2)
    tissue[heart < 1.1] = Tissue.FAT
    tissue[heart < 1] = Tissue.HEART
    tissue[(heart < 0.8) & (np.abs(x - centre_x + y - centre_y) > 7)] = Tissue.ARTERY


def _draw_spine(tissue: np.ndarray, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> None:
    inside = tissue != Tissue.AIR
    tissue[inside & (np.hypot(np.abs(x) - 30, y - 45) < 27)] = Tissue.MUSCLE
    body = np.hypot(x / 21, y / 17)
    tissue[inside & ((body < 1) | (np.hypot(x, y - 26) < 14))] = Tissue.CORTEX
    tissue[inside & (body < 0.87)] = Tissue.MARROW
    tissue[inside & (body < 0.9) & (z % 32 < 7)] = Tissue.MUSCLE  # discs
    tissue[inside & (np.hypot(x, y - 26) < 8)] = Tissue.FLUID


def _draw_arms(rng: np.random.Generator, tissue: np.ndarray, spacing: np.ndarray, y: np.ndarray, x: np.ndarray) -> None:
    flanks = np.flatnonzero(tissue.any((0, 1)))[[0, -1]] * spacing[2]
    radius = rng.uniform(32, 50)
    for centre in flanks + np.array([-1, 1]) * (radius + rng.uniform(-5, 15)):
        arm = np.where(tissue == Tissue.AIR, np.hypot(y, x - float(centre)) / radius, 2)
        for limit, kind in ((1, Tissue.FAT), (0.8, Tissue.MUSCLE), (0.27, Tissue.CORTEX), (0.15, Tissue.MARROW)):
            tissue[arm < limit] = kind
