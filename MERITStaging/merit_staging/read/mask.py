"""A user's mask on its scan's grid."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.records import Flag
from merit_staging.core.threads import in_threads
from merit_staging.data.scan import Grid, Scan
from merit_staging.data.segmentation import ORGANS, Region, Segmentation
from merit_staging.read.formats import existing, files_below, image_files, image_stem, is_dicom
from merit_staging.read.labels import of_another_scan, read_label_volumes, read_segments
from merit_staging.read.segments import Segment, choose_organs, liver_parts, with_couinaud_names
from merit_staging.read.volumes import Volumes

_MOST_STRUCTURES = 255
MIN_SHARE_INSIDE = 0.9


def read_mask(
    source: PathLike | sitk.Image | Segmentation, scan: Scan, segment: str | None = None, further: bool = False
) -> Segmentation:
    """Read a mask, in which 1 becomes the liver and 2 the spleen.

    Args:
        segment: Names them, by name, code or value, where the mask leaves doubt.
        further: Keeps its other structures too.
    """
    if isinstance(source, Segmentation):
        if source.labels.shape != scan.voxels.shape:
            raise of_another_scan("The segmentation is not on the scan's grid")
        return source
    segment = None if segment is None else str(segment).strip() or None
    if not isinstance(source, sitk.Image):
        source = existing(source, "mask")
        if source.is_dir():
            return _read_folder(source, scan, segment, further)
    return _segmentation(*read_segments(source, scan), scan, segment, further)


def read_saved_mask(path: Path, scan: Scan, structures: Sequence[str]) -> Segmentation:
    """Read a case's own mask, which the user may have edited in any program. `structures` name its plain labels."""
    if "liver" in structures:
        volumes, segments = read_segments(path, scan)
        if not any(segment.name for segment in segments):
            names = dict(enumerate(structures, 1))
            segments = [replace(segment, name=names.get(segment.value, "")) for segment in segments]
        return _segmentation(volumes, segments, scan, None, further=True)
    labels = read_labels(path, scan)
    if not labels.any():
        raise MeritError("mask_empty", "The mask is empty.", "Draw it.")
    base = np.where(labels <= len(structures), labels, 0).astype(np.uint8)
    return Segmentation(base, tuple(structures), further=_regions(labels - base, lambda value: f"label_{value}", ()))


def read_labels(source: PathLike | sitk.Image, scan: Scan) -> np.ndarray:
    """Any label image on the scan's grid with its values kept; it may be empty. Later layers lie on top."""
    volumes = read_label_volumes(source if isinstance(source, sitk.Image) else existing(source, "mask"), scan)
    labels = np.array(volumes.canonical(), order="C")
    for layer in map(volumes.canonical, range(1, len(volumes.values))):
        np.copyto(labels, layer, where=layer != 0)
    if scan.grid.same_voxels(volumes.grid):
        return labels
    _check_overlap(labels, volumes.grid, scan)
    return _resample(labels, volumes.grid, scan.grid)


def _read_folder(folder: Path, scan: Scan, segment: str | None, further: bool) -> Segmentation:
    """Read one file for each structure, as TotalSegmentator writes them, or else the folder's one DICOM SEG."""
    files = {image_stem(path).casefold(): path for path in image_files(folder)}
    if not files and len(inside := files_below(folder)) == 1 and is_dicom(inside[0]):
        return read_mask(inside[0], scan, segment, further)
    liver, _, spleen = (name.strip() for name in (segment or "liver").casefold().partition(","))
    livers, spleens = ([text] if text in files else re.split(r"\s*\+\s*", text) for text in (liver, spleen or "spleen"))
    livers = [part.name for part in liver_parts([Segment(1, name=name) for name in files], liver)] or livers
    if missing := [name for name in (*livers, *(spleens if spleen else ())) if name not in files]:
        raise MeritError(
            "mask_missing",
            f"The mask folder has no image named {missing[0]}.",
            "Give a folder with liver.nii.gz, the mask file itself, or the file's name with --segment.",
        )
    spleens = list(filter(files.__contains__, spleens))
    whole = (
        read_mask(files[livers[0]], scan) if len(livers) == 1 else Segmentation(np.zeros(scan.voxels.shape, np.uint8))
    )
    parts = [name for name in livers if len(livers) > 1]
    others = [name for name in files if further and name not in (*livers, *spleens)]

    def read(name: str) -> Region | None:
        try:
            return _read_region(files[name], scan, is_organ=name not in others)
        except MeritError:
            if name not in others:  # any other image may be a scan, or of another scan
                raise
            return None

    names, kept = [*spleens, *parts, *others], dict[str, Region]()
    for name, region in zip(names, in_threads(read, names), strict=True):
        if region and name not in others:
            labels = whole.labels[region.box]
            labels[region.inside & (labels != 1)] = 1 if name in livers else 2
        if region and further and name not in (*spleens, *ORGANS):
            kept[_unique(Segment(1, name=name).structure, kept)] = region
    if not (whole.labels == 1).any():
        raise _no_liver()
    return replace(whole, drawn=whole.drawn | set(ORGANS[: 1 + bool(spleens)]), further=kept)


