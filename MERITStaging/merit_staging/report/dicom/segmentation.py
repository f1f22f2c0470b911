"""A segmentation as DICOM SEG."""

from typing import Any

import highdicom as hd
import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from merit_staging.core.version import __version__
from merit_staging.data.results import ResultRecord
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.read.dicom.frames import Frame
from merit_staging.report.dicom.sources import decimals
from merit_staging.report.volumes import colour, terminology
from merit_staging.report.wording import is_simulated

PRODUCT = "SlicerMERIT"


def new_series(result: ResultRecord, number: int, content: str) -> dict[str, Any]:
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
    result: ResultRecord, scan: Scan, segmentation: Segmentation, sources: list[Dataset], frames: list[Frame]
) -> hd.seg.Segmentation:
    """One segment for each structure that is present."""
    labels = sitk.GetArrayFromImage(scan.grid.to_image(segmentation.labels))
    present = [name for name in segmentation.structures if (labels == segmentation.label(name)).any()]
    numbers = np.zeros(256, np.uint8)
    numbers[[segmentation.label(name) for name in present]] = range(1, len(present) + 1)
    enhanced = "PerFrameFunctionalGroupsSequence" in sources[0]
    return hd.seg.Segmentation(
        source_images=sources[:1] if enhanced else sources,
        further_source_images=(sources[1:] or None) if enhanced else None,
        pixel_array=numbers[labels],
        **_planes(scan, frames),
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_description(result, number, name) for number, name in enumerate(present, 1)],
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        device_serial_number="0",
        **new_series(result, 9001, "segmentation"),
    )


def _planes(scan: Scan, frames: list[Frame]) -> dict[str, Any]:
    """Each slice at its source frame's own stated position, so that viewers pair the two despite rounding."""
    grid = scan.grid
    step_mm = np.reshape(grid.direction, (3, 3))[:, 2] * grid.spacing_mm[2]
    stated = np.array([frame.position_mm for frame in frames]) - grid.origin_mm
    nearest = [frames[np.linalg.norm(stated - k * step_mm, axis=1).argmin()] for k in range(grid.size[2])]
    return {
        "plane_positions": [hd.PlanePositionSequence("PATIENT", decimals(frame.position_mm)) for frame in nearest],
        "plane_orientation": hd.PlaneOrientationSequence("PATIENT", decimals(frames[0].orientation)),
        "pixel_measures": hd.PixelMeasuresSequence(frames[0].pixel_mm, grid.spacing_mm[2], grid.spacing_mm[2]),
    }


def _description(result: ResultRecord, number: int, structure: str) -> hd.seg.SegmentDescription:
    category, kind = (Code(value, "SCT", meaning) for value, meaning in terminology(structure))
    was = result.provenance
    automatic = was.mask_source == "segmenter" or (structure == "spleen" and was.segmenter is not None)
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
