"""Which slices are read, and around which point."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from merit_staging.core.errors import MeritError
from merit_staging.data.geometry import slice_areas
from merit_staging.data.scan import Scan
from merit_staging.views.layout import Preprocessing

_NEIGHBOUR_SHARE = 0.5  # a neighbour with less liver than this, against the central slice, is not read


@dataclass(frozen=True)
class Location:
    """Canonical indices. All slices share the central one's centre, so a view is one place in the liver."""

    central: int
    slices: tuple[int, ...]
    centre: tuple[int, int]


def locate(
    scan: Scan, labels: np.ndarray | None, liver: int, preprocessing: Preprocessing, central: int | None = None
) -> Location:
    """Centre on the liver in `central`, by default the slice with the most. Only one slice can do without `labels`."""
    if labels is None:
        return Location(0, (0,), _centroid(foreground(scan, 0)))
    areas = slice_areas(labels, liver)
    central = int(areas.argmax()) if central is None else central
    if not areas[central]:
        raise MeritError(
            "no_liver_in_slice",
            f"The mask has no liver in slice {scan.grid.slice_index(central)}.",
            "Choose a slice through the liver, or correct the mask.",
        )
    step = max(1, round(preprocessing.slice_gap_mm / scan.spacing_mm[0]))
    count = preprocessing.slices
    wanted = (central + step * offset for offset in range(-((count - 1) // 2), count // 2 + 1))
    slices = tuple(z for z in wanted if 0 <= z < len(areas) and areas[z] >= _NEIGHBOUR_SHARE * areas[central])
    region = labels[central] == liver if preprocessing.roi_source == "liver" else foreground(scan, central)
    return Location(central, slices, _centroid(region))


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
