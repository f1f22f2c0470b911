"""A user's mask on its scan's grid."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.records import Flag
from merit_staging.data.scan import Grid, Scan
from merit_staging.data.segmentation import ORGANS, Segmentation
from merit_staging.read.formats import existing, image_files, image_stem
from merit_staging.read.segments import choose_organs, named_segments, plain_segments
from merit_staging.read.volumes import Volumes, read_volumes

MIN_SHARE_INSIDE = 0.9


def read_mask(source: PathLike | sitk.Image | Segmentation, scan: Scan, segment: str | None = None) -> Segmentation:
    """1 is the liver and 2 the spleen. `segment` names them, by name, code or value, where the mask leaves doubt."""
    if isinstance(source, Segmentation):
        if source.labels.shape != scan.voxels.shape:
            raise _of_another_scan("The segmentation is not on the scan's grid")
        return source
    segment = None if segment is None else str(segment).strip() or None
    if not isinstance(source, sitk.Image):
        source = existing(source, "mask")
        if source.is_dir():
            return _read_folder(source, scan, segment)
    volumes = _read_label_volumes(source, scan)
    labels = _organs(volumes, segment)
    flags = list(volumes.flags)
    if not scan.grid.same_voxels(volumes.grid):
        _check_overlap(labels == 1, volumes.grid, scan)
        labels = _resample(labels, volumes.grid, scan.grid)
        flags.append(Flag(code="mask_resampled", message="The mask was resampled to the scan's grid."))
        if scan.grid.alternative or volumes.grid.alternative:
            message = "The sform and qform of the scan or its mask differ, so it is not clear where the mask belongs."
            flags.append(Flag(code="header_conflict", message=message, review=True))
    if not (labels == 1).any():
        raise _of_another_scan("No voxel of the scan lies in the mask's liver")
    return Segmentation(labels, flags=tuple(flags))


def read_saved_mask(path: Path, scan: Scan, structures: Sequence[str]) -> Segmentation:
    """Read a case's own mask of these `structures`, which the user may have edited in any program."""
    if tuple(structures) == ORGANS and named_segments(read_volumes(path, "mask").tags):
        return read_mask(path, scan)
    labels = read_labels(path, scan)
    if not (labels == 1).any():
        raise MeritError("mask_empty", f"The mask marks no {structures[0]}.", "Draw it.")
    return Segmentation(np.where(labels <= len(structures), labels, 0).astype(np.uint8), tuple(structures))


def read_labels(source: PathLike | sitk.Image, scan: Scan) -> np.ndarray:
    """Any label image on the scan's grid with its values kept; it may be empty. Later layers lie on top."""
    volumes = _read_label_volumes(source if isinstance(source, sitk.Image) else existing(source, "mask"), scan)
    labels = np.array(volumes.canonical(), order="C")
    for layer in map(volumes.canonical, range(1, len(volumes.values))):
        np.copyto(labels, layer, where=layer != 0)
    if scan.grid.same_voxels(volumes.grid):
        return labels
    _check_overlap(labels, volumes.grid, scan)
    return _resample(labels, volumes.grid, scan.grid)


def _read_folder(folder: Path, scan: Scan, segment: str | None) -> Segmentation:
    """One file for each organ, as TotalSegmentator writes them."""
    files = {image_stem(path).casefold(): path for path in image_files(folder)}
    liver, _, spleen = (name.strip() for name in (segment or "liver").casefold().partition(","))
    livers, spleens = ([text] if text in files else re.split(r"\s*\+\s*", text) for text in (liver, spleen or "spleen"))
    if missing := [name for name in (*livers, *(spleens if spleen else ())) if name not in files]:
        raise MeritError(
            "mask_missing",
            f"The mask folder has no image named {missing[0]}.",
            "Give a folder with liver.nii.gz, the mask file itself, or the file's name with --segment.",
        )
    segmentation = read_mask(files[livers[0]], scan)
    for name in (*livers[1:], *filter(files.__contains__, spleens)):
        volumes = _read_label_volumes(files[name], scan)
        inside = (volumes.canonical() != 0).view(np.uint8)
        if not scan.grid.same_voxels(volumes.grid):
            inside = _resample(inside, volumes.grid, scan.grid)
        segmentation.labels[(inside != 0) & (segmentation.labels != 1)] = 1 if name in livers else 2
    return segmentation