def _read_region(path: Path, scan: Scan, is_organ: bool) -> Region | None:
    """Read a file that marks one structure. None if it is empty or, but for an organ's, has several values."""
    volumes = read_label_volumes(path, scan)
    values = volumes.canonical()
    inside = values != 0
    if not inside.any() or not (is_organ or np.ptp(values[inside]) == 0):
        return None
    if not scan.grid.same_voxels(volumes.grid):
        _check_overlap(inside, volumes.grid, scan)
        inside = _resample(inside.view(np.uint8), volumes.grid, scan.grid) != 0
    return Region.of(inside) if inside.any() else None


def _segmentation(
    volumes: Volumes, segments: Sequence[Segment], scan: Scan, wanted: str | None, further: bool
) -> Segmentation:
    first = volumes.canonical()
    if not segments:
        raise _no_liver()
    segments = with_couinaud_names(segments, wanted, first)
    liver, spleen = choose_organs(segments, wanted, first)
    labels = np.zeros(first.shape, np.uint8)
    for label, chosen in ((2, spleen), (1, liver)):
        for segment in chosen:
            for plane, values in zip(labels, volumes.canonical(segment.layer), strict=True):
                plane[values == segment.value] = label
    if not any((plane == 1).any() for plane in labels):
        raise _no_liver()
    flags = list(volumes.flags)
    if not scan.grid.same_voxels(volumes.grid):
        _check_overlap(labels == 1, volumes.grid, scan)
        labels = _resample(labels, volumes.grid, scan.grid)
        flags.append(Flag(code="mask_resampled", message="The mask was resampled to the scan's grid."))
        if scan.grid.alternative or volumes.grid.alternative:
            message = "The sform and qform of the scan or its mask differ, so it is not clear where the mask belongs."
            flags.append(Flag(code="header_conflict", message=message, review=True))
    if not (labels == 1).any():
        raise of_another_scan("No voxel of the scan lies in the mask's liver")
    # Where several segments make up the liver, such as its tumours, each is also a structure of its own.
    organs = [*spleen, *(each for each in liver if len(liver) == 1 or each.structure == "liver")]
    regions = _further(volumes, [each for each in segments if further and each not in organs], scan)
    return Segmentation(labels, flags=tuple(flags), drawn=frozenset(ORGANS[: 1 + bool(spleen)]), further=regions)


def _further(volumes: Volumes, segments: Sequence[Segment], scan: Scan) -> dict[str, Region]:
    regions: dict[str, Region] = {}
    for layer in sorted({segment.layer for segment in segments}):
        labels = volumes.canonical(layer)
        if not scan.grid.same_voxels(volumes.grid):
            labels = _resample(labels, volumes.grid, scan.grid)
        names = {segment.value: segment.structure for segment in segments if segment.layer == layer}
        regions |= _regions(labels, names.get, regions)
    return regions


def _regions(labels: np.ndarray, name_of: Callable[[int], str | None], taken: Collection[str]) -> dict[str, Region]:
    regions: dict[str, Region] = {}
    for value, box in enumerate(ndimage.find_objects(labels), 1):
        if box and (name := name_of(value)):
            regions[_unique(name, [*taken, *regions])] = Region(box, labels[box] == value)
    if len(regions) > _MOST_STRUCTURES:
        cause = f"The mask has over {_MOST_STRUCTURES} values, as a scan does."
        raise MeritError("mask_not_labels", cause, "Check that scan and mask are not swapped.")
    return regions


def _unique(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(each for each in numbered if each not in taken and each not in ORGANS)


def _no_liver() -> MeritError:
    return MeritError("mask_empty", "The mask is empty: it marks no liver.", "Draw the liver, or give no mask.")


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
        raise of_another_scan(f"Only {share:.0%} of the mask lies inside the scan")
