"""DICOM headers as plain frames, classic and enhanced alike."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset

from merit_staging.read.dicom.contrast import Contrast, contrast_of
from merit_staging.read.dicom.tags import Tags
from merit_staging.read.formats import is_dicom

Damaged = set[tuple[Path, str | None]]  # each damaged image file's folder, and its series unless that is lost too
# CT, MR and PET image storage, with their enhanced forms. Reports, segmentations and screenshots are stray files.
_IMAGE_CLASS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(2|2\.[12]|4|4\.[14]|128|130)")
_ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_MAYBE_LOSSY = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)
# What may tell apart frames that lie in the same place, most telling first.
REPEAT_TAGS = (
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
    negative: bool  # MONOCHROME1
    lossy: bool
    repeat: tuple[str, ...]
    minute: float | None  # of the day
    contrast: Contrast
    tile: int | None = None  # its place in a mosaic


def read_header(path: Path) -> Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def is_image_class(sop_class: str) -> bool:
    return bool(_IMAGE_CLASS.fullmatch(sop_class))


def is_image(header: Dataset) -> bool:
    sop_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID", "")
    return is_image_class(sop_class) or (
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
                    series = Tags(header, Dataset()).text("SeriesInstanceUID") or None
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


def _frames(path: Path, header: Dataset) -> list[Frame]:
    tags = Tags(header, Dataset())
    if header.get("SamplesPerPixel", 1) != 1 or _is_screenshot(header, tags):
        return []
    own_groups = header.get("PerFrameFunctionalGroupsSequence") or ()
    if max(len(own_groups), 1) != int(header.get("NumberOfFrames") or 1):
        raise ValueError("some frames have no position")
    syntax = header.file_meta.get("TransferSyntaxUID")
    stated = tags.text("LossyImageCompression")
    lossy = stated == "01" or syntax in _ALWAYS_LOSSY or (syntax in _MAYBE_LOSSY and stated != "00")
    each = [Tags(header, own) for own in own_groups] or [tags]
    frames = [_frame(path, index, own, lossy) for index, own in enumerate(each)]
    return _tiles(frames[0], header) if "MOSAIC" in frames[0].contrast.kind else frames


def _is_screenshot(header: Dataset, tags: Tags) -> bool:
    """Some consoles save these as MR images, in the series that they show."""
    placed = "PerFrameFunctionalGroupsSequence" in header or tags.get("ImagePositionPatient") is not None
    return not placed and "Rows" in header and "SECONDARY" in tags.terms("ImageType")


def _frame(path: Path, index: int, tags: Tags, lossy: bool) -> Frame:
    thickness, between = tags.number("SliceThickness"), tags.number("SpacingBetweenSlices")
    contrast = contrast_of(tags)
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
        step_mm=max(abs(between), thickness or 0) if between else thickness if contrast.is_3d else None,
        rescale=(tags.numbers("RescaleSlope", 1, 1)[0] or 1.0, tags.numbers("RescaleIntercept", 1, 0)[0]),
        negative=tags.text("PhotometricInterpretation") == "MONOCHROME1",
        lossy=lossy,
        repeat=tuple(map(tags.text, REPEAT_TAGS)),
        minute=tags.minute("FrameAcquisitionDateTime", "AcquisitionTime", "AcquisitionDateTime", "SeriesTime"),
        contrast=contrast,
    )


def _tiles(mosaic: Frame, header: Dataset) -> list[Frame]:
    """The slices of a Siemens mosaic. Without the private header that counts them it stays whole, to be refused."""
    from nibabel.nicom.dicomwrappers import MosaicWrapper

    try:
        wrapper = MosaicWrapper(header)
        rows, columns, count = wrapper.image_shape
        step_mm = wrapper.slice_normal * wrapper.voxel_sizes[2]
        positions = wrapper.image_position + np.arange(count)[:, None] * step_mm
    except Exception:  # anonymisers leave that header in any state
        return [mosaic]
    return [replace(mosaic, shape=(rows, columns), position_mm=tuple(at), tile=k) for k, at in enumerate(positions)]
