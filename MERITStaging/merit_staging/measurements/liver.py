"""What is measured on the liver's own pixels: a few slices, chosen on the consensus and read under every mask."""

from functools import partial
from typing import Any

import numpy as np

from merit_staging.core.records import Flag
from merit_staging.core.threads import together
from merit_staging.data import measurements as names
from merit_staging.data.geometry import bounding_box, central_slices, slice_areas, widened
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import NOT_SPLEEN, PIXEL_SIZE_LOST, Segmentation
from merit_staging.measurements import nodularity, signal
from merit_staging.measurements.sizes import Values

SLICES = 5
MARGIN_MM = 20.0  # room for the samples' differences and for the search for the edge
_FAILURES = {
    names.SIGNAL_RATIO: ("no_signal_ratio", "liver or spleen is too small or has no signal"),
    names.HETEROGENEITY: ("no_heterogeneity", "the liver is too small or has no signal"),
    names.NODULARITY: ("no_clear_edge", "too little of the liver's outline has an edge that stands clear of the noise"),
}


def appearance(scan: Scan, segmentation: Segmentation) -> tuple[Values, list[Flag]]:
    """Signal ratio, heterogeneity and nodularity on the consensus and then on every sample, and why any is missing."""
    values: Values = dict.fromkeys(_FAILURES)
    label, pixel_mm = segmentation.label("liver"), scan.spacing_mm[1:]
    areas = slice_areas(segmentation.labels, label)
    if not areas.any():
        return values, []
    if not scan.has_usable_signal:
        found = scan.acquisition.summary
        message = f"Signal ratio, heterogeneity and nodularity are not given: the series is of another kind ({found})."
        return values, [Flag(code="unsuitable_series", message=message)]
    box = widened(bounding_box(segmentation.labels == label)[1:], MARGIN_MM, pixel_mm)
    window: Any = central_slices(areas, SLICES), *box
    masks = segmentation.masks[: 1 if segmentation.drawn else None]
    images, livers = scan.voxels[window], [labels[window] == label for labels in masks]

    flags, jobs = [], {}
    if signal.has_true_zero(scan):
        jobs[names.SIGNAL_RATIO] = partial(_signal_ratios, scan, segmentation, areas)
        jobs[names.HETEROGENEITY] = partial(_heterogeneities, images, livers, pixel_mm)
    else:
        message = "Signal ratio and heterogeneity are not given: they need raw MR intensities, not CT or z-scores."
        flags.append(Flag(code="intensities_not_raw", message=message))
    too_coarse = _too_coarse(scan)
    if not (too_coarse or segmentation.is_flagged(PIXEL_SIZE_LOST)):
        jobs[names.NODULARITY] = partial(_nodularities, images, livers, pixel_mm)
    for key, taken in zip(jobs, together(*jobs.values()), strict=True):
        if taken and np.isfinite(taken[0]):
            values[key] = np.array(taken)
        elif taken:
            flags.append(_not_given(key, *_FAILURES[key]))
    return values, flags + too_coarse


def _too_coarse(scan: Scan) -> list[Flag]:
    """Say why the scan's voxels cannot show nodules, if they cannot."""
    for code, what, size_mm, limit_mm in (
        ("pixels_too_coarse", "axial pixels", max(scan.spacing_mm[1:]), nodularity.COARSEST_PIXEL_MM),
        ("slices_too_thick", "slices", scan.spacing_mm[0], nodularity.THICKEST_SLICE_MM),
    ):
        if round(size_mm, 1) > limit_mm:
            return [
                _not_given(names.NODULARITY, code, f"it needs {what} of {limit_mm:g} mm or less, not {size_mm:.1f} mm")
            ]
    return []


def _not_given(key: str, code: str, why_not: str) -> Flag:
    return Flag(code=code, message=f"{names.describe(key)[0]} is not given: {why_not}.")


def _heterogeneities(images: np.ndarray, livers: list[np.ndarray], pixel_mm: tuple[float, ...]) -> list[float]:
    relative = signal.relative_signal(images, livers[0], pixel_mm)
    return [signal.heterogeneity(relative, liver, pixel_mm) for liver in livers]


def _nodularities(images: np.ndarray, livers: list[np.ndarray], pixel_mm: tuple[float, ...]) -> list[float]:
    splines = nodularity.splines(images, pixel_mm)
    values = (nodularity.nodularity_mm(splines, liver, pixel_mm) for liver in livers)
    consensus = next(values)
    return [consensus, *values] if np.isfinite(consensus) else [consensus]


def _signal_ratios(scan: Scan, segmentation: Segmentation, liver_areas: np.ndarray) -> list[float]:
    """On slices that show much of both organs, so that the coil's fall-off along the body cancels. No spleen: none."""
    if "spleen" not in segmentation.structures or segmentation.is_flagged(NOT_SPLEEN):
        return []
    liver, spleen = segmentation.label("liver"), segmentation.label("spleen")
    spleen_areas = slice_areas(segmentation.labels, spleen)
    if not spleen_areas.any():
        return []
    both = liver_areas * spleen_areas
    slices = central_slices(both, SLICES) if both.any() else [liver_areas.argmax(), spleen_areas.argmax()]
    pixel_mm = scan.spacing_mm[1:]
    window: Any = slices, *widened(bounding_box(segmentation.labels[slices] > 0)[1:], MARGIN_MM, pixel_mm)
    images, stacks = scan.voxels[window], (labels[window] for labels in segmentation.masks)
    return [signal.signal_ratio(images, stack == liver, stack == spleen, pixel_mm) for stack in stacks]
