"""Livers of known nodularity. `python Testing/measurements/phantoms.py` prints the tables in docs/measurements.md."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements.measure import take_measurements
from merit_staging.measurements.nodularity import nodularity_mm, splines

RADIUS_MM = 70
# Liver, the fat around it, and the muscle beyond.
CONTRASTS = {"bright": (100, 25, 55), "dark": (100, 240, 80)}


def scan_of(voxels, spacing_mm):
    image = sitk.GetImageFromArray(np.asarray(voxels, np.float32))
    image.SetSpacing(tuple(map(float, spacing_mm[::-1])))
    return Scan.of(image)


def nodular(amplitude_mm, pixel_mm=1.2, noise=0.05, contrast="bright", wavelength_mm=16, mask_error_mm=0, seed=0):
    """Three slices of a disc with a sinusoidal edge. The mask is the plain disc, moved and grown by its error."""
    fine, size = 4, int(200 / pixel_mm)
    axis = (np.arange(size * fine) + 0.5 - size * fine / 2) * pixel_mm / fine
    y, x = axis[:, None], axis[None]
    radius = np.hypot(y, x)
    edge = RADIUS_MM + amplitude_mm * np.sin(round(2 * np.pi * RADIUS_MM / wavelength_mm) * np.arctan2(y, x))
    liver, fat, muscle = CONTRASTS[contrast]
    sharp = np.select([radius < edge, radius < RADIUS_MM + amplitude_mm + 4], [liver, fat], muscle)
    image = ndimage.gaussian_filter(sharp.reshape(size, fine, size, fine).mean(axis=(1, 3)), 0.4)
    real, imaginary = np.random.default_rng(seed).normal(0, noise * liver, (2, 3, size, size))
    centres = axis.reshape(size, fine).mean(axis=1)
    mask = np.hypot(centres[:, None] - 2 * mask_error_mm / 3, centres) < RADIUS_MM + mask_error_mm / 3
    scan = scan_of(np.hypot(image + real, imaginary), (5, pixel_mm, pixel_mm))
    return scan, Segmentation(np.repeat(mask[None], 3, axis=0).astype(np.uint8))


def nodularity(*arguments, **settings):
    measurement = take_measurements(*nodular(*arguments, **settings))[0]["liver_surface_nodularity_mm"]
    return measurement and measurement.value


def through_slices(thickness_mm, slope):
    """Read nodules of 1 mm, every 10 mm in both directions, on a surface that leans by `slope`. The truth is 4/π²."""
    axis = (np.arange(480) - 239.5) * 0.4
    radius, angle = np.hypot(axis[:, None], axis), np.arctan2(axis[:, None], axis)
    offsets, ripple, images = ((np.arange(16) + 0.5) / 16 - 0.5) * thickness_mm, np.sin(44 * angle), []
    for centre in (0, 10 / 6, 10 / 3):
        inside = np.mean(
            [radius < RADIUS_MM + slope * z + ripple * np.cos((centre + z) * np.pi / 5) for z in offsets], 0
        )
        images.append(ndimage.gaussian_filter(25 + 75 * inside.reshape(160, 3, 160, 3).mean((1, 3)), 0.4))
    noisy = images + np.random.default_rng(0).normal(0, 3, (3, 160, 160))
    return nodularity_mm(splines(noisy, (1.2, 1.2)), np.array([radius[1::3, 1::3] < RADIUS_MM] * 3), (1.2, 1.2))


if __name__ == "__main__":
    amplitudes = 0, 0.5, 1, 2, 3
    rows = {f"{pixel} mm pixels": {"pixel_mm": pixel} for pixel in (0.7, 1.2, 1.6, 2.0)}
    rows |= {f"Noise {noise:.0%}": {"noise": noise} for noise in (0, 0.1, 0.2)}
    rows |= {"Dark liver in bright fat": {"contrast": "dark"}}
    rows |= {f"Mask off by {error:+} mm": {"mask_error_mm": error} for error in (-3, 3)}
    rows |= {f"Nodules every {length} mm": {"wavelength_mm": length} for length in (10, 25, 40)}
    print("| Amplitude A (mm) |", " | ".join(map(str, amplitudes)), "|\n" + "|---" * 6 + "|")
    print("| **True value, 2A/π** |", " | ".join(f"**{2 * a / np.pi:.2f}**" for a in amplitudes), "|")
    for name, settings in rows.items():
        values = (nodularity(amplitude, **settings) for amplitude in amplitudes)
        print(f"| {name} |", " | ".join("none" if value is None else f"{value:.2f}" for value in values), "|")
    thicknesses = 1, 2.5, 4, 5, 6, 7.2, 10
    print("\n| Slices (mm) |", " | ".join(map(str, thicknesses)), "|\n" + "|---" * 8 + "|")
    for name, slope in ("Upright surface", 0), ("Leaning by 27°", 0.5):
        print(f"| {name} |", " | ".join(f"{through_slices(each, slope):.2f}" for each in thicknesses), "|")
