"""Plain figures of a scan's fitness for staging, taken on the slices read, without any network."""

import numpy as np
from scipy import fft, ndimage

from merit_staging.data.acquisition import SEQUENCES
from merit_staging.data.results import Quality
from merit_staging.data.scan import Scan
from merit_staging.views.cut import Views
from merit_staging.views.layout import PIXEL_MM

_STRUCTURE_LAG_PX = 8  # 12 mm: beyond the reach of noise, even when it is interpolated from coarse pixels
_GHOST_LAG_PX = 10  # nearer than this, a pixel is like its neighbours anyway
_USABLE_DEVIATION = 0.25
_USABLE_SIGMA_PX = 4  # wide enough to pass over vessels and regenerative nodules


def assess(scan: Scan, views: Views, liver: np.ndarray | None) -> Quality:
    """`liver` is the central slice's mask, where there is one."""
    pixels = scan.voxels[views.location.central]
    inside = views.plane.sample_mask(np.ones(pixels.shape, bool))
    in_roi = None if liver is None else views.plane.sample_mask(liver)
    if views.lesions:
        usable: float | None = 1 - float(np.mean([views.lesions.share(index) for index in views.location.slices]))
    else:
        usable = None if in_roi is None else _usable_fraction(views.central_roi, in_roi)
    normal = np.cross(*scan.grid.affine[:, 1:3].T)
    return Quality(
        sequence=_sequence(scan),
        pixel_mm=max(scan.spacing_mm[1:]),
        tilt_degrees=float(np.degrees(np.arccos(min(1, abs(normal[2]) / np.linalg.norm(normal))))),
        structure=_structure(views.central_roi, inside),
        liver_cm2=None if in_roi is None else float(in_roi.sum()) * PIXEL_MM**2 / 100,
        usable_fraction=usable,
        ghosting=float(
            np.mean([_ghosting(scan.voxels[index], scan.spacing_mm[1:]) for index in views.location.slices])
        ),
    )


def _sequence(scan: Scan) -> str:
    """A scan without tags is taken to be what it should be, unless it has the Hounsfield units of air."""
    modality = "CT" if scan.is_ct else scan.acquisition.modality or "MR"
    weighting = scan.acquisition.weighting or SEQUENCES.get(scan.sequence, ("",))[0]
    return f"MR {weighting}".strip() if modality == "MR" else modality


def _structure(roi: np.ndarray, inside: np.ndarray) -> float:
    """The correlation of pixels 12 mm apart: about 0.6 in an abdomen, and 0 in noise or a blank."""
    lag = _STRUCTURE_LAG_PX
    centred = np.where(inside, roi - roi[inside].mean(), 0)
    power = np.square(centred).sum()
    shifted = (centred[lag:] * centred[:-lag]).sum() + (centred[:, lag:] * centred[:, :-lag]).sum()
    return float(shifted / (2 * power)) if power else 0.0


def _ghosting(pixels: np.ndarray, pixel_mm: tuple[float, ...]) -> float:
    """Measure the strength of a slice's ghosts, against the body's own: about 0.1 in a clean scan.

    A ghost is a copy shifted along the phase encoding, so fine detail correlates with itself along exactly one axis.
    Chance correlation, as found a little off that axis, is taken off.
    """
    step = np.maximum(np.rint(PIXEL_MM / np.array(pixel_mm)), 1).astype(int)
    smooth = ndimage.gaussian_filter(pixels, 0.7 * step)[:: step[0], :: step[1]]
    if min(smooth.shape) < 4 * _GHOST_LAG_PX:
        return 0.0
    detail = np.diff(np.diff(smooth, axis=0), axis=1)  # a straight border of the field of view leaves none
    bound = np.percentile(np.abs(detail), 99)  # or two bright vessels in one row would pass for a ghost
    if not bound:
        return 0.0
    power = np.square(np.abs(fft.rfft2(np.clip(detail / bound, -1, 1), smooth.shape)))
    correlation = fft.irfft2(power, smooth.shape)
    squares = np.square(correlation / correlation[0, 0])
    along = [each[_GHOST_LAG_PX : len(each) // 2 + 1] for each in (squares, squares.T)]
    return float(np.sqrt(max(0, *(np.sum(each[:, 0] - each[:, 6:12].mean(1)) for each in along))))


def _usable_fraction(roi: np.ndarray, liver: np.ndarray) -> float:
    """The share of the liver whose local signal is near the parenchyma's, as a mass's or a void's is not."""
    if not liver.any():
        return 0.0
    weight = liver.astype(np.float32)
    smooth = [ndimage.gaussian_filter(image, _USABLE_SIGMA_PX)[liver] for image in (roi * weight, weight)]
    signal = smooth[0] / smooth[1] - np.percentile(roi, 1)
    typical = np.median(signal)
    return float(np.mean(np.abs(signal - typical) < _USABLE_DEVIATION * typical))
