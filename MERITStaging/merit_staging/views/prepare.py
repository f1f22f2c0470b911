"""From a scan to what the networks read. Staging and training both come this way, so they cannot differ."""

from dataclasses import dataclass

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.results import Quality
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.views.cut import Views, cut_views
from merit_staging.views.layout import Preprocessing
from merit_staging.views.locate import locate
from merit_staging.views.quality import assess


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
    location = locate(scan, labels, label, preprocessing, central)
    views = cut_views(scan, location, preprocessing, margin_px)
    liver: np.ndarray | None = None if labels is None else labels[location.central] == label
    flags = []
    if len(location.slices) < preprocessing.slices:
        message = f"The model was validated on {preprocessing.slices} slices; this scan gave {len(location.slices)}."
        flags.append(Flag(code="fewer_slices", message=message))
    if central is not None:
        message = "The slice was chosen by hand; the model was validated on the one with the most liver."
        flags.append(Flag(code="chosen_slice", message=message))
    return Reading(views, assess(scan, views, liver), flags)
