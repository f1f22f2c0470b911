"""A volume and its mask as a job's files: voxels and geometry alone, so that no name or tag leaves the scene."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import vtk_to_numpy

from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Step
from merit_staging.read import segments as rules
from MERITStagingLib.job import Steps
from MERITStagingLib.scene import geometry, origin

SIMULATED = "MERIT.Simulated"
COUINAUD = "couinaud"  # in place of a segment's ID, as with `merit --segment`
_NRRD_TYPES = {"float32": "float", "float64": "double"}
_CHUNK_BYTES = 2**24


def voxels(image: vtk.vtkImageData) -> np.ndarray:
    """[k, j, i], without a copy."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def _segments(node: slicer.vtkMRMLSegmentationNode) -> dict[rules.Segment, str]:
    """The library's record of each segment, with its ID."""
    segments = {id_: node.GetSegmentation().GetSegment(id_) for id_ in node.GetSegmentation().GetSegmentIDs()}
    return {
        rules.Segment(number, name=segment.GetName().strip(), code=rules.type_code(segment.GetTerminology())): id_
        for number, (id_, segment) in enumerate(segments.items(), 1)
    }


def asSegmentation(mask: slicer.vtkMRMLNode | None) -> slicer.vtkMRMLSegmentationNode | None:
    """Copy a label map into a new segmentation, which can be corrected. Any other mask is returned as it is."""
    if not isinstance(mask, slicer.vtkMRMLLabelMapVolumeNode):
        return mask
    if not mask.GetImageData():
        raise MeritError("mask_empty", _("The label map is empty."), _("Choose one that holds the liver."))
    name = slicer.mrmlScene.GenerateUniqueName(_("{name} (segments)").format(name=mask.GetName()))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(mask.GetTransformNodeID())
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(mask, node)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if view.GetLabelVolumeID() == mask.GetID():  # it would cover the overlay, and then the next patient
            view.SetLabelVolumeID(None)
    colours = mask.GetDisplayNode() and mask.GetDisplayNode().GetColorNode()
    if not findLiver(node, None) and (not colours or colours.GetSingletonTag()):  # Slicer's own call 1 "tissue"
        _nameOrgans(node.GetSegmentation(), mask)
    return node


def _nameOrgans(segmentation: slicer.vtkSegmentation, labelmap: slicer.vtkMRMLLabelMapVolumeNode) -> None:
    """Name the liver and spleen where the library would know them in a file of plain labels."""
    from merit_staging.data.scan import Grid

    image = geometry.asImage(voxels(labelmap.GetImageData()), labelmap)
    labels = Grid.of(image).to_canonical(image)
    with suppress(MeritError):  # the user is then asked to choose
        liver, spleen = rules.choose_organs(
            rules.with_couinaud_names(rules.plain_segments(labels), None, labels), None, labels
        )
        names = {each.value: each.name or "liver" for each in liver} | {each.value: "spleen" for each in spleen}
        for segment in map(segmentation.GetSegment, segmentation.GetSegmentIDs()):
            segment.SetName(names[segment.GetLabelValue()])


def findLiver(node: slicer.vtkMRMLSegmentationNode, wanted: str | None) -> str | None:
    """Find the segment with the ID or name `wanted`, or else the only one that can be the liver.

    Where the liver has no segment but its eight parts do, that is `COUINAUD`.
    """
    segmentation, ids = node.GetSegmentation(), _segments(node)
    if wanted and wanted != COUINAUD:
        return wanted if segmentation.GetSegment(wanted) else segmentation.GetSegmentIdBySegmentName(wanted) or None
    if rules.liver_parts(list(ids), wanted):
        return COUINAUD
    found = None if wanted else rules.liver_segment(list(ids))
    return ids[found] if found else None


def couinaudSegments(node: slicer.vtkMRMLSegmentationNode) -> dict[str, str]:
    """Map the IDs of the segments that are Couinaud's to their names in results."""
    return {id_: segment.structure for segment, id_ in _segments(node).items() if segment.couinaud}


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
    ids = _segments(node)
    spleens = [ids[segment] for segment in rules.organ_segments(list(ids), "spleen") if ids[segment] != liver]
    return dict.fromkeys(spleens, 2) | dict.fromkeys(couinaudSegments(node) if liver == COUINAUD else [liver], 1)


