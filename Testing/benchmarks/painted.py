"""Simulated fibrosis, painted on real MRI anatomy, and what other scanners would make of it.

The anatomy is that of the 19 healthy CHAOS subjects (T2-SPIR). Each case is three slices of one of them, bent at
random, with signs that follow the simulator's hidden severity: a faint texture, a nodular contour, a shift from the
right lobe to the left, and a larger spleen.
"""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import fft, ndimage

from merit_staging.read.scan import read_scan
from merit_training.simulate.disease import draw_disease
from merit_training.simulate.fields import nodules, smooth_noise
from merit_training.simulate.patient import draw_stage

PIXEL_MM, SIZE_PX = 1.5, 224
HOME_NOISE = 0.04  # of the liver's signal
PEOPLE = {
    "train": ("01", "03", "08", "15", "21", "31", "33", "36"),
    "choose": ("02", "05", "13", "22", "32"),  # they also calibrate
    "report": ("10", "19", "20", "34", "38", "39"),
}


@cache
def anatomy(data, person):
    folder = Path(data) / "chaos_mr" / "t2spir" / person
    image, organs = (read_scan(folder / f"{name}.nii.gz") for name in ("image", "organs"))
    return image.voxels, organs.voxels.astype(np.uint8), image.spacing_mm[1]


def field(rng, scale_mm):
    return smooth_noise(rng, (SIZE_PX, SIZE_PX), (PIXEL_MM, PIXEL_MM), scale_mm)


def paint(data, part, seed, index, local_signs=True):
    """Give a case's stage (0-3), its noiseless slices in units of the liver's signal, and their liver masks."""
    rng = np.random.default_rng([seed, index])
    stage = draw_stage(seed, index)
    disease = draw_disease(rng, stage)
    voxels, organs, pixel_mm = anatomy(data, rng.choice(PEOPLE[part]))
    areas = (organs == 1).sum((1, 2))
    z = rng.choice(np.flatnonzero(areas > 0.7 * areas.max()))
    centre = np.array(ndimage.center_of_mass(organs[z] == 1))[:, None, None]
    at = (np.indices((SIZE_PX, SIZE_PX)) - [[[SIZE_PX / 2]], [[SIZE_PX / 2 - 20]]]) * PIXEL_MM
    at = (at * rng.uniform(0.92, 1.08, (2, 1, 1)) + [4 * field(rng, 90) for _ in range(2)]) / pixel_mm + centre

    def swell(middle, share, reach_mm):
        away = at - middle
        return at - share * away * np.exp(-np.square(away * pixel_mm / reach_mm).sum(0) / 2)

    shift = 0.08 * (disease.severity - 2.5) + rng.normal(0, 0.03)
    at = swell(centre + np.array([[[25]], [[-35]]]) / pixel_mm, -shift, 45)
    at = swell(centre + np.array([[[-45]], [[55]]]) / pixel_mm, shift, 35)
    if (organs[z] == 2).any():
        at = swell(np.array(ndimage.center_of_mass(organs[z] == 2))[:, None, None], shift, 40)
    soft = ndimage.gaussian_filter(ndimage.map_coordinates(np.float32(organs[z] == 1), at, order=1), 3)
    at = at + local_signs * 0.8 * disease.nodularity_mm * soft * (1 - soft) * [field(rng, 9) for _ in range(2)]

    slab = range(z - 1, z + 2)
    signal = np.array([ndimage.map_coordinates(voxels[n], at, order=1) for n in slab])
    liver = np.array([ndimage.map_coordinates(organs[n], at, order=0) == 1 for n in slab])
    _, rim, tone = nodules(rng, signal.shape, rng.uniform(4, 7))
    texture = ndimage.gaussian_filter(np.exp(-rim / 0.15) + 0.5 * tone, (0, 0.6, 0.6))
    patches = np.clip(0.7 + 0.4 * field(rng, 60), 0, 1.3)
    amplitude = local_signs * 0.8 * disease.reticulation * patches * liver
    signal = signal * (1 + amplitude * (texture - texture.mean()) / texture.std())
    return stage, np.float32(signal / np.median(signal[1][liver[1]])), liver


def noisy(image, rng, level):
    real, imaginary = level * rng.standard_normal((2, *image.shape), np.float32)
    return np.hypot(image + real, imaginary)


