"""Class activation maps (Zhou et al. 2016) of the local views, as volumes on the scan's grid."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from merit_staging.data.scan import Scan
from merit_staging.fusion.opinion import belief, uncertainty
from merit_staging.views.cut import Views
from merit_staging.views.layout import ROI_PX, View, local_views


def roi_maps(maps: np.ndarray, local: Sequence[View]) -> dict[str, np.ndarray]:
    """From one slice's [view, class, h, w] to two maps (0..1) of the region of interest.

    Each place gets the opinion that a view would hold if all of it looked like that place. "evidence" is that
    opinion's belief, weighed by severity: 0 for the lowest class, 1 for the highest.
    """
    cells = np.moveaxis(maps, 1, -1)
    severity = np.linspace(0, 1, cells.shape[-1])
    return {
        "evidence": _mosaic(belief(cells) @ severity, local),
        "view_uncertainty": _mosaic(uncertainty(cells), local),
    }


def overlay_volumes(scan: Scan, views: Views, maps: np.ndarray) -> dict[str, np.ndarray]:
    """Percent, from 1 upward inside the regions read, and 0 everywhere else."""
    volumes: dict[str, np.ndarray] = {}
    for index, slice_maps in zip(views.location.slices, maps, strict=True):
        for name, pixels in roi_maps(slice_maps, local_views(views.layout)).items():
            if name not in volumes:
                volumes[name] = np.zeros(scan.voxels.shape, np.uint8)
            volumes[name][index] = views.plane.paint(np.maximum(100 * pixels, 1), scan.voxels.shape[1:]).round()
    return volumes


def _mosaic(cells: np.ndarray, local: Sequence[View]) -> np.ndarray:
    """Blend the overlapping views, each weighing most at its middle, where its padding has least effect."""
    count, sums = cells.shape[-1], np.zeros((2, ROI_PX, ROI_PX))
    for view, own in zip(local, cells, strict=True):
        # A strided convolution's cell n is centred on pixel n * stride, not on the middle of its stride.
        at = np.arange(view.size_px) * count / view.size_px
        spread = np.array([np.interp(at, np.arange(count), row) for row in np.eye(count)])
        ramp = np.bartlett(view.size_px + 2)[1:-1]
        view.crop(sums)[...] += np.outer(ramp, ramp) * [spread.T @ own @ spread, np.ones((view.size_px,) * 2)]
    return ndimage.gaussian_filter(sums[0] / np.maximum(sums[1], 1e-12), 2)
