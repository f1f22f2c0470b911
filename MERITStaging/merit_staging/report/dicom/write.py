"""DICOM SEG and a TID 1500 report, filed under the scan's own study. They alone carry the patient's identifiers."""

import warnings
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, atomic
from merit_staging.data.results import ResultRecord
from merit_staging.report.folder import DICOM_FILES
from merit_staging.report.images import Images


def write_dicom(result: ResultRecord, images: Images | None, folder: PathLike) -> list[Path]:
    """Write both files for a result that is still in memory and came from DICOM."""
    if images is None or images.segmentation is None or not images.scan.dicom_files:
        raise MeritError(
            "dicom_export",
            "DICOM exports need a scan that was read from DICOM, to say whose study they belong to, and its mask.",
            "Give the DICOM folder as the scan, or leave out --dicom.",
        )
    from merit_staging.report.dicom.segmentation import dicom_segmentation
    from merit_staging.report.dicom.sources import CHARACTER_SET, cannot_export, source_frames, source_headers
    from merit_staging.report.dicom.structured_report import structured_report

    paths = [Path(folder) / name for name in DICOM_FILES]
    with warnings.catch_warnings(action="ignore"):  # they quote the tags' values
        frames = source_frames(images.scan)
        sources = source_headers(images.scan, frames)
        try:
            segmentation = dicom_segmentation(result, images.scan, images.segmentation, sources, frames)
            report = structured_report(result, segmentation, sources)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            tags = "ImageOrientationPatient, ImagePositionPatient or PixelSpacing"
            raise cannot_export(f"The scan's headers break the standard, most likely in {tags}.") from error
        for dataset, path in zip((segmentation, report), paths, strict=True):
            dataset.SpecificCharacterSet = CHARACTER_SET
            with atomic(path) as partial:
                dataset.save_as(partial, enforce_file_format=True)
    return paths
