"""A mask's file as whole-numbered labels on its own grid, with the segments that it lists."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.core.errors import MeritError
from merit_staging.data.scan import Grid, Scan
from merit_staging.read.formats import image_format, is_dicom
from merit_staging.read.segments import Segment, named_segments, plain_segments
from merit_staging.read.volumes import Volumes, read_volumes


def read_label_volumes(source: Path | sitk.Image, scan: Scan) -> Volumes:
    return _read(source, scan)[0]


def read_segments(source: Path | sitk.Image, scan: Scan) -> tuple[Volumes, list[Segment]]:
    """Read the labels and their segments: those that the header lists, or else one for each value."""
    volumes, segments = _read(source, scan)
    segments = segments or named_segments(volumes.tags)
    if len(volumes.values) <= max((segment.layer for segment in segments), default=0):
        raise MeritError("mask_damaged", "The mask lacks a layer that its header lists.", "Save it again.")
    if not segments and len(volumes.values) > 1:
        raise MeritError(
            "mask_ambiguous", "The mask holds several volumes without names.", "Save the liver's as a 3D label image."
        )
    return volumes, segments or plain_segments(volumes.values)


def of_another_scan(cause: str) -> MeritError:
    return MeritError("mask_mismatch", f"{cause}: it seems to belong to another scan.", "Give this scan's own mask.")


def _read(source: Path | sitk.Image, scan: Scan) -> tuple[Volumes, list[Segment]]:
    if isinstance(source, Path) and not image_format(source) and is_dicom(source):
        from merit_staging.read.dicom.segmentation import read_dicom_segmentation

        volumes, segments = read_dicom_segmentation(source, scan.dicom_files)
        return _checked(volumes, scan), segments
    return _checked(read_volumes(source, "mask"), scan), []


def _checked(volumes: Volumes, scan: Scan) -> Volumes:
    values, grid = volumes.values, volumes.grid
    if values.dtype != np.uint8:
        whole = np.rint(np.nan_to_num(values)) if values.dtype.kind == "f" else values
        low, high = whole.min(), whole.max()
        if low < 0 or high >= 2**16 or (whole is not values and (np.abs(whole - values) > 0.01).any()):
            raise MeritError(
                "mask_not_labels",
                "The mask holds fractions or values outside 0 to 65535, as a scan or a probability map does.",
                "Give a label image: threshold the map, or check that scan and mask are not swapped.",
            )
        values = whole.astype(np.uint8 if high < 256 else np.uint16)
    if volumes.flat and not scan.is_slice:
        raise of_another_scan("The mask is a 2D image, but the scan is a volume")
    if scan.is_slice and grid.size[2] == 1 and 0 in (grid.origin_mm[2], scan.grid.origin_mm[2]):  # 2D has no height
        grid = replace(grid, origin_mm=(*grid.origin_mm[:2], scan.grid.origin_mm[2]))
    return replace(volumes, values=values, grid=_in_scans_form(grid, scan.grid))


def _in_scans_form(mask: Grid, scan: Grid) -> Grid:
    """Where headers state two positions, a mask that matches the scan by any pair of them was drawn on its voxels."""
    for own, scans in product(*(filter(None, (grid, grid.alternative)) for grid in (mask, scan))):
        if (own.axes, own.flipped) == (scans.axes, scans.flipped) and scans.same_voxels(own):
            return scan
    return mask
