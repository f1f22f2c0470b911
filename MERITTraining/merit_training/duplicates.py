"""Find scans that are copies of one another, though resampled, cropped, rescaled or noisier, and join their patients.

Each scan leaves a thumbnail of its texture around its mask. A thumbnail's spectrum, which no shift changes, picks its
likeliest copies; each of those is then aligned with it and correlated.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import fft, ndimage
from scipy.cluster.hierarchy import DisjointSet

from merit_staging.core.progress import Progress, Step, silent
from merit_staging.data.cohort import Case
from merit_staging.data.scan import Scan

_VOLUME, _SLICE = (24, 48, 48), (96, 96)
_LIVER_MM = 192.0
# By a thumbnail's axes. Different people stay below 0.65 and 0.35; most copies are above 0.85.
_SAME_SCAN_CORRELATION = {3: 0.75, 2: 0.6}
_LEAST_OVERLAP = 0.25  # of the smaller thumbnail
_LEAST_VOXELS = 1200
_ALIGNMENTS, _LEAST_CANDIDATES = 2000, 4  # for the whole cohort, and for each scan however many there are
_UNIT = 32  # one standard deviation, in a thumbnail's bytes


def thumbnails_of_any_size(scan: Scan, region: np.ndarray) -> list[np.ndarray]:
    """Make thumbnails of a scan that need not show an abdomen.

    Their steps are the powers of two on either side of what suits its width, so a cropped copy shares one.
    """
    pixel_mm, side = scan.spacing_mm[-1], (_SLICE if scan.is_slice else _VOLUME)[-1]
    power = math.floor(math.log2(max(pixel_mm, pixel_mm * scan.voxels.shape[-1] / (2 * side))))
    steps_mm = {min(2.0 ** (power + more), _LIVER_MM / side) for more in (0, 1)}
    return [thumbnail(scan, region, step_mm) for step_mm in sorted(steps_mm)]


def thumbnail(scan: Scan, region: np.ndarray | None = None, step_mm: float | None = None) -> np.ndarray:
    """Sample a scan's texture around the middle of `region`, as int8 that is 0 outside the scan.

    Only thumbnails with the same `step_mm` can match. The default suits a liver.
    """
    shape = _SLICE if scan.is_slice else _VOLUME
    step_mm = step_mm or _LIVER_MM / shape[-1]
    voxels, spacing = (scan.voxels[0] if scan.is_slice else scan.voxels), np.array(scan.spacing_mm[-len(shape) :])
    inside = np.nonzero(region.reshape(voxels.shape)) if region is not None else ()
    centre = np.mean(inside, 1) if np.size(inside) else (np.array(voxels.shape) - 1) / 2
    # Along the patient's axes, since resampling often undoes a tilt.
    matrix = step_mm * np.linalg.inv(scan.grid.affine[::-1, :3][-len(shape) :, -len(shape) :])
    reach = np.abs(matrix) @ shape / 2 + 2 * step_mm / spacing
    low, high = (np.clip(centre + side * reach, 0, voxels.shape).astype(int) for side in (-1, 1))
    box = ndimage.gaussian_filter(voxels[tuple(map(slice, low, high + 1))], step_mm / 2 / spacing, truncate=2)
    offset = centre - low - matrix @ (np.array(shape) - 1) / 2
    return _texture(ndimage.affine_transform(box, matrix, offset, shape, order=1, cval=np.nan))


def _texture(pixels: np.ndarray) -> np.ndarray:
    """Keep fine detail at one contrast everywhere, so that organs' outlines, which all people share, weigh little."""
    inside = np.isfinite(pixels).astype(np.float64)

    def mean(values: np.ndarray, sigma: float) -> np.ndarray:
        weight = ndimage.gaussian_filter(inside, sigma, mode="constant")
        return ndimage.gaussian_filter(values * inside, sigma, mode="constant") / np.maximum(weight, 1e-9)

    pixels = np.nan_to_num(pixels).astype(np.float64)
    detail = (mean(pixels, 0.6) - mean(pixels, 0.9)) * inside
    contrast = np.sqrt(mean(detail**2, 1.5))
    floor = 0.02 * np.sqrt(np.mean(detail**2)) + 1e-6 * np.abs(pixels).max() + 1e-30  # padding has no texture
    return np.rint(_UNIT * detail / (contrast + floor)).clip(-127, 127).astype(np.int8)


