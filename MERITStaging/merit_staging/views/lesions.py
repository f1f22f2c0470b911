"""Find masses in the liver, so that the networks can be kept clear of them."""

import numpy as np
from scipy import fft, ndimage

from merit_staging.data.scan import Scan

_CELL_MM = 3.0
_MIN_RADIUS_MM = 10.0  # most vessels and all regenerative nodules are smaller
_MIN_CONTRAST = 0.23  # in log signal: a fifth darker than the parenchyma, or a quarter brighter
_PARENCHYMA_CONTRAST = 0.15
_UNEVEN_SHARE = 0.28
_MARGIN_MM = 4.0
_LEVEL_SIGMA_MM = 15.0
_PATCHES = 12


class Lesions:
    """Regions of the liver, 2 cm across or more, whose signal is unlike the parenchyma's.

    That is a mass or a signal void, and at times a large vessel. A slice is searched when it is first asked for,
    since most scans need only those that are read. `searched` holds each such slice's mask.
    """

    def __init__(self, scan: Scan, labels: np.ndarray, liver: int) -> None:
        self._scan, self._labels, self._liver = scan, labels, liver
        self._shares: dict[int, float] = {}
        self.searched: dict[int, np.ndarray] = {}

    def copy(self) -> "Lesions":
        """Give one that knows the slices searched so far, and keeps its further searches to itself."""
        other = Lesions(self._scan, self._labels, self._liver)
        other._shares, other.searched = dict(self._shares), dict(self.searched)
        return other

    @property
    def found(self) -> dict[int, np.ndarray]:
        """The masks of those searched slices that have a lesion."""
        return {index: mask for index, mask in self.searched.items() if self._shares[index]}

    @property
    def worst(self) -> int:
        """The searched slice whose liver has the greatest share of lesion."""
        return max(self._shares, key=self._shares.__getitem__)

    def share(self, index: int) -> float:
        """Give the share of a slice's liver that lesions take."""
        if index not in self.searched:
            liver = self._labels[index] == self._liver
            self.searched[index], self._shares[index] = _search(self._scan.voxels[index], liver, self._pixel_mm)
        return self._shares[index]

    def cleared(self, index: int) -> np.ndarray:
        """Give a slice with its lesions covered by parenchyma from elsewhere in it. A blank would be read as a sign."""
        pixels = self._scan.voxels[index]
        if not self.share(index):
            return pixels
        reach = np.ceil(_MARGIN_MM / self._pixel_mm).astype(int) * 2 + 1
        hole = ndimage.maximum_filter(self.searched[index], reach)
        liver = (self._labels[index] == self._liver) | self.searched[index]
        box = ndimage.find_objects(liver.view(np.uint8))[0]
        clear = ndimage.minimum_filter(liver, reach) & ~hole
        cleared = pixels.copy()
        cleared[box] = _covered(pixels[box], (hole & liver)[box], clear[box], _LEVEL_SIGMA_MM / self._pixel_mm)
        return cleared

    @property
    def _pixel_mm(self) -> np.ndarray:
        return np.array(self._scan.spacing_mm[1:])


def _search(pixels: np.ndarray, liver: np.ndarray, pixel_mm: np.ndarray) -> tuple[np.ndarray, float]:
    """Give a slice's lesions, and their share of its liver."""
    found = np.zeros_like(liver)
    if not liver.any():
        return found, 0.0
    box, step = ndimage.find_objects(liver.view(np.uint8))[0], np.maximum(np.rint(_CELL_MM / pixel_mm), 1).astype(int)
    cells = np.s_[:: step[0], :: step[1]]
    inside = ndimage.binary_fill_holes(liver[box][cells])  # a mask may have been drawn around a tumour
    air = np.percentile(pixels[cells], 1)
    signal = ndimage.median_filter(ndimage.uniform_filter(pixels[box], step)[cells], 3) - air
    if not inside.any() or (typical := np.median(signal[inside])) <= 0:
        return found, 0.0
    odd = np.zeros_like(inside)
    odd[inside] = np.abs(_unshaded(np.log(np.maximum(signal[inside] / typical, 0.05)), inside)) > _MIN_CONTRAST
    # A mass that takes most of the slice passes for parenchyma, and what is odd is the thin rim of liver around it.
    radius_mm = _MIN_RADIUS_MM / (2 if odd[inside].mean() > _UNEVEN_SHARE else 1)
    rows, columns = (np.arange(-int(radius_mm / mm), int(radius_mm / mm) + 1) * mm for mm in step * pixel_mm)
    cores = ndimage.binary_opening(odd, np.hypot(rows[:, None], columns) <= radius_mm)
    if not cores.any():
        return found, 0.0
    lesions = ndimage.binary_fill_holes(ndimage.binary_dilation(cores, iterations=2, mask=odd))
    nearest = (
        np.minimum((np.arange(n) + s // 2) // s, (n - 1) // s) for n, s in zip(found[box].shape, step, strict=True)
    )
    found[box] = lesions[np.ix_(*nearest)]
    return found, float(lesions.sum() / inside.sum())


def _unshaded(log_signal: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Take off the coil's shading: a plane and then a quadric, each fitted to what the last left as parenchyma."""
    y, x = (np.argwhere(inside) / inside.shape - 0.5).T
    terms, rest = np.column_stack([np.ones_like(x), y, x, y * y, y * x, x * x]), log_signal
    for count in (3, 3, 3, 6, 6):
        even = np.abs(rest) < _PARENCHYMA_CONTRAST
        rest = log_signal - terms[:, :count] @ np.linalg.lstsq(terms[even, :count], log_signal[even], rcond=None)[0]
    return rest


def _covered(pixels: np.ndarray, hole: np.ndarray, clear: np.ndarray, sigma_px: np.ndarray) -> np.ndarray:
    """Fill `hole` with the texture of `clear`, in a few shifted patches, at the level of its surroundings."""
    if not clear.any():
        return pixels
    even = clear & (np.abs(pixels - np.median(pixels[clear])) <= 2 * pixels[clear].std())  # not the vessels
    weight, weighed = (ndimage.gaussian_filter(np.float32(even * each), sigma_px) for each in (1, pixels))
    level = (weighed + 1e-3 * np.median(pixels[clear])) / (weight + 1e-3)
    covered, left = np.where(hole, level, pixels), hole.copy()
    sources = fft.rfft2(np.float32(clear))
    for _ in range(_PATCHES):
        overlap = fft.irfft2(fft.rfft2(np.float32(left)) * sources.conj(), hole.shape).round()
        shift = np.unravel_index(overlap.argmax(), hole.shape)
        patch = left & np.roll(clear, shift, (0, 1))
        covered[patch] += np.roll(pixels - level, shift, (0, 1))[patch]
        left &= ~patch
        if not left.any():
            break
    return covered