def writeScan(volume: slicer.vtkMRMLScalarVolumeNode, path: Path) -> Iterator[Step]:
    if origin.saysSimulated(volume):  # the attribute outlasts the file
        volume.SetAttribute(SIMULATED, "1")
    tags = ["descrip:=simulated"] if volume.GetAttribute(SIMULATED) else []
    return _writeNrrd(voxels(volume.GetImageData()), geometry.scanIjkToRas(volume), path, tags)


def maskOnGrid(
    node: slicer.vtkMRMLSegmentationNode, liver: str, volume: slicer.vtkMRMLScalarVolumeNode
) -> Steps[np.ndarray]:
    """Make a mask of 1 liver and 2 spleen on the volume's voxels."""
    mask = yield from labelsOnGrid(node, organsUsed(node, liver), volume)
    if not any(1 in plane for plane in mask):
        raise MeritError(
            "mask_empty",
            _("The liver's segment is empty, or lies outside the volume."),
            _("Choose this volume's own segmentation, and check the transforms of both."),
        )
    return mask


def labelsOnGrid(
    node: slicer.vtkMRMLSegmentationNode, labels: dict[str, int], volume: slicer.vtkMRMLScalarVolumeNode
) -> Steps[np.ndarray]:
    """Paint segments with their labels on the volume's voxels, through both nodes' transforms, a slab at a time."""
    node.CreateBinaryLabelmapRepresentation()
    organs = [
        (label, node.GetSegmentation().GetSegment(id_).GetLabelValue(), _resampler(labelmap, node, volume))
        for id_, label in labels.items()
        if (labelmap := node.GetBinaryLabelmapInternalRepresentation(id_)) and not labelmap.IsEmpty()
    ]
    mask = np.zeros(voxels(volume.GetImageData()).shape, np.uint8)
    slices = max(_CHUNK_BYTES // 4 // mask[0].size, 1)
    for first in range(0, len(mask), slices):
        yield Step(_("Preparing the scan"), 0)
        slab = mask[first : first + slices]
        for label, value, resampler in organs:
            resampler.SetOutputExtent(0, slab.shape[2] - 1, 0, slab.shape[1] - 1, first, first + len(slab) - 1)
            resampler.UpdateWholeExtent()
            slab[voxels(resampler.GetOutput()) == value] = label
    return mask


def _resampler(
    labelmap: slicer.vtkOrientedImageData, node: slicer.vtkMRMLSegmentationNode, volume: slicer.vtkMRMLScalarVolumeNode
) -> vtk.vtkImageReslice:
    """From voxel indices to voxel indices, by the nearest neighbour."""
    bare, toLabelmap = vtk.vtkImageData(), vtk.vtkMatrix4x4()
    bare.SetExtent(labelmap.GetExtent())
    bare.GetPointData().SetScalars(labelmap.GetPointData().GetScalars())
    labelmap.GetWorldToImageMatrix(toLabelmap)
    general, linear = geometry.between(volume, node), vtk.vtkTransform()
    general.PreMultiply()
    general.Concatenate(geometry.ijkToRas(volume).ravel())
    general.PostMultiply()
    general.Concatenate(toLabelmap)
    resampler = vtk.vtkImageReslice()
    resampler.SetInputData(bare)
    resampler.SetOutputOrigin(0, 0, 0)
    resampler.SetOutputSpacing(1, 1, 1)
    isLinear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(general, linear)
    resampler.SetResliceTransform(linear if isLinear else general)  # which is ten times slower
    return resampler


def writeSegmentation(node: slicer.vtkMRMLSegmentationNode, path: Path) -> Path:
    """Write all of a segmentation as Slicer saves it, in its own frame."""
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(path))
    if not storage.WriteData(node):
        raise MeritError("file_error", _("The mask could not be written."), _("Check the free disk space."))
    return path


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
            yield Step(_("Preparing the scan"), 0)
            file.write(content[start : start + _CHUNK_BYTES])