def _read_label_volumes(source: Path | sitk.Image, scan: Scan) -> Volumes:
    volumes = read_volumes(source, "mask")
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
        raise _of_another_scan("The mask is a 2D image, but the scan is a volume")
    if scan.is_slice and grid.size[2] == 1 and 0 in (grid.origin_mm[2], scan.grid.origin_mm[2]):  # 2D has no height
        grid = replace(grid, origin_mm=(*grid.origin_mm[:2], scan.grid.origin_mm[2]))
    return replace(volumes, values=values, grid=_in_scans_form(grid, scan.grid))


def _in_scans_form(mask: Grid, scan: Grid) -> Grid:
    """Where headers state two positions, a mask that matches the scan by any pair of them was drawn on its voxels."""
    for own, scans in product(*(filter(None, (grid, grid.alternative)) for grid in (mask, scan))):
        if (own.axes, own.flipped) == (scans.axes, scans.flipped) and scans.same_voxels(own):
            return scan
    return mask


def _organs(volumes: Volumes, wanted: str | None) -> np.ndarray:
    first = volumes.canonical()
    segments = named_segments(volumes.tags)
    if len(volumes.values) <= max((segment.layer for segment in segments), default=0):
        raise MeritError("mask_damaged", "The mask lacks a layer that its header lists.", "Save it again.")
    if not segments and len(volumes.values) > 1:
        raise MeritError(
            "mask_ambiguous", "The mask holds several volumes without names.", "Save the liver's as a 3D label image."
        )
    segments = segments or plain_segments(volumes.values)
    labels = np.zeros(first.shape, np.uint8)
    liver, spleen = choose_organs(segments, wanted, first) if segments else ([], [])
    for label, chosen in ((2, spleen), (1, liver)):
        for segment in chosen:
            for plane, values in zip(labels, volumes.canonical(segment.layer), strict=True):
                plane[values == segment.value] = label
    if not any((plane == 1).any() for plane in labels):
        raise MeritError("mask_empty", "The mask is empty: it marks no liver.", "Draw the liver, or give no mask.")
    return labels


def _resample(labels: np.ndarray, grid: Grid, to: Grid) -> np.ndarray:
    place = to.origin_mm, to.spacing_mm, to.direction
    image = sitk.Resample(grid.to_image(labels), to.size, sitk.Transform(), sitk.sitkNearestNeighbor, *place)
    return to.to_canonical(image)


def _check_overlap(marked: np.ndarray, grid: Grid, scan: Scan) -> None:
    if sorted(grid.size) == sorted(scan.grid.size) and grid.is_default:
        raise MeritError(
            "mask_mismatch",
            "The mask has the scan's size but has lost its position and voxel size, so it may be turned or mirrored.",
            "Save it with the scan's header.",
        )
    found = np.flatnonzero(marked)
    if not found.size:
        return
    indices = np.array(np.unravel_index(found[:: 1 + found.size // 50_000], marked.shape))
    points_mm = grid.affine[:, :3] @ indices + grid.affine[:, 3:] - scan.grid.affine[:, 3:]
    voxels = np.rint(np.linalg.solve(scan.grid.affine[:, :3], points_mm)).T
    inside = (voxels >= 0) & (voxels < scan.voxels.shape)
    # A volume's mask serves for any one slice of it.
    share = inside[:, 1:].all(axis=1).mean() if scan.is_slice else inside.all(axis=1).mean()
    if share < MIN_SHARE_INSIDE:
        raise _of_another_scan(f"Only {share:.0%} of the mask lies inside the scan")


def _of_another_scan(cause: str) -> MeritError:
    return MeritError("mask_mismatch", f"{cause}: it seems to belong to another scan.", "Give this scan's own mask.")
