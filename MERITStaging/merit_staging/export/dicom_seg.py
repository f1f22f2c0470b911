"""A segmentation as DICOM SEG."""

from typing import Any

import highdicom as hd
import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from merit_staging import __version__
from merit_staging.export.segmentation import colour, terminology
from merit_staging.read.dicom.frames import read_header
from merit_staging.report.wording import is_simulated
from merit_staging.result import Result
from merit_staging.scan import Scan
from merit_staging.segment.segmentation import Segmentation

PRODUCT = "SlicerMERIT"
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


def source_headers(scan: Scan) -> list[Dataset]:
    headers: list[Dataset] = [read_header(path) for path in scan.dicom_files]
    frame_of_reference = generate_uid(entropy_srcs=[headers[0].SeriesInstanceUID])
    for header in headers:
        header.decode()
        for keyword in _MAY_BE_EMPTY:
            header.setdefault(keyword, "")
        header.FrameOfReferenceUID = header.get("FrameOfReferenceUID") or frame_of_reference
        if "PerFrameFunctionalGroupsSequence" in header:
            header.setdefault("SharedFunctionalGroupsSequence", [Dataset()])
        else:
            header.SliceThickness = header.get("SliceThickness") or f"{scan.grid.spacing_mm[2]:.6g}"
    return headers


def new_series(result: Result, number: int, content: str) -> dict[str, Any]:
    """What both exports say of themselves. A PACS lists the description, so the caveat goes there."""
    caveat = "simulated" if is_simulated(result) else "research only"
    return {
        "series_instance_uid": generate_uid(prefix=None),
        "sop_instance_uid": generate_uid(prefix=None),
        "series_number": number,
        "instance_number": 1,
        "manufacturer": PRODUCT,
        "series_description": f"MERIT {content} ({caveat})",
    }


def dicom_segmentation(
    result: Result, scan: Scan, segmentation: Segmentation, sources: list[Dataset]
) -> hd.seg.Segmentation:
    """One segment for each structure that is present."""
    labels = sitk.GetArrayFromImage(scan.grid.to_image(segmentation.labels))
    present = [name for name in segmentation.structures if (labels == segmentation.label(name)).any()]
    numbers = np.zeros(256, np.uint8)
    numbers[[segmentation.label(name) for name in present]] = range(1, len(present) + 1)
    grid = scan.grid
    volume = hd.Volume.from_attributes(
        array=numbers[labels],
        image_position=grid.origin_mm,
        image_orientation=np.reshape(grid.direction, (3, 3)).T[:2].ravel().tolist(),
        pixel_spacing=grid.spacing_mm[1::-1],
        spacing_between_slices=grid.spacing_mm[2],
        coordinate_system="PATIENT",
        frame_of_reference_uid=sources[0].FrameOfReferenceUID,
    )
    enhanced = "PerFrameFunctionalGroupsSequence" in sources[0]
    return hd.seg.Segmentation(
        source_images=sources[:1] if enhanced else sources,
        further_source_images=(sources[1:] or None) if enhanced else None,
        pixel_array=volume,
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_description(result, number, name) for number, name in enumerate(present, 1)],
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        device_serial_number="0",
        **new_series(result, 9001, "segmentation"),
    )


def _description(result: Result, number: int, structure: str) -> hd.seg.SegmentDescription:
    category, kind = (Code(value, "SCT", meaning) for value, meaning in terminology(structure))
    automatic = result.provenance.mask_source == "segmenter"
    family = Code("123110", "DCM", "Artificial Intelligence")
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=structure[:64],
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type="AUTOMATIC" if automatic else "MANUAL",
        algorithm_identification=hd.AlgorithmIdentificationSequence(PRODUCT, family, __version__)
        if automatic
        else None,
        tracking_id=structure,
        tracking_uid=generate_uid(prefix=None),
        display_color=hd.color.CIELabColor.from_rgb(*colour(structure, number)),
    )
