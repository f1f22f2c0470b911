"""One scan, end to end. The panel, the console, the Slicer CLI module and `merit` all call these two functions."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from merit_staging.calibration.fit import Observation
from merit_staging.calibration.prevalence import Shares
from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.files import PathLike
from merit_staging.core.progress import Progress, Step, silent
from merit_staging.core.records import Flag, Measurement
from merit_staging.core.threads import together
from merit_staging.data.results import Provenance
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.data.staging_system import Correction
from merit_staging.inference.decision import decide
from merit_staging.inference.explanation import explain
from merit_staging.inference.maps import overlay_volumes
from merit_staging.inference.model import Model, load_model
from merit_staging.inference.networks import Evidence
from merit_staging.measurements.measure import take_measurements
from merit_staging.read.mask import read_mask
from merit_staging.read.scan import read_scan
from merit_staging.report.images import Images
from merit_staging.result import Result
from merit_staging.segment.organs import Organs, find_organs
from merit_staging.segment.segmenter import Segmenter
from merit_staging.views.cut import Views, cut_views
from merit_staging.views.locate import locate
from merit_staging.views.prepare import read_views

ScanSource: TypeAlias = PathLike | sitk.Image | Scan
MaskSource: TypeAlias = PathLike | sitk.Image | Segmentation
Ratios = Sequence[tuple[str, str]]


@memory_explained()
def measure(
    scan: ScanSource,
    mask: MaskSource | None = None,
    *,
    segmenter: PathLike | Segmenter | None = None,
    series: str | None = None,
    segment: str | None = None,
    ratios: Ratios = (),
    progress: Progress = silent,
) -> Result:
    """Measure the liver and spleen, with error bars unless `mask` is given. Raises MeritError on a refused input.

    `series` picks from a DICOM folder or 4D file, and `segment` picks the liver from a mask with several labels.
    """
    progress(Step("Reading the scan", 0.0))
    scan = read_scan(scan, series)
    organs = _organs(scan, mask, segmenter, segment, False, progress)
    progress(Step("Measuring", 0.8))
    (measurements, notes), provenance = together(
        lambda: _measurements(scan, organs, ratios), lambda: _provenance(scan, organs)
    )
    flags = [*scan.flags, *organs.flags, *notes]
    return Result.of(flags, measurements=measurements, provenance=provenance, images=Images(scan, organs.segmentation))


@memory_explained()
def stage(
    scan: ScanSource,
    model: PathLike | Model | None = None,
    mask: MaskSource | None = None,
    *,
    segmenter: PathLike | Segmenter | None = None,
    series: str | None = None,
    segment: str | None = None,
    slice_index: int | None = None,
    prevalence: Shares | None = None,
    correction: Correction = "label-shift",
    ratios: Ratios = (),
    brief: bool = False,
    progress: Progress = silent,
) -> Result:
    """Stage a scan, and measure it as `measure` does. Raises MeritError on a refused input.

    `slice_index`, along the scan's own axial axis, is read in place of the slice with the most liver. `prevalence`
    holds the class shares to expect, applied by Bayes' rule or, with `correction="base-rate"`, as the paper does.
    `brief` gives the same answer without measurements, overlays and the sampled masks' answers.
    """
    model = load_model(model)
    card, (source,) = model.card, model.card.sources
    by_foreground = source.preprocessing.roi_source == "foreground"
    progress(Step("Reading the scan", 0.0))
    scan = read_scan(scan, series, source.sequence).taken_as(source.sequence, card.calibration.limits.sequences)
    organs = _organs(scan, mask, segmenter, segment, by_foreground, progress)
    progress(Step("Reading the views", 0.6))
    central = _canonical_index(scan, slice_index)
    reading = read_views(scan, organs.segmentation, source.preprocessing, central)
    progress(Step("Staging and measuring", 0.7))
    (evidence, sampled), (measurements, notes), provenance = together(
        lambda: _evidence(scan, None if brief else organs.segmentation, model, reading.views, central),
        lambda: ({}, []) if brief else _measurements(scan, organs, ratios),
        lambda: _provenance(scan, organs),
    )
    seen = Observation(source.fuse.slices(evidence.views), evidence.ood_score, reading.quality)
    flags = [*scan.flags, *organs.flags, *reading.flags, *notes]
    decision, flags = decide(seen, card, flags, prevalence, correction, sampled)
    overlays = {} if brief else overlay_volumes(scan, reading.views, evidence.maps)
    return Result.of(
        flags,
        decision=decision,
        explanation=explain(scan, reading.views, evidence.views, seen, source, card.calibration.limits),
        measurements=measurements,
        model=model.info,
        provenance=provenance,
        images=None if brief else Images(scan, organs.segmentation, reading.views, overlays),
    )


def _organs(
    scan: Scan,
    mask: MaskSource | None,
    segmenter: PathLike | Segmenter | None,
    segment: str | None,
    by_foreground: bool,
    progress: Progress,
) -> Organs:
    progress(Step("Finding the liver", 0.2))
    drawn = None if mask is None else read_mask(mask, scan, segment)
    return find_organs(scan, drawn, segmenter, by_foreground)


def _canonical_index(scan: Scan, slice_index: int | None) -> int | None:
    if slice_index is not None and not 0 <= slice_index < len(scan.voxels):
        raise MeritError(
            "no_such_slice", f"The scan has no slice {slice_index}.", f"Choose from 0 to {len(scan.voxels) - 1}."
        )
    return None if slice_index is None else scan.grid.slice_index(slice_index)


def _evidence(
    scan: Scan, segmentation: Segmentation | None, model: Model, views: Views, central: int | None
) -> tuple[Evidence, list[np.ndarray]]:
    """Read the views, and stage once for each sampled mask, reusing the result where two masks give the same views."""
    card, (source,) = model.card, model.card.sources
    networks = model.networks[source.sequence]
    evidence = networks(views.rois)
    if segmentation is None:
        return evidence, []
    known, found = {views.location: evidence}, []
    for labels in segmentation.samples:
        try:
            location = locate(scan, labels, segmentation.label("liver"), source.preprocessing, central)
        except MeritError:  # this sample has no liver there, and so no evidence
            found.append(np.zeros(len(card.classes)))
            continue
        if location not in known:
            known[location] = networks(cut_views(scan, location, source.preprocessing).rois)
        found.append(source.fuse.slices(known[location].views))
    return evidence, found


def _measurements(scan: Scan, organs: Organs, ratios: Ratios) -> tuple[dict[str, Measurement | None], list[Flag]]:
    if organs.segmentation is None:
        return {}, [Flag(code="no_measurements", message="Without a mask, nothing is measured.")]
    return take_measurements(scan, organs.segmentation, ratios)


def _provenance(scan: Scan, organs: Organs) -> Provenance:
    return Provenance(
        scan_fingerprint=scan.fingerprint,
        scan_size=list(scan.grid.size),
        scan_spacing_mm=list(scan.grid.spacing_mm),
        acquisition=scan.acquisition if scan.acquisition.words or scan.acquisition.series else None,
        mask_source="segmenter" if organs.segmenter else "mask" if organs.segmentation else "foreground",
        segmenter=organs.segmenter,
    )
