"""A user's mask on its scan's grid."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.records import Flag
from merit_staging.data.scan import Grid, Scan
from merit_staging.data.segmentation import ORGANS, Segmentation
from merit_staging.read.fit import fits
from merit_staging.read.formats import existing, image_files, image_stem
from merit_staging.read.segments import choose_organs, named_segments, plain_segments
from merit_staging.read.volumes import Volumes, read_volumes

MIN_SHARE_INSIDE = 0.9
_SAME_PLACE_VOXELS = 0.05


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
    flags = []
    if not _same_voxels(volumes.grid, scan.grid):
        _check_overlap(labels == 1, volumes.grid, scan)
        labels = _resample(labels, volumes.grid, scan.grid)
        flags.append(Flag(code="mask_resampled", message="The mask was resampled to the scan's grid."))
    liver = labels == 1
    if not liver.any():
        raise _of_another_scan("No voxel of the scan lies in the mask's liver")
    if not fits(scan, liver):
        # Not refused: a badly corrupted scan does the same to its own mask.
        message = (
            "The mask's liver takes in other tissue, and its outline follows no edge in the scan. "
            "Check that it is this scan's own mask."
        )
        flags.append(Flag(code="mask_mismatch", message=message, review=True))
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
    if _same_voxels(volumes.grid, scan.grid):
        return labels
    _check_overlap(labels, volumes.grid, scan)
    return _resample(labels, volumes.grid, scan.grid)


def _read_folder(folder: Path, scan: Scan, segment: str | None) -> Segmentation:
    """One file for each organ, as TotalSegmentator writes them."""
    files = {image_stem(path).casefold(): path for path in image_files(folder)}
    liver, _, spleen = (name.strip() for name in (segment or "liver").casefold().partition(","))
    if liver not in files or (spleen and spleen not in files):
        raise MeritError(
            "mask_missing",
            f"The mask folder has no image named {spleen if liver in files else liver}.",
            "Give a folder with liver.nii.gz, the mask file itself, or the file's name with --segment.",
        )
    segmentation = read_mask(files[liver], scan)
    if path := files.get(spleen or "spleen"):
        volumes = _read_label_volumes(path, scan)
        inside = (volumes.canonical() != 0).view(np.uint8)
        if not _same_voxels(volumes.grid, scan.grid):
            inside = _resample(inside, volumes.grid, scan.grid)
        segmentation.labels[(inside != 0) & (segmentation.labels == 0)] = 2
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
    return replace(volumes, values=values, grid=grid)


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


def _shape(grid: Grid) -> tuple[int, ...]:
    return tuple(grid.size[axis] for axis in grid.axes)


def _same_voxels(mask: Grid, scan: Grid) -> bool:
    """Whether the two are one grid in canonical orientation, but for rounding."""
    if _shape(mask) != _shape(scan):
        return False
    corners = np.vstack([np.indices((2, 2, 2)).reshape(3, -1) * (np.array(_shape(scan))[:, None] - 1), np.ones(8)])
    apart_voxels = np.linalg.solve(scan.affine[:, :3], (mask.affine - scan.affine) @ corners)
    return bool(np.abs(apart_voxels).max() < _SAME_PLACE_VOXELS)


def _resample(labels: np.ndarray, grid: Grid, to: Grid) -> np.ndarray:
    place = to.origin_mm, to.spacing_mm, to.direction
    image = sitk.Resample(grid.to_image(labels), to.size, sitk.Transform(), sitk.sitkNearestNeighbor, *place)
    return to.to_canonical(image)


def _check_overlap(marked: np.ndarray, grid: Grid, scan: Scan) -> None:
    if sorted(grid.size) == sorted(scan.grid.size) and grid.spacing_mm == (1, 1, 1) and not any(grid.origin_mm):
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
