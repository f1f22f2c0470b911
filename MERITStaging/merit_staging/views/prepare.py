"""From a scan to what the networks read. Staging and training both come this way, so they cannot differ."""

from dataclasses import dataclass

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.results import CLIPPED, Quality
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.views.cut import Views, cut_views
from merit_staging.views.layout import Preprocessing
from merit_staging.views.lesions import Lesions
from merit_staging.views.locate import locate
from merit_staging.views.quality import assess

_CLIPPED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Reading:
    views: Views
    quality: Quality
    flags: list[Flag]


def read_views(
    scan: Scan,
    segmentation: Segmentation | None,
    preprocessing: Preprocessing,
    central: int | None = None,
    margin_px: int = 0,
) -> Reading:
    """`central` is a slice in canonical orientation, to read in place of the one with the most liver."""
    labels, label = None, 0
    if segmentation is not None:
        if "liver" not in segmentation.structures:
            raise MeritError(
                "no_liver_structure",
                "The segmenter has no structure named liver, which staging needs.",
                "Leave out --segmenter, or give --mask.",
            )
        labels, label = segmentation.labels, segmentation.label("liver")
    lesions = Lesions(scan, labels, label) if preprocessing.avoid_lesions and labels is not None else None
    location = locate(scan, labels, label, preprocessing, central, lesions)
    views = cut_views(scan, location, preprocessing, margin_px, lesions)
    liver: np.ndarray | None = None if labels is None else labels[location.central] == label
    flags = []
    if len(location.slices) < preprocessing.slices:
        message = f"The model was validated on {preprocessing.slices} slices; this scan gave {len(location.slices)}."
        flags.append(Flag(code="fewer_slices", message=message))
    if central is not None:
        message = "The slice was chosen by hand; the model was validated on the one with the most liver."
        flags.append(Flag(code="chosen_slice", message=message))
    if lesions and lesions.found:
        flags.append(_left_out(scan, lesions, location.slices))
    pixels = scan.voxels[location.central]
    if liver is not None and (clipped := np.mean(pixels[liver] == pixels.max())) > _CLIPPED_SHARE:
        message = (
            f"The intensities were clipped: {clipped:.0%} of the liver read has the highest value. "
            "That flattens its texture, and can lower the stage. Give the scan as it was acquired."
        )
        flags.append(Flag(code=CLIPPED, message=message))
    return Reading(views, assess(scan, views, liver), flags)


def _left_out(scan: Scan, lesions: Lesions, slices: tuple[int, ...]) -> Flag:
    area_cm2 = lesions.found[lesions.worst].sum() * np.prod(scan.spacing_mm[1:]) / 100
    covered = lesions.found.keys() & set(slices)
    how = "Liver from elsewhere in the slice was read in its place" if covered else "The slices read are clear of it"
    message = (
        f"Part of the liver is unlike the rest ({area_cm2:.0f} cm² in slice {scan.grid.slice_index(lesions.worst)}), "
        f"and was left out: a mass, a large vessel or an artefact. {how}. This is no search for tumours."
    )
    return Flag(code="region_left_out", message=message)