def at_home(signal, rng):
    return noisy(signal, rng, HOME_NOISE * rng.uniform(0.85, 1.15))


def _smooth(image, sigma_px):
    return ndimage.gaussian_filter(image, (0, sigma_px, sigma_px))


def _k_space(image, weights):
    return np.abs(fft.ifft(fft.fft(image, axis=1) * weights[:, None], axis=1))


def _coarser(image, pixel_mm):
    small = [ndimage.zoom(pixels, PIXEL_MM / pixel_mm, order=1) for pixels in image]
    return np.array([ndimage.zoom(pixels, SIZE_PX / len(pixels), order=3) for pixels in small])


def _mass(image, liver, rng, diameter_mm):
    """A round mass, darker or brighter than the liver, as far inside it as it fits."""
    depth = ndimage.distance_transform_edt(liver[1]) * PIXEL_MM
    middle = rng.choice(np.argwhere(depth >= min(diameter_mm / 2, 0.9 * depth.max())))
    distance = np.hypot(*(np.indices(depth.shape) - middle[:, None, None])) * PIXEL_MM + 1.5 * field(rng, 20)
    cover = np.clip((diameter_mm / 2 - distance) / 3 + 0.5, 0, 1) * liver
    tumour = rng.choice([rng.uniform(0.4, 0.65), rng.uniform(1.5, 2)]) * (1 + 0.08 * field(rng, 10))
    return image + cover * (noisy(tumour, rng, HOME_NOISE) - image)


def _ghosts(image, rng):
    """Breathing: every few phase-encoding lines are weaker, which repeats the body across the image."""
    return _k_space(image, 1 - rng.uniform(0.6, 0.9) * (np.arange(SIZE_PX) % rng.integers(3, 7) == 1))


def _motion(image, rng):
    moved = rng.uniform(-10, 10, SIZE_PX) * (rng.random(SIZE_PX) < 0.3)
    return _k_space(image, np.exp(2j * np.pi * fft.fftfreq(SIZE_PX) * moved))


# Each change takes the home scanner's image, the liver and a generator. Those marked * are never imitated in training.
HARMLESS = {
    "choose": {
        "smoother": lambda image, liver, rng: _smooth(image, 0.7),
        "sharper": lambda image, liver, rng: image + 0.8 * (image - _smooth(image, 1)),
        "noise x 1.8": lambda image, liver, rng: noisy(image, rng, 1.5 * HOME_NOISE),
        "gamma 0.7": lambda image, liver, rng: image**0.7,
        "shading": lambda image, liver, rng: image * np.exp(0.2 * field(rng, 200)),
    },
    "report": {
        "smoother": lambda image, liver, rng: _smooth(image, 0.6),
        "sharper": lambda image, liver, rng: image + 0.5 * (image - _smooth(image, 1.5)),
        "noise x 1.5": lambda image, liver, rng: noisy(image, rng, 1.1 * HOME_NOISE),
        "gamma 1.25": lambda image, liver, rng: image**1.25,
        "shading": lambda image, liver, rng: image * np.linspace(0.6, 1.4, SIZE_PX)[:, None],
        "clipped at 99%": lambda image, liver, rng: np.minimum(image, np.percentile(image, 99)),
        "thicker slices": lambda image, liver, rng: ndimage.convolve1d(image, [0.15, 0.7, 0.15], axis=0),
        "2 mm pixels *": lambda image, liver, rng: _coarser(image, 2),
        "median filter *": lambda image, liver, rng: (image + ndimage.median_filter(image, (1, 3, 3))) / 2,
        "brighter background *": lambda image, liver, rng: image * (1.35 - 0.35 * _smooth(np.float32(liver), 1)),
    },
}
SMALL_MASS = {"mass of 25-45 mm": lambda image, liver, rng: _mass(image, liver, rng, rng.uniform(25, 45))}
CORRUPT = {
    "ghosts": lambda image, liver, rng: _ghosts(image, rng),
    "motion": lambda image, liver, rng: _motion(image, rng),
    "noise x 8": lambda image, liver, rng: noisy(image, rng, 8 * HOME_NOISE),
    "mass of 80-110 mm": lambda image, liver, rng: _mass(image, liver, rng, rng.uniform(80, 110)),
}
