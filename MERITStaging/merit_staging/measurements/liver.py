"""What is measured on the liver's own pixels: a few slices, chosen on the consensus and read under every mask."""

from typing import Any

import numpy as np

from merit_staging.measurements import names, nodularity, signal
from merit_staging.measurements.region import bounding_box, central_slices, widened
from merit_staging.measurements.sizes import Values
from merit_staging.records import Flag
from merit_staging.scan import Scan
from merit_staging.segment.segmentation import Segmentation

SLICES = 5
MARGIN_MM = 20.0  # room for the samples' differences and for the search for the edge


def appearance(scan: Scan, segmentation: Segmentation) -> tuple[Values, list[Flag]]:
    """Signal ratio, heterogeneity and nodularity on the consensus and then on every sample, and why any is missing."""
    values: Values = dict.fromkeys([names.SIGNAL_RATIO, names.HETEROGENEITY, names.NODULARITY])
    flags: list[Flag] = []
    label, pixel_mm = segmentation.label("liver"), scan.spacing_mm[1:]
    liver = segmentation.labels == label
    if not liver.any():
        return values, flags

    def keep(key: str, taken: list[float], code: str, why_not: str) -> None:
        if np.isfinite(taken[0]):
            values[key] = np.array(taken)
        else:
            flags.append(Flag(code=code, message=f"{names.describe(key)[0]} is not given: {why_not}."))

    masks, areas = (segmentation.labels, *segmentation.samples), _areas(liver)
    window: Any = central_slices(areas, SLICES), *widened(bounding_box(liver)[1:], MARGIN_MM, pixel_mm)
    images, livers = scan.voxels[window], [labels[window] == label for labels in masks]

    if signal.has_true_zero(scan):
        if ratios := _signal_ratios(scan, segmentation, areas):
            keep(names.SIGNAL_RATIO, ratios, "no_signal_ratio", "liver or spleen is too small or has no signal")
        relative = signal.relative_signal(images, livers[0], pixel_mm)
        taken = [signal.heterogeneity(relative, mask, pixel_mm) for mask in livers]
        keep(names.HETEROGENEITY, taken, "no_heterogeneity", "the liver is too small or has no signal")
    else:
        message = "Signal ratio and heterogeneity are not given: they need raw MR intensities, not CT or z-scores."
        flags.append(Flag(code="intensities_not_raw", message=message))

    if round(max(pixel_mm), 2) > nodularity.COARSEST_PIXEL_MM:
        why_not = f"it needs axial pixels of {nodularity.COARSEST_PIXEL_MM:g} mm or less, not {max(pixel_mm):.2f} mm"
        keep(names.NODULARITY, [np.nan], "pixels_too_coarse", why_not)
    else:
        splines = nodularity.splines(images, pixel_mm)
        taken = [nodularity.nodularity_mm(splines, mask, pixel_mm) for mask in livers]
        keep(names.NODULARITY, taken, "no_clear_edge", "too little of the liver's outline has a clear edge")
    return values, flags


def _areas(mask: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(plane) for plane in mask])


def _signal_ratios(scan: Scan, segmentation: Segmentation, liver_areas: np.ndarray) -> list[float]:
    """On slices that show much of both organs, so that the coil's fall-off along the body cancels. No spleen: none."""
    if "spleen" not in segmentation.structures:
        return []
    liver, spleen = segmentation.label("liver"), segmentation.label("spleen")
    spleen_areas = _areas(segmentation.labels == spleen)
    if not spleen_areas.any():
        return []
    both = liver_areas * spleen_areas
    slices = central_slices(both, SLICES) if both.any() else [liver_areas.argmax(), spleen_areas.argmax()]
    pixel_mm = scan.spacing_mm[1:]
    window: Any = slices, *widened(bounding_box(segmentation.labels[slices] > 0)[1:], MARGIN_MM, pixel_mm)
    images, stacks = scan.voxels[window], (labels[window] for labels in (segmentation.labels, *segmentation.samples))
    return [signal.signal_ratio(images, stack == liver, stack == spleen, pixel_mm) for stack in stacks]
