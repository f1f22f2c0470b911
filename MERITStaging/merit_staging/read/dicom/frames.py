"""DICOM headers as plain frames, classic and enhanced alike."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import pydicom
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from merit_staging.data.acquisition import Acquisition
from merit_staging.read.formats import is_dicom

Damaged = set[tuple[Path, str | None]]  # each damaged image file's folder, and its series unless that is lost too
_tag = cache(Tag)
# CT, MR and PET image storage, with their enhanced forms. Reports, segmentations and screenshots are stray files.
_IMAGE_CLASS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(2|2\.[12]|4|4\.[14]|128|130)")
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MREchoSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRImageFrameTypeSequence",
    "MRDiffusionSequence",
)
# What may tell apart frames that lie in the same place, most telling first.
_REPEAT_TAGS = (
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
    "EchoNumbers",
    "StackID",
    "AcquisitionNumber",
    "FrameAcquisitionNumber",
    "TriggerTime",
    "InversionTime",
    "AcquisitionTime",
    "FrameAcquisitionDateTime",
)


@dataclass(frozen=True, repr=False)
class Frame:
    """One slice. Equal frames are copies of one file. Patient, UIDs and description must never reach a message."""

    path: Path = field(compare=False)
    index: int
    instance: tuple[int, str]
    patient: tuple[str, str]
    study: str
    series: str
    series_number: int
    description: str
    shape: tuple[int, int]
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    thickness_mm: float | None
    step_mm: float | None  # between slices, where the tags state it
    rescale: tuple[float, float]
    kind: tuple[str, ...]
    echo_ms: float | None
    b_value: float | None
    repeat: tuple[str, ...]
    minute: float | None  # of the day
    acquisition: Acquisition


def read_header(path: Path) -> Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def is_image(header: Dataset) -> bool:
    sop_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID", "")
    return bool(_IMAGE_CLASS.fullmatch(sop_class)) or (
        header.get("Modality") in ("MR", "CT") and "ImagePositionPatient" in header and "Rows" in header
    )


def read_frames(paths: Iterable[Path]) -> tuple[list[Frame], Damaged]:
    """All frames, once each."""
    frames: list[Frame] = []
    damaged: Damaged = set()
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote values
        for path in paths:
            series = None
            try:
                if is_dicom(path):
                    header = read_header(path)
                    series = str(header.get("SeriesInstanceUID") or "") or None
                    if is_image(header):
                        frames += _frames(path, header)
                    elif not len(header):
                        damaged.add((path.parent, series))
                elif _was_dicom(path):
                    damaged.add((path.parent, series))
            except Exception:  # a cut or corrupt header fails in any number of ways
                damaged.add((path.parent, series))
    return list(dict.fromkeys(frames)), damaged


def _was_dicom(path: Path) -> bool:
    """A file that a failed copy cut off within its preamble can only be told by its name."""
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    return bool(re.search(r"\d$", path.name)) and path.stat().st_size < 132 and not any(path.read_bytes())


@lru_cache(maxsize=1024)
def _decoded(element: RawDataElement, encoding: Any) -> Any:
    """Decoding is slow, and the files of a series repeat nearly all their values."""
    return convert_raw_data_element(element, encoding=encoding)


class _Tags:
    """Looks a keyword up in a frame's own functional groups, then in the shared ones, then in the file's header."""

    def __init__(self, header: Dataset, own: Dataset) -> None:
        groups = filter(len, [own, *header.get("SharedFunctionalGroupsSequence", ())])
        items = (item for group in groups for tag in map(_tag, _GROUPS) if tag in group for item in group[tag].value)
        self._places = [*items, header]

    def get(self, keyword: str) -> Any:
        tag = _tag(keyword)
        for place in self._places:
            if isinstance(element := place.get_item(tag), RawDataElement):
                sets = place.original_character_set
                element = _decoded(element._replace(value_tell=0), sets if isinstance(sets, str) else tuple(sets))
            if element is not None and element.value not in (None, ""):
                return element.value
        return None

    def text(self, keyword: str) -> str:
        return "" if (value := self.get(keyword)) is None else str(value)

    def words(self, keyword: str) -> tuple[str, ...]:
        return tuple(re.findall(r"\w+", self.text(keyword).upper()))

    def number(self, *keywords: str) -> float | None:
        return next((float(value) for value in map(self.get, keywords) if value is not None), None)

    def numbers(self, keyword: str, count: int) -> tuple[float, ...]:
        values = self.get(keyword)
        return tuple(float(values[n]) for n in range(count))


def _frames(path: Path, header: Dataset) -> list[Frame]:
    own_groups = header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    if len(own_groups) != int(header.get("NumberOfFrames") or 1):
        raise ValueError("some frames have no position")
    if header.get("SamplesPerPixel", 1) != 1:
        return []
    return [_frame(path, index, _Tags(header, own)) for index, own in enumerate(own_groups)]


def _frame(path: Path, index: int, tags: _Tags) -> Frame:
    kind = (*(tags.words("FrameType") or tags.words("ImageType")), *tags.words("ComplexImageComponent"))
    thickness, between = tags.number("SliceThickness"), tags.number("SpacingBetweenSlices")
    contiguous = thickness if tags.text("MRAcquisitionType") == "3D" else None
    time = re.match(r"(\d\d):?(\d\d):?(\d\d)?", tags.text("AcquisitionTime") or tags.text("SeriesTime"))
    modality = tags.text("Modality")
    return Frame(
        path=path,
        index=index,
        instance=(int(tags.number("InstanceNumber") or 0), tags.text("SOPInstanceUID")),
        patient=(tags.text("PatientID"), tags.text("PatientName")),
        study=tags.text("StudyInstanceUID"),
        series=tags.text("SeriesInstanceUID"),
        series_number=int(tags.number("SeriesNumber") or 0),
        description=tags.text("SeriesDescription") or tags.text("ProtocolName"),
        shape=(int(tags.get("Rows")), int(tags.get("Columns"))),
        position_mm=tags.numbers("ImagePositionPatient", 3),
        orientation=tags.numbers("ImageOrientationPatient", 6),
        pixel_mm=tags.numbers("PixelSpacing", 2),
        thickness_mm=thickness,
        step_mm=max(abs(between), thickness or 0) if between else contiguous,
        rescale=(tags.number("RescaleSlope") or 1.0, tags.number("RescaleIntercept") or 0.0),
        kind=kind,
        echo_ms=tags.number("EffectiveEchoTime", "EchoTime"),
        b_value=tags.number("DiffusionBValue"),
        repeat=tuple(map(tags.text, _REPEAT_TAGS)),
        minute=time and 60 * int(time[1]) + int(time[2]) + int(time[3] or 0) / 60,
        acquisition=Acquisition(
            modality if re.fullmatch("[A-Z]{2}", modality) else None,
            _weighting(tags, kind) if modality == "MR" else None,
        ),
    )


def _weighting(tags: _Tags, kind: tuple[str, ...]) -> str | None:
    stated = tags.text("AcquisitionContrast")
    sequence = tags.words("ScanningSequence")
    echo_ms, repetition_ms = tags.number("EffectiveEchoTime", "EchoTime"), tags.number("RepetitionTime")
    if stated == "DIFFUSION" or tags.number("DiffusionBValue") or {"DIFFUSION", "ADC"} & set(kind):
        return "DWI"
    if stated in ("T1", "T2"):
        return stated
    if not echo_ms or not repetition_ms:
        return None
    if echo_ms >= 45:
        return "DWI" if "EP" in sequence else "T2"
    balanced = repetition_ms < 7 and (tags.number("FlipAngle") or 0) >= 45  # steady-state free precession
    return "T1" if echo_ms < 30 and repetition_ms < 1000 and not balanced else None