def near_duplicates(thumbnails: Sequence[Sequence[np.ndarray]]) -> list[list[int]]:
    """Group the cases that share a scan. Takes each case's thumbnails, and gives the indices of each group."""
    groups = DisjointSet(range(len(thumbnails)))
    by_shape = defaultdict(list)
    for case, own in enumerate(thumbnails):
        for each in own:
            by_shape[each.shape].append((case, each))
    for alike in by_shape.values():
        cases, pictures = zip(*alike, strict=True)
        least = _SAME_SCAN_CORRELATION[pictures[0].ndim]
        for a, b in _candidates(pictures, np.array(cases)):
            if not groups.connected(cases[a], cases[b]) and correlation(pictures[a], pictures[b]) > least:
                groups.merge(cases[a], cases[b])
    return sorted(sorted(group) for group in groups.subsets() if len(group) > 1)


def _candidates(pictures: Sequence[np.ndarray], cases: np.ndarray) -> list[tuple[int, int]]:
    """Pair each thumbnail with those of other cases whose spectra are most like its own."""
    spectra = np.array(list(_spectra(pictures)), np.float32)
    spectra -= spectra.mean(0)
    spectra /= np.maximum(np.linalg.norm(spectra, axis=1, keepdims=True), 1e-9)
    count, pairs = max(_LEAST_CANDIDATES, _ALIGNMENTS // len(pictures)), set()
    for start in range(0, len(pictures), 256):
        for a, likeness in enumerate(spectra[start : start + 256] @ spectra.T, start):
            likeness[cases == cases[a]] = -np.inf
            pairs |= {(min(a, b), max(a, b)) for b in np.argsort(-likeness)[:count].tolist() if cases[a] != cases[b]}
    return sorted(pairs)


def _spectra(pictures: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Give the magnitudes of the frequencies that the texture holds, from the thumbnail's middle above all."""
    shape = pictures[0].shape
    window = np.prod(np.meshgrid(*map(np.hanning, shape), indexing="ij"), 0, dtype=np.float32)
    frequencies = np.meshgrid(*map(fft.fftfreq, shape[:-1]), fft.rfftfreq(shape[-1]), indexing="ij")
    band = np.linalg.norm(frequencies, axis=0) < 0.25
    for picture in pictures:
        spectrum = np.sqrt(np.abs(fft.rfftn(picture * window)[band]))
        yield spectrum / max(np.linalg.norm(spectrum), 1e-9)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlate two thumbnails where they overlap, after the shift that suits them best."""
    a, b = first.astype(np.float32), second.astype(np.float32)
    cross = fft.irfftn(fft.rfftn(a) * fft.rfftn(b).conj(), a.shape)
    peak = np.array(np.unravel_index(cross.argmax(), a.shape))
    if cross.max() < 0.1 * _LEAST_OVERLAP * min(np.sum(a**2), np.sum(b**2)):
        return 0.0
    for axis, size in enumerate(a.shape):
        shift = (peak[axis] + size // 2) % size - size // 2
        before, at, after = (
            cross[tuple((peak + n * np.eye(a.ndim, dtype=int)[axis]) % cross.shape)] for n in (-1, 0, 1)
        )
        part = (before - after) / min(2 * (before - 2 * at + after), -1e-9)  # of a voxel, by a parabola
        b = ndimage.correlate1d(b, [max(part, 0), 1 - abs(part), max(-part, 0)], axis, mode="constant")
        a = a.take(range(max(shift, 0), size + min(shift, 0)), axis)
        b = b.take(range(max(-shift, 0), size + min(-shift, 0)), axis)
    both = (a != 0) & (b != 0)
    if both.sum() < max(_LEAST_VOXELS, _LEAST_OVERLAP * min(np.count_nonzero(first), np.count_nonzero(second))):
        return 0.0
    return float(a[both] @ b[both] / (np.linalg.norm(a[both]) * np.linalg.norm(b[both])))


def join_patients(cases: Sequence[Case], groups: Sequence[Sequence[int]], progress: Progress = silent) -> list[Case]:
    """Give the cases of each group one patient, so that splits, cross-fitting and the bootstrap keep them together."""
    people = DisjointSet(case.patient for case in cases)
    for first, *others in groups:
        if [other for other in others if people.merge(cases[first].patient, cases[other].patient)]:
            names = [cases[index].name for index in (first, *others)]
            message = f"Cases {' and '.join(names)} look like copies of one scan, and count as one patient."
            progress(Step(message, 1, {"copies": names}))
    joined = {patient: min(group) for group in people.subsets() for patient in group}
    return [replace(case, patient=joined[case.patient]) for case in cases]
