"""Every measurement of one patient: of the leading scan, between two scans, and from blood values."""

from collections.abc import Sequence

import numpy as np

from merit_staging.core.records import Flag, Measurement
from merit_staging.data.geometry import central_slices, interior, slice_areas
from merit_staging.data.measurements import ENHANCEMENT
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements import signal
from merit_staging.measurements.liver import SLICES
from merit_staging.measurements.measure import Z_90, take_measurements
from merit_staging.measurements.serum import serum_scores
from merit_staging.segment.subject import SegmentedSubject

CONTRAST, PRE_CONTRAST = "hbp", "t1"
Measured = tuple[dict[str, Measurement | None], list[Flag]]


def measure_subject(found: SegmentedSubject, lead: str | None, ratios: Sequence[tuple[str, str]] = ()) -> Measured:
    """Take all that can be measured, by key, with None where something cannot be and flags that say why."""
    parts = [measure_scans(found, lead, ratios), serum_scores(found.subject.values)]
    return parts[0][0] | parts[1][0], [flag for _, flags in parts for flag in flags]


def measure_scans(found: SegmentedSubject, lead: str | None, ratios: Sequence[tuple[str, str]] = ()) -> Measured:
    if lead is None:
        return {}, []
    if (segmentation := found.organs[lead].segmentation) is None:
        return {}, [Flag(code="no_measurements", message="Without a mask, nothing is measured.")]
    measurements, flags = take_measurements(found.subject.scans[lead], segmentation, ratios)
    if lead == CONTRAST and PRE_CONTRAST in {*found.organs, *found.problems} and "liver" in segmentation.structures:
        enhancement = _enhancement(found)
        measurements[ENHANCEMENT] = enhancement if isinstance(enhancement, Measurement) else None
        if isinstance(enhancement, str):
            flags.append(Flag(code="no_enhancement", message=f"Relative enhancement is not given: {enhancement}."))
    return measurements, flags


def _enhancement(found: SegmentedSubject) -> Measurement | str:
    """Measure (after - before) / before of the liver's signal, or say why not.

    The error bar joins the masks' spread to that between slices, as the two scans are not read in the same places.
    """
    if not found.is_sound(PRE_CONTRAST):
        return "the pre-contrast scan or its mask cannot be used"
    after, before = (found.subject.scans[name] for name in (CONTRAST, PRE_CONTRAST))
    if after.acquisition.mismatch(CONTRAST) or before.acquisition.mismatch(PRE_CONTRAST):
        return "the headers say that the scans are not the hepatobiliary phase and a pre-contrast T1"
    if not _same_protocol(after, before):
        return "the two scans differ in voxel size, echo time or component, and so are not of one protocol"
    if not all(signal.has_true_zero(scan) for scan in (after, before)):
        return "it needs raw MR intensities"
    levels = [
        _liver_signal(found.subject.scans[name], found.organs[name].segmentation) for name in (CONTRAST, PRE_CONTRAST)
    ]
    if not (levels[0] and levels[1]):
        return "the liver is too small or has no signal"
    ratio = levels[0][0] / levels[1][0]
    sd = float(ratio * np.hypot(levels[0][1], levels[1][1]))
    return Measurement(value=ratio - 1, sd=sd, low=ratio - 1 - Z_90 * sd, high=ratio - 1 + Z_90 * sd)


def _same_protocol(first: Scan, second: Scan) -> bool:
    one, other = first.acquisition, second.acquisition
    echoes = not (one.echo_ms and other.echo_ms) or np.isclose(one.echo_ms, other.echo_ms, rtol=0.1)
    components = None in (one.component, other.component) or one.component == other.component
    return bool(echoes and components and np.allclose(first.spacing_mm, second.spacing_mm, rtol=0.05))


def _liver_signal(scan: Scan, segmentation: Segmentation | None) -> tuple[float, float] | None:
    """Give the mean of a few slices' median signals within the liver's rim, and its relative standard error."""
    if segmentation is None:
        return None
    label = segmentation.label("liver")
    slices = central_slices(slice_areas(segmentation.labels, label), SLICES)
    cores = [interior(labels[slices] == label, signal.RIM_MM, scan.spacing_mm[1:]) for labels in segmentation.masks]
    kept = np.min([core.sum((1, 2)) for core in cores], 0) >= signal.FEWEST_PIXELS
    if not kept.any():
        return None
    images = scan.voxels[slices[kept]]
    medians = np.array(
        [[np.median(image[inside]) for image, inside in zip(images, core[kept], strict=True)] for core in cores]
    )
    level = float(medians[0].mean())
    between_slices = medians[0].var(ddof=1) / kept.sum() if kept.sum() > 1 else 0
    between_masks = medians[1:].mean(1).var(ddof=1) if len(medians) > 2 else 0
    return (level, float(np.sqrt(between_slices + between_masks) / level)) if level > 0 else None
