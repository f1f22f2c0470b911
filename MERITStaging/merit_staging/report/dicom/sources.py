"""The headers that the exports refer to, rebuilt so that no flaw in a tag which they do not need can stop them."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from pydicom.valuerep import DA, TM, DSfloat

from merit_staging.core.errors import MeritError
from merit_staging.data.scan import Scan
from merit_staging.read.dicom.frames import Frame, is_image_class, read_frames, read_header

CHARACTER_SET = "ISO_IR 192"  # UTF-8 holds any name, and our own words
# The groups that describe the patient, study, trial and equipment, which the exports inherit.
_INHERITED_GROUPS = (0x0008, 0x0010, 0x0012, 0x0032, 0x0038)
_INHERITED = ("StudyID", "FrameOfReferenceUID", "PositionReferenceIndicator", "DeviceSerialNumber", "SoftwareVersions")
# The standard lets these be empty but not absent; anonymisers remove them all the same.
_MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
)


def source_frames(scan: Scan) -> list[Frame]:
    """Every frame of the scan's files, which may hold other echoes or phases too."""
    frames, damaged = read_frames(scan.dicom_files)
    if damaged:
        raise cannot_export("The scan's files have changed or gone since they were read.")
    return frames


def source_headers(scan: Scan, frames: list[Frame]) -> list[Dataset]:
    """One header for each file: the first one's patient and study, its own UID, and the geometry as it was read."""
    original = read_header(scan.dicom_files[0])
    study = _study(original, frames[0])
    by_file: dict[Path, list[Frame]] = defaultdict(list)
    for frame in frames:
        by_file[frame.path].append(frame)
    # Slices of one stack may differ in the last digits of these, which highdicom takes for a difference.
    orientation = {"ImageOrientationPatient": decimals(frames[0].orientation)}
    thickness_mm = frames[0].thickness_mm or scan.grid.spacing_mm[2]
    measures = {"PixelSpacing": decimals(frames[0].pixel_mm), "SliceThickness": decimals([abs(thickness_mm)])}
    headers = []
    for own in by_file.values():
        positions = [{"ImagePositionPatient": decimals(frame.position_mm)} for frame in own]
        header = _item(SOPInstanceUID=_required("SOPInstanceUID", own[0].instance[1]))
        header.update(study)
        header.file_meta = FileMetaDataset()
        header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        if "PerFrameFunctionalGroupsSequence" in original:
            shared = _item(PlaneOrientationSequence=[_item(**orientation)], PixelMeasuresSequence=[_item(**measures)])
            header.NumberOfFrames = len(own)
            header.SharedFunctionalGroupsSequence = [shared]
            header.PerFrameFunctionalGroupsSequence = [_item(PlanePositionSequence=[_item(**at)]) for at in positions]
        else:
            header.update(_item(**orientation, **measures, **positions[0]))
        headers.append(header)
    return headers


def decimals(numbers: Any) -> list[DSfloat]:
    return [DSfloat(float(number), auto_format=True) for number in numbers]


def cannot_export(cause: str) -> MeritError:
    return MeritError("dicom_export", cause, "Export the series from the scanner or PACS again, or leave out --dicom.")


def _study(original: Dataset, frame: Frame) -> Dataset:
    """What all the sources share. Text is decoded, and a value that breaks the standard is left out."""
    study = Dataset()
    for tag in [*(tag for tag in original.keys() if tag.group in _INHERITED_GROUPS), *map(Tag, _INHERITED)]:  # noqa: SIM118
        with suppress(Exception):  # absent, or malformed in any number of ways
            study.add(_writable(original[tag]))
    study.pop("SOPInstanceUID", None)
    for keyword in _MAY_BE_EMPTY:
        study.setdefault(keyword, "")
    sex = str(study.PatientSex).upper()
    study.PatientSex = sex if sex in ("M", "F", "O") else ""
    study.SpecificCharacterSet = CHARACTER_SET
    study.StudyInstanceUID = _required("StudyInstanceUID", frame.study)
    study.SeriesInstanceUID = _required("SeriesInstanceUID", frame.series)
    study.FrameOfReferenceUID = study.get("FrameOfReferenceUID") or generate_uid(entropy_srcs=[frame.series])
    study.SOPClassUID = study.get("SOPClassUID") or original.file_meta.get("MediaStorageSOPClassUID", MRImageStorage)
    if not is_image_class(study.SOPClassUID):
        raise cannot_export(
            "The scan's SOPClassUID is not that of an MR, CT or PET image, so no export can refer to it."
        )
    if frame.tile is not None:
        raise cannot_export("The scan's ImageType says MOSAIC, and an export cannot refer to the tiles of an image.")
    study.Modality = frame.contrast.modality or "OT"
    study.Rows, study.Columns = frame.shape
    study.LossyImageCompression = "01" if frame.lossy else "00"
    return study


def _writable(element: DataElement) -> DataElement:
    """The element with its text decoded. Raises if it cannot be written as the standard asks."""
    value = element.value
    if element.VR in ("PN", "UI") and value:
        value = str(value if element.VM == 1 else value[0])  # a name keeps its bytes otherwise
    elif element.VR == "SQ":
        value = [Dataset({inner.tag: _writable(inner) for inner in item}) for item in value]
    elif element.VR in ("DA", "TM") and value:
        value = value.replace(":", "") if element.VR == "TM" else "".join(filter(str.isdigit, value))
        (TM if element.VR == "TM" else DA)(value)
    rebuilt, file = DataElement(element.tag, element.VR, value), DicomBytesIO()
    file.is_little_endian, file.is_implicit_VR = True, False
    write_data_element(file, rebuilt, CHARACTER_SET)
    return rebuilt


def _required(keyword: str, value: str) -> str:
    if not value:
        raise cannot_export(f"The scan's headers have no {keyword}, by which an export must refer to them.")
    return value


def _item(**values: Any) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item
