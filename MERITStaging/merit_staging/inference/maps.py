"""Class activation maps (Zhou et al. 2016) of the local network, as volumes on the scan's grid that fill the liver."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
from scipy import ndimage

from merit_staging.data.geometry import Box, bounding_box, widened
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.fusion.opinion import belief, uncertainty
from merit_staging.inference.networks import Networks
from merit_staging.views.cut import Views
from merit_staging.views.layout import PIXEL_MM, WINDOW_PX, local_views
from merit_staging.views.plane import Plane

_NAMES = ("evidence", "view_uncertainty")
_MAP_GAP_MM = 9.0  # a map has one value each 24 mm, so closer slices share one
_RIM_MM = 4.0  # the contour is a sign too
_FIELD_PX = 320  # wider than any liver

Corner = tuple[int, int]


def overlay_volumes(
    scan: Scan, views: Views, maps: np.ndarray, segmentation: Segmentation | None, networks: Networks
) -> dict[str, np.ndarray]:
    """Give both maps in percent: from 1 upward in the liver and its rim, and 0 elsewhere and in what was left out.

    The slices that were read show their views' own `maps`. The rest of the liver is covered with as few squares of a
    view's size as will do. Without a mask, the maps fill the region of interest.
    """
    volumes = np.zeros((len(_NAMES), *scan.voxels.shape), np.uint8)
    liver = None if segmentation is None else segmentation.labels == segmentation.label("liver")
    box = _liver_box(scan, liver)
    within = volumes[:, :, *box]
    if liver is not None and networks.maps_tiles:
        _map_liver(within, box, scan, views, liver, networks)
    corners = [(view.top, view.left) for view in local_views(views.layout)]
    for index, own in zip(views.location.slices, maps, strict=True):
        painted = _painted(own, corners, views.plane, box)
        np.copyto(within[:, index], painted, where=painted > 0)
    if liver is not None:
        rim_px = _RIM_MM / np.array(scan.spacing_mm[1:])
        for index in np.flatnonzero(liver.any((1, 2))).tolist():  # no other slice was painted
            within[:, index] *= _with_rim(liver[index, *box], rim_px)
    for index, lesion in views.lesions.found.items() if views.lesions else ():
        volumes[:, index, lesion] = 0
    return dict(zip(_NAMES, volumes, strict=True))


def _liver_box(scan: Scan, liver: np.ndarray | None) -> Box:
    """Give the rows and columns that hold the liver and its rim; without a mask, all."""
    box = (slice(None),) * 2 if liver is None else widened(bounding_box(liver)[1:], _RIM_MM, scan.spacing_mm[1:])
    return tuple(slice(*side.indices(count)[:2]) for side, count in zip(box, scan.voxels.shape[1:], strict=True))


def _map_liver(within: np.ndarray, box: Box, scan: Scan, views: Views, liver: np.ndarray, networks: Networks) -> None:
    """Map the middle one of each run of close slices, and give its maps to them all."""
    plane, slices = Plane.around(scan, views.location.centre, PIXEL_MM, _FIELD_PX), np.flatnonzero(liver.any((1, 2)))
    runs = np.array_split(slices, min(len(slices), math.ceil(len(slices) * scan.spacing_mm[0] / _MAP_GAP_MM)))
    coverings, tiles = [], []
    for run in runs:
        coverings.append(_covering(plane.sample_quickly(liver[run].view(np.uint8).max(0)) > 0))
        own = scan.voxels[run[len(run) // 2]]
        lowest = own.min()
        above = own - lowest  # so that what lies outside the slice is sampled as its darkest
        tiles += [plane.part(*corner, WINDOW_PX).sample_quickly(above) + lowest for corner in coverings[-1]]
    scores = ((np.array(tiles) - views.mean) / (views.spread or 1)).astype(np.float32)
    maps = np.split(networks.tile_maps(scores), np.cumsum([len(each) for each in coverings]))
    for run, corners, own in zip(runs, coverings, maps, strict=False):
        within[:, run] = _painted(own, corners, plane, box)[:, None]


def _covering(liver: np.ndarray) -> list[Corner]:
    """Spread the fewest squares over the liver's bounding box and its rim, and keep those that hold liver."""
    starts, rim_px = [], math.ceil(_RIM_MM / PIXEL_MM)
    for axis in (1, 0):
        places = np.flatnonzero(liver.any(axis)) if liver.any() else [len(liver) // 2]
        first, last = places[0] - rim_px, places[-1] + 1 + rim_px - WINDOW_PX
        spread = (
            np.linspace(first, last, 1 + math.ceil((last - first) / WINDOW_PX))
            if last > first
            else [(first + last) / 2]
        )
        starts.append(np.clip(spread, 0, len(liver) - WINDOW_PX).astype(int))
    corners = list(product(*starts))
    return [(y, x) for y, x in corners if liver[y : y + WINDOW_PX, x : x + WINDOW_PX].any()] or corners


def _painted(maps: np.ndarray, corners: Sequence[Corner], plane: Plane, box: Box) -> np.ndarray:
    """Turn the evidence in squares of `plane`, [square, class, h, w], into both maps of a slice's `box`.

    Each place gets the opinion that a view would hold if all of it looked like that place. "evidence" is that
    opinion's belief, weighed by severity: 0 for the lowest class, 1 for the highest.
    """
    cells = np.moveaxis(maps, 1, -1)
    values = np.stack([belief(cells) @ np.linspace(0, 1, cells.shape[-1]), uncertainty(cells)], 1)
    return np.array([plane.paint(pixels, box) for pixels in _mosaic(values, corners, plane.size_px)])


def _mosaic(values: np.ndarray, corners: Sequence[Corner], size_px: int) -> np.ndarray:
    """Blend overlapping squares into percent, each weighing most at its middle, where its padding has least effect."""
    spread, sums = _spread(values.shape[-1]), np.zeros((1 + len(_NAMES), size_px, size_px), np.float32)
    for (top, left), own in zip(corners, np.insert(values, 0, 1, axis=1), strict=True):
        sums[:, top : top + WINDOW_PX, left : left + WINDOW_PX] += spread.T @ own @ spread
    percent = np.maximum(100 * sums[1:] / np.maximum(sums[0], 1e-12) + 0.5, sums[0] > 0)
    return np.asarray(percent, np.uint8)


@cache
def _spread(count: int) -> np.ndarray:
    """Give each cell's weight at each pixel of a square's side, [cell, pixel]."""
    # A strided convolution's cell n is centred on pixel n * stride, not on the middle of its stride.
    at = np.arange(WINDOW_PX) * count / WINDOW_PX
    linear = np.array([np.interp(at, np.arange(count), row) for row in np.eye(count)])
    return np.asarray(ndimage.gaussian_filter1d(linear, 2) * np.bartlett(WINDOW_PX + 2)[1:-1])


def _with_rim(mask: np.ndarray, rim_px: np.ndarray) -> np.ndarray:
    """Grow a mask by shifting it in eight directions, which takes a tenth of a dilation's time."""
    (rows, columns), (down, across) = mask.shape, np.ceil(rim_px).astype(int)
    padded, grown = np.pad(mask, [(down, down), (across, across)]), mask.copy()
    for angle in np.arange(8) * np.pi / 4:
        top, left = down + round(rim_px[0] * np.sin(angle)), across + round(rim_px[1] * np.cos(angle))
        grown |= padded[top : top + rows, left : left + columns]
    return grown
