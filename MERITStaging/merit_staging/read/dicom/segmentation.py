"""Read a DICOM SEG as layers of labels."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from pydicom.uid import SegmentationStorage

from merit_staging.core.errors import MeritError
from merit_staging.data.scan import Grid
from merit_staging.data.segmentation import Layer, Region, add_to_layers
from merit_staging.read.limits import check_size
from merit_staging.read.segments import Segment
from merit_staging.read.volumes import Volumes

_CLASSES = (SegmentationStorage, "1.2.840.10008.5.1.4.1.1.66.7")  # the second holds a label map
_TISSUE = ("85756007", "T-D0050")  # says nothing of what a segment is
_ROUNDING = 0.05  # of the distance between slices


def read_dicom_segmentation(path: Path, scan_files: Sequence[Path] = ()) -> tuple[Volumes, list[Segment]]:
    """Read the segments, each with its number as its value. They must be of the study of `scan_files`, if any."""
    with warnings.catch_warnings(action="ignore"):  # they quote the tags' values
        try:
            dataset = pydicom.dcmread(path, force=True)
            _check(dataset, scan_files)
            return _layers(hd.seg.Segmentation.from_dataset(dataset, copy=False))
        except (MeritError, MemoryError):
            raise
        except Exception as error:  # highdicom and pydicom raise many kinds
            cause = "The DICOM SEG is damaged, or its frames do not form a regular volume."
            raise MeritError("mask_damaged", cause, "Export it again, or save it as NIfTI.") from error


def _check(dataset: pydicom.Dataset, scan_files: Sequence[Path]) -> None:
    if dataset.get("SOPClassUID") not in _CLASSES:
        cause = "The mask is a DICOM file, but no segmentation (SEG)."
        raise MeritError("mask_format", cause, "Export it as DICOM SEG or NIfTI. RT structure sets are not read.")
    check_size((dataset.Columns, dataset.Rows, 1, int(dataset.NumberOfFrames)), 1, "mask")
    tags = ["StudyInstanceUID", "FrameOfReferenceUID"]
    scan = pydicom.dcmread(scan_files[0], force=True, specific_tags=tags) if scan_files else dataset
    if all(scan.get(tag) and dataset.get(tag) and scan.get(tag) != dataset.get(tag) for tag in tags):
        raise MeritError("mask_mismatch", "The DICOM SEG belongs to another study.", "Give this scan's own mask.")


def _layers(dataset: hd.seg.Segmentation) -> tuple[Volumes, list[Segment]]:
    geometry = dataset.get_volume_geometry(rtol=_ROUNDING)
    if geometry is None:
        raise ValueError("no regular volume")
    shape = geometry.spatial_shape
    check_size(shape[::-1], 2, "mask")
    layers, segments = [Layer(np.zeros(shape, np.uint16), [])], []
    for number in dataset.segment_numbers:
        inside = dataset.get_volume(segment_numbers=[number], rtol=_ROUNDING).array[..., 0] >= 0.5
        layer = add_to_layers(layers, str(number), Region.of(inside), number) if inside.any() else 0
        described = dataset.get_segment_description(number)
        kind = described.segmented_property_type
        is_coded = kind.scheme_designator in ("SCT", "SRT") and kind.value not in _TISSUE
        segments.append(Segment(number, layer, kind.meaning if is_coded else "", kind.value, described.segment_label))
    direction = tuple(geometry.direction[:, ::-1].ravel().tolist())
    grid = Grid(shape[::-1], tuple(geometry.spacing[::-1]), tuple(geometry.position), direction)
    return Volumes(np.stack([layer.labels for layer in layers]), grid), segments
