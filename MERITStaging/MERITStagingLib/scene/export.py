"""A volume and its mask as a job's files: voxels and geometry alone, so that no name or tag leaves the scene."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import vtk_to_numpy

from merit_staging.errors import MeritError
from merit_staging.progress import Step
from MERITStagingLib.scene import geometry, origin

SIMULATED = "MERIT.Simulated"
_SNOMED = {"liver": "SCT^10200004^", "spleen": "SCT^78961009^"}
_NRRD_TYPES = {"float32": "float", "float64": "double"}
_CHUNK_BYTES = 2**25


def voxels(image: vtk.vtkImageData) -> np.ndarray:
    """[k, j, i], without a copy."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def organSegments(node: slicer.vtkMRMLSegmentationNode, organ: str) -> list[str]:
    """The segments named as the organ, or failing that coded as it."""
    segments = {id_: node.GetSegmentation().GetSegment(id_) for id_ in node.GetSegmentation().GetSegmentIDs()}
    named = [id_ for id_, segment in segments.items() if segment.GetName().strip().casefold() == organ]
    # An entry's third part is the segment's type; a later one may say that a lesion lies in the organ.
    types = {id_: "".join(segment.GetTerminology().split("~")[2:3]) for id_, segment in segments.items()}
    return named or [id_ for id_, code in types.items() if code.startswith(_SNOMED[organ])]


def findLiver(node: slicer.vtkMRMLSegmentationNode, wanted: str | None) -> str | None:
    """The segment with the ID or name `wanted`; without that, the one that leaves no doubt."""
    segmentation = node.GetSegmentation()
    if wanted:
        return wanted if segmentation.GetSegment(wanted) else segmentation.GetSegmentIdBySegmentName(wanted) or None
    candidates = organSegments(node, "liver") or ([] if organSegments(node, "spleen") else segmentation.GetSegmentIDs())
    return candidates[0] if len(candidates) == 1 else None


def liverSegment(node: slicer.vtkMRMLSegmentationNode, wanted: str | None) -> str:
    found = findLiver(node, wanted)
    if not found:
        raise MeritError(
            "segment_unclear",
            _("It is not clear which segment is the liver."),
            _("Choose the liver's segment, or choose no segmentation to have the liver found."),
        )
    return found


def organsUsed(node: slicer.vtkMRMLSegmentationNode, liver: str) -> dict[str, int]:
    """Segment IDs and their labels. The liver comes last, so it wins where they overlap."""
    spleens = [id_ for id_ in organSegments(node, "spleen") if id_ != liver]
    return dict.fromkeys(spleens, 2) | {liver: 1}


def writeScan(volume: slicer.vtkMRMLScalarVolumeNode, path: Path) -> Iterator[Step]:
    if origin.saysSimulated(volume):  # the attribute outlasts the file
        volume.SetAttribute(SIMULATED, "1")
    tags = ["descrip:=simulated"] if volume.GetAttribute(SIMULATED) else []
    return _writeNrrd(voxels(volume.GetImageData()), geometry.scanIjkToRas(volume), path, tags)


def maskOnGrid(node: slicer.vtkMRMLSegmentationNode, liver: str, volume: slicer.vtkMRMLScalarVolumeNode) -> np.ndarray:
    """1 liver and 2 spleen on the volume's voxels, through both nodes' transforms."""
    ids, labels = vtk.vtkStringArray(), vtk.vtkIntArray()
    for id_, label in organsUsed(node, liver).items():
        ids.InsertNextValue(id_)
        labels.InsertNextValue(label)
    node.CreateBinaryLabelmapRepresentation()
    merged = slicer.vtkOrientedImageData()
    slicer.vtkSlicerSegmentationsModuleLogic.GenerateMergedLabelmapInReferenceGeometry(
        node, volume, ids, slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY, merged, labels
    )
    mask = None if merged.IsEmpty() else voxels(merged).astype(np.uint8)
    if mask is None or not (mask == 1).any():
        raise MeritError(
            "mask_empty",
            _("The liver's segment is empty, or lies outside the volume."),
            _("Choose this volume's own segmentation, and check the transforms of both."),
        )
    return mask


def writeMask(mask: np.ndarray, volume: slicer.vtkMRMLScalarVolumeNode, path: Path) -> Iterator[Step]:
    return _writeNrrd(mask, geometry.scanIjkToRas(volume), path, [])


def _writeNrrd(array: np.ndarray, ijkToRas: np.ndarray, path: Path, tags: list[str]) -> Iterator[Step]:
    """In pieces, which Slicer's own writer cannot do, so that a large scan does not stall the window."""
    *axes, corner = ("({!r},{!r},{!r})".format(*column) for column in (geometry.LPS @ ijkToRas)[:3].T.tolist())
    header = [
        "NRRD0004",
        f"type: {_NRRD_TYPES.get(array.dtype.name, array.dtype.name)}",
        "dimension: 3",
        "space: left-posterior-superior",
        "sizes: {} {} {}".format(*array.shape[::-1]),
        f"space directions: {' '.join(axes)}",
        "kinds: domain domain domain",
        "endian: little",
        "encoding: raw",
        f"space origin: {corner}",
        *tags,
    ]
    content = array.data.cast("B")
    with path.open("wb") as file:
        file.write("\n".join([*header, "", ""]).encode())
        for start in range(0, len(content), _CHUNK_BYTES):
            file.write(content[start : start + _CHUNK_BYTES])
            yield Step(_("Preparing the scan"), 0)
