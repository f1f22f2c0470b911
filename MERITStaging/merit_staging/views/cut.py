"""The normalised regions of interest that the networks read."""

from dataclasses import dataclass

import numpy as np

from merit_staging.data.scan import Scan
from merit_staging.views.layout import PIXEL_MM, ROI_PX, Preprocessing, View, without_margin
from merit_staging.views.lesions import Lesions
from merit_staging.views.locate import Location
from merit_staging.views.plane import Plane


@dataclass(frozen=True, eq=False)
class Views:
    """`rois` is [slice, row, column], z-scored, with the margin that was asked for; `plane` is without it.

    `mean` and `spread` made the central slice's z-score. `lesions` are what was avoided, if the model does that.
    """

    rois: np.ndarray
    location: Location
    plane: Plane
    layout: tuple[View, ...]
    mean: float
    spread: float
    lesions: Lesions | None

    @property
    def central_roi(self) -> np.ndarray:
        return without_margin(self.rois[self.location.slices.index(self.location.central)])

    def corners_lps_mm(self, scan: Scan, index: int) -> np.ndarray:
        """[view, corner, 3] in patient coordinates, on the slice with this index in canonical orientation."""
        in_slice = np.array([self.plane.corners(view.top, view.left, view.size_px) for view in self.layout])
        affine = scan.grid.affine
        return in_slice @ affine[:, 1:3].T + affine[:, 0] * index + affine[:, 3]


def cut_views(
    scan: Scan, location: Location, preprocessing: Preprocessing, margin_px: int = 0, lesions: Lesions | None = None
) -> Views:
    """Training asks for a margin, so that augmentation brings real anatomy into view; it changes no pixel inside."""
    wide = Plane.around(scan, location.centre, PIXEL_MM, ROI_PX + 2 * margin_px)
    rois, scores = [], {}
    for index in location.slices:
        pixels = lesions.cleared(index) if lesions else scan.voxels[index]
        roi = wide.sample(pixels)
        reference = pixels if preprocessing.normalisation == "slice" else without_margin(roi)
        mean, spread = reference.mean(dtype=np.float64), reference.std(dtype=np.float64) if np.ptp(pixels) else 0
        scores[index] = float(mean), float(spread)
        rois.append((roi - mean) / spread if spread else np.zeros_like(roi))
    plane = Plane.around(scan, location.centre, PIXEL_MM, ROI_PX)
    return Views(np.array(rois, np.float32), location, plane, preprocessing.views, *scores[location.central], lesions)
