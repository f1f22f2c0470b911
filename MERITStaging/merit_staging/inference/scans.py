"""A model's opinion from one scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from merit_staging.calibration.fit import Observation, Scale
from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.results import Quality
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.inference.card import ImageSource
from merit_staging.inference.networks import Evidence, Networks
from merit_staging.views.cut import Views, cut_views
from merit_staging.views.locate import locate
from merit_staging.views.prepare import read_views


@dataclass(frozen=True, eq=False)
class ScanOpinion:
    views: Views
    evidence: Evidence
    observation: Observation


def read_opinion(
    scan: Scan,
    segmentation: Segmentation | None,
    source: ImageSource,
    networks: Networks,
    flags: Sequence[Flag],
    central: int | None = None,
    *,
    each_mask: bool = True,
) -> ScanOpinion:
    """Cut the views and run the networks; with `each_mask` once more for each sampled mask that gives other views."""
    reading = read_views(scan, segmentation, source.preprocessing, central)
    # The report outlines what the flag names, and not what a sampled mask meets in other slices.
    lesions = reading.views.lesions.copy() if reading.views.lesions else None
    known = {reading.views.location: networks(reading.views.rois)}
    readings: list[Evidence | None] = [*known.values()]
    for labels in segmentation.samples if segmentation and each_mask else ():
        assert segmentation
        try:
            location = locate(scan, labels, segmentation.label("liver"), source.preprocessing, central, lesions)
        except MeritError:  # this sample has no liver there, and so no evidence
            readings.append(None)
            continue
        if location not in known:
            known[location] = networks(cut_views(scan, location, source.preprocessing, lesions=lesions).rois)
        readings.append(known[location])
    observation = observe(source, source.scales, readings, reading.quality, [*flags, *reading.flags])
    return ScanOpinion(reading.views, known[reading.views.location], observation)


def observe(
    source: ImageSource,
    scales: Sequence[Scale],
    readings: Sequence[Evidence | None],
    quality: Quality,
    flags: Sequence[Flag],
) -> Observation:
    """Fuse each reading's views and slices. `scales` are those of the networks that were run."""
    first = readings[0]
    assert first
    nothing = np.zeros((len(scales) or 1, len(source.base_rate)))
    fused = [source.fuse.slices(each.members if scales else each.views[None]) if each else nothing for each in readings]
    opinion = source.fuse.slices(first.views)
    return Observation(
        opinion,
        np.array(fused),
        np.array(source.base_rate),
        scales,
        0,
        first.ood_score,
        quality,
        flags,
        source.min_ood_limit,
    )
