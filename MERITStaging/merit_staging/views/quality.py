"""Plain figures of a scan's fitness for staging, taken on its central slice without any network."""

import numpy as np
from scipy import ndimage

from merit_staging.data.acquisition import SEQUENCES
from merit_staging.data.results import Quality
from merit_staging.data.scan import Scan
from merit_staging.views.cut import Views
from merit_staging.views.layout import PIXEL_MM

_STRUCTURE_LAG_PX = 8  # 12 mm: beyond the reach of noise, even when it is interpolated from coarse pixels
_USABLE_DEVIATION = 0.25
_USABLE_SIGMA_PX = 4  # wide enough to pass over vessels and regenerative nodules


def assess(scan: Scan, views: Views, liver: np.ndarray | None) -> Quality:
    """`liver` is the central slice's mask, where there is one."""
    pixels = scan.voxels[views.location.central]
    inside = views.plane.sample_mask(np.ones(pixels.shape, bool))
    in_roi = None if liver is None else views.plane.sample_mask(liver)
    normal = np.cross(*scan.grid.affine[:, 1:3].T)
    return Quality(
        sequence=_sequence(scan),
        pixel_mm=max(scan.spacing_mm[1:]),
        tilt_degrees=float(np.degrees(np.arccos(min(1, abs(normal[2]) / np.linalg.norm(normal))))),
        structure=_structure(views.central_roi, inside),
        liver_cm2=None if in_roi is None else float(in_roi.sum()) * PIXEL_MM**2 / 100,
        usable_fraction=None if in_roi is None else _usable_fraction(views.central_roi, in_roi),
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


def _usable_fraction(roi: np.ndarray, liver: np.ndarray) -> float:
    """The share of the liver whose local signal is near the parenchyma's, as a mass's or a void's is not."""
    if not liver.any():
        return 0.0
    weight = liver.astype(np.float32)
    smooth = [ndimage.gaussian_filter(image, _USABLE_SIGMA_PX)[liver] for image in (roi * weight, weight)]
    signal = smooth[0] / smooth[1] - np.percentile(roi, 1)
    typical = np.median(signal)
    return float(np.mean(np.abs(signal - typical) < _USABLE_DEVIATION * typical))
