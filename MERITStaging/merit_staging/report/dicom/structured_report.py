"""A result as a DICOM structured report: TID 1500, with a measurement group (TID 1411) for each segment."""

from collections.abc import Iterator

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from merit_staging.core.records import Measurement
from merit_staging.data.measurements import describe, size_key
from merit_staging.data.results import ResultRecord
from merit_staging.report.dicom.segmentation import PRODUCT, new_series
from merit_staging.report.wording import headline, is_simulated, notes, notices, reliability

_SCHEME = "99MERIT"  # private, for what has no standard code
_NO_UNIT = Code("1", "UCUM", "no units")
_UNITS = {
    "mL": Code("ml", "UCUM", "milliliter"),
    "mm": Code("mm", "UCUM", "millimeter"),
    "mm²": Code("mm2", "UCUM", "square millimeter"),
}
_PROCEDURES = {"MR": Code("25056-3", "LN", "MRI unspecified body region")}
_ANY_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")


def structured_report(result: ResultRecord, segmentation: hd.seg.Segmentation, sources: list[Dataset]) -> Dataset:
    """Build the report. The liver's group holds the stage and every measurement that is not another segment's size."""
    groups = [
        _group(segmentation, segment, sources[0], numbers, None if place else result)
        for place, (segment, numbers) in enumerate(_numbers_by_segment(result, list(segmentation.SegmentSequence)))
    ]
    device = hd.sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[PRODUCT]), name=PRODUCT)
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(hd.sr.CodedConcept("121007", "DCM", "Device"), device)
        ),
        procedure_reported=_PROCEDURES.get(sources[0].get("Modality"), _ANY_PROCEDURE),
        imaging_measurements=groups,
    )
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(_SCHEME, name=f"{PRODUCT} terms")
    return hd.sr.ComprehensiveSR(
        evidence=[*sources, segmentation],
        content=content[0],
        is_complete=True,
        coding_schemes=[scheme],
        **new_series(result, 9002, "report"),
    )


def _numbers_by_segment(result: ResultRecord, segments: list[Dataset]) -> list[tuple[Dataset, list[hd.sr.Measurement]]]:
    """Share the numbers out among the segments, the liver first.

    Slicer's reader names its table's columns after the first group's numbers, and fills the other rows by position.
    So every group starts with its size; where the liver has none, the others' sizes join its group under full names.
    """
    main, *others = sorted(segments, key=lambda segment: segment.TrackingID != "liver")
    taken = {key: value for key, value in result.measurements.items() if value}

    def size(segment: Dataset) -> list[hd.sr.Measurement]:
        keys = [size_key(segment.SegmentLabel, area) for area in (False, True)]
        return [_measurement(key, taken.pop(key), is_size=True) for key in keys if key in taken]

    first = size(main)
    rest = [(segment, own) for segment in others if first and (own := size(segment))]
    if result.status != "ok":  # that table shows numbers alone
        first.append(hd.sr.Measurement(_code("needs_review", "Needs review (1 = yes)"), 1, _NO_UNIT))
    first += [_measurement(key, value, is_size=False) for key, value in taken.items()]
    return [(main, [*first, *_staging_numbers(result)]), *rest]


def _group(
    segmentation: Dataset, segment: Dataset, source: Dataset, measurements: list, result: ResultRecord | None
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    site = hd.sr.CodedConcept.from_dataset(segment.SegmentedPropertyTypeCodeSequence[0])
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
        referenced_segment=hd.sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            segment.SegmentNumber,
            source_series=hd.sr.SourceSeriesForSegmentation(source.SeriesInstanceUID),
        ),
        finding_sites=[hd.sr.FindingSite(site)],
        measurements=measurements,
        qualitative_evaluations=list(_staging_codes(result)) if result else None,
    )
    if result:
        lines = [*notices(result), headline(result), *reliability(result), *notes(result)]
        for line in dict.fromkeys(lines):
            group[0].ContentSequence.append(hd.sr.TextContentItem(Code("121106", "DCM", "Comment"), line, "CONTAINS"))
    return group


def _code(value: str, meaning: str) -> hd.sr.CodedConcept:
    return hd.sr.CodedConcept(value, _SCHEME, meaning[:64])


def _measurement(key: str, measured: Measurement, is_size: bool) -> hd.sr.Measurement:
    label, unit_name, _ = describe(key)
    unit = _UNITS.get(unit_name, _NO_UNIT)
    size = Code("118565006", "SCT", "Volume") if unit_name == "mL" else Code("42798000", "SCT", "Area")
    item = hd.sr.Measurement(size if is_size else _code(key, label), measured.value, unit)
    spread = {
        ("sd", "Standard deviation over sampled masks"): measured.sd,
        ("low", "Lower limit of 90% interval"): measured.low,
        ("high", "Upper limit of 90% interval"): measured.high,
    }
    if measured.sd is not None:
        item[0].ContentSequence = [
            hd.sr.NumContentItem(_code(*name), value, unit, relationship_type="HAS PROPERTIES")
            for name, value in spread.items()
            if value is not None
        ]
    return item


def _label(result: ResultRecord, text: str) -> str:
    """Viewers show items one by one, so each must say for itself where it came from, and whether it stands."""
    caveats = ["needs review"] * (result.status != "ok") + ["simulated"] * is_simulated(result)
    return f"{text} ({', '.join(caveats)})" if caveats else text


def _staging_numbers(result: ResultRecord) -> Iterator[hd.sr.Measurement]:
    for name, probability in {**(result.probabilities or {}), **(result.endpoints or {})}.items():
        yield hd.sr.Measurement(_code(f"p_{name}", _label(result, f"Probability of {name}")), probability, _NO_UNIT)
    if result.uncertainty is not None:
        yield hd.sr.Measurement(_code("uncertainty", _label(result, "Uncertainty")), result.uncertainty, _NO_UNIT)


def _staging_codes(result: ResultRecord) -> Iterator[hd.sr.QualitativeEvaluation]:
    yield hd.sr.QualitativeEvaluation(_code("status", "Status"), _code(result.status, result.status))
    if result.stage:
        name = _code("stage", _label(result, "Fibrosis stage"))
        yield hd.sr.QualitativeEvaluation(name, _code(result.stage, result.stage))
