"""Which slices are read, and around which point."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from merit_staging.core.errors import MeritError
from merit_staging.data.geometry import slice_areas
from merit_staging.data.scan import Scan
from merit_staging.views.layout import Preprocessing
from merit_staging.views.lesions import Lesions

_NEIGHBOUR_SHARE = 0.5  # a neighbour with less liver than this, against the central slice, is not read
_CANDIDATE_SHARE = 0.7  # to avoid a lesion, the central slice may have this share of the largest one's liver
_LESION_COST = 4  # as much liver is given up to be rid of one part of lesion


@dataclass(frozen=True)
class Location:
    """Canonical indices. All slices share the central one's centre, so a view is one place in the liver."""

    central: int
    slices: tuple[int, ...]
    centre: tuple[int, int]


def locate(
    scan: Scan,
    labels: np.ndarray | None,
    liver: int,
    preprocessing: Preprocessing,
    central: int | None = None,
    lesions: Lesions | None = None,
) -> Location:
    """Centre on the liver in `central`, by default the slice with the most that is clear of `lesions`.

    Only a single slice can do without `labels`.
    """
    if labels is None:
        return Location(0, (0,), _centroid(foreground(scan, 0)))
    areas = slice_areas(labels, liver)
    step = max(1, round(preprocessing.slice_gap_mm / scan.spacing_mm[0]))
    count = preprocessing.slices

    def slab(middle: int) -> tuple[int, ...]:
        wanted = (middle + step * offset for offset in range(-((count - 1) // 2), count // 2 + 1))
        return tuple(z for z in wanted if 0 <= z < len(areas) and areas[z] >= _NEIGHBOUR_SHARE * areas[middle])

    if central is None:
        central = _clearest(areas, step, slab, lesions) if lesions else int(areas.argmax())
    if not areas[central]:
        raise MeritError(
            "no_liver_in_slice",
            f"The mask has no liver in slice {scan.grid.slice_index(central)}.",
            "Choose a slice through the liver, or correct the mask.",
        )
    region = labels[central] == liver if preprocessing.roi_source == "liver" else foreground(scan, central)
    return Location(central, slab(central), _centroid(region))


def _clearest(areas: np.ndarray, step: int, slab: Callable[[int], tuple[int, ...]], lesions: Lesions) -> int:
    """Try every `step`th slice from the largest down, until no smaller one could be better."""
    best, most = int(areas.argmax()), -np.inf
    for middle in sorted(range(best % step, len(areas), step), key=lambda z: -areas[z]):
        if areas[middle] <= most or areas[middle] < _CANDIDATE_SHARE * areas.max():
            break
        worth = areas[middle] * (1 - _LESION_COST * np.mean([lesions.share(z) for z in slab(middle)]))
        if worth > most:
            best, most = middle, worth
    return best


def foreground(scan: Scan, index: int) -> np.ndarray:
    """The paper's intensity-based foreground (Fig. 4a): the largest bright region, which here is the liver."""
    from skimage.filters import threshold_otsu

    smooth = ndimage.gaussian_filter(scan.voxels[index], [3 / spacing for spacing in scan.spacing_mm[1:]])
    # The first threshold parts body from air, the second the bright organs from the rest of the body.
    body = smooth[smooth >= threshold_otsu(smooth)]
    regions, _ = ndimage.label(smooth >= threshold_otsu(body))
    return regions == 1 + np.bincount(regions.ravel())[1:].argmax()


def _centroid(region: np.ndarray) -> tuple[int, int]:
    """On a whole pixel, so that a scan already at 1.5 mm is not blurred by interpolation."""
    rows, columns = np.nonzero(region)
    return round(rows.mean()), round(columns.mean())
