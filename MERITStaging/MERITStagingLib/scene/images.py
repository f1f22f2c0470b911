"""A case folder's images as nodes: the scan, the segmentation and the overlays."""

import textwrap
from pathlib import Path

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.report.colours import COOL, WARM
from MERITStagingLib.scene.case import SEGMENTATION, SceneCase
from MERITStagingLib.scene.export import voxels
from MERITStagingLib.scene.signature import drawing

_SURFACE, _SURFACE_VOXELS = "Closed surface", 4e6


def overlayTitles() -> dict[str, str]:
    """By role, which is also the file's stem."""
    return {
        "evidence": _("Evidence for fibrosis"),
        "view_uncertainty": _("View uncertainty"),
        "segmentation_uncertainty": _("Segmentation uncertainty"),
    }


def addScan(source: slicer.vtkMRMLScalarVolumeNode, name: str) -> slicer.vtkMRMLScalarVolumeNode:
    # Slicer would also number a name that only was in use, and P1 opened again would pass for the case P1_1.
    if slicer.mrmlScene.GetFirstNodeByName(name):
        name = slicer.mrmlScene.GenerateUniqueName(name)
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    # The percentiles of Slicer's automatic window, from a sample.
    _fill(volume, source, *np.percentile(voxels(source.GetImageData())[::2, ::8, ::8], [0.1, 99.9]))
    return volume


def placeOverlay(case: SceneCase, role: str, source: slicer.vtkMRMLScalarVolumeNode, toVolume: np.ndarray) -> None:
    source.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(toVolume))
    title = overlayTitles()[role]
    node = case.ensure(role, "vtkMRMLScalarVolumeNode", f"MERIT {title.lower()}")
    _fill(node, source, 0, 100)
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(_colours(case, warm=role == "evidence").GetID())
    # Zero is "nothing here". A trace of uncertainty about the mask lies nearly everywhere, and would veil the scan.
    display.SetThreshold(10 if role == "segmentation_uncertainty" else 1, 255)
    display.SetApplyThreshold(True)
    display.SetInterpolate(False)  # or the edge would fade through low values that were never measured
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
    legend.SetTitleText("\n".join([*textwrap.wrap(f"{title} (%)", 16), *[_("simulated")] * case.flag("simulated")]))
    legend.SetUseColorNamesForLabels(False)
    legend.SetLabelFormat("%.0f")
    legend.SetSize(0.06, 0.45)  # its letters grow with its width


def placeSegmentation(case: SceneCase, source: slicer.vtkSegmentation, toVolume: np.ndarray) -> None:
    for layer in range(source.GetNumberOfLayers()):
        labelmap, toScan = source.GetLayerDataObject(layer), vtk.vtkMatrix4x4()
        labelmap.GetImageToWorldMatrix(toScan)
        labelmap.SetImageToWorldMatrix(
            slicer.util.vtkMatrixFromArray(toVolume @ slicer.util.arrayFromVTKMatrix(toScan))
        )
    isNew = not case.node(SEGMENTATION)
    node = case.ensure(SEGMENTATION, "vtkMRMLSegmentationNode", _("MERIT segmentation"))
    segmentation = node.GetSegmentation()
    segmentation.RemoveAllSegments()
    for id_ in source.GetSegmentIDs():
        segmentation.AddSegment(source.GetSegment(id_), id_)
    node.SetReferenceImageGeometryParameterFromVolumeNode(case.volume)
    case.record.SetParameter("drawing", drawing(node))
    case.setFlag("editOffered", False)
    case.markSegments()
    if isNew:
        # Surface nets with their own smoothing: several times faster than the default, so the window does not stall.
        segmentation.SetConversionParameter("Conversion method", "1")
        segmentation.SetConversionParameter("SurfaceNets smoothing", "1")
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetOpacity2DFill(0.1)
        node.GetDisplayNode().SetSliceIntersectionThickness(2)


def addSurfaces(node: slicer.vtkMRMLSegmentationNode) -> None:
    """From a coarser copy, where the label map is so large that they would stall the window."""
    segmentation, coarse = node.GetSegmentation(), slicer.vtkSegmentation()
    if segmentation.ContainsRepresentation(_SURFACE):
        return
    coarse.DeepCopy(segmentation)
    for layer in map(coarse.GetLayerDataObject, range(coarse.GetNumberOfLayers())):
        spacing, shrink = np.array(layer.GetSpacing()), vtk.vtkImageShrink3D()
        wanted = np.cbrt(spacing.prod() * layer.GetNumberOfPoints() / _SURFACE_VOXELS)
        shrink.SetShrinkFactors(np.maximum(np.round(wanted / spacing), 1).astype(int).tolist())
        shrink.AveragingOff()
        shrink.SetInputData(layer)
        shrink.Update()
        layer.ShallowCopy(shrink.GetOutput())
    coarse.CreateRepresentation(_SURFACE)
    for id_ in segmentation.GetSegmentIDs():
        segmentation.GetSegment(id_).AddRepresentation(_SURFACE, coarse.GetSegment(id_).GetRepresentation(_SURFACE))
    segmentation.InvokeEvent(segmentation.ContainedRepresentationNamesModified)


def _fill(
    node: slicer.vtkMRMLScalarVolumeNode, source: slicer.vtkMRMLScalarVolumeNode, low: float, high: float
) -> None:
    """The window comes first, or Slicer would take a histogram of the voxels."""
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(low, high)
    node.CopyOrientation(source)
    node.SetAndObserveImageData(source.GetImageData())


def _colours(case: SceneCase, warm: bool) -> slicer.vtkMRMLColorTableNode:
    """The report's own maps, which read alike to the colour-blind."""
    label = _("MERIT evidence colours") if warm else _("MERIT uncertainty colours")
    node = case.ensure("warm" if warm else "cool", "vtkMRMLColorTableNode", label)
    if node.GetNumberOfColors() != 256:
        modifying = node.StartModify()
        node.SetTypeToUser()
        node.SetNumberOfColors(256)
        node.GetLookupTable().SetRange(0, 255)
        stops = np.array([list(bytes.fromhex(stop[1:])) for stop in (WARM if warm else COOL)]) / 255
        ramp = np.transpose(
            [np.interp(np.linspace(0, len(stops) - 1, 256), range(len(stops)), part) for part in stops.T]
        )
        for index, colour in enumerate(ramp.tolist()):
            node.SetColor(index, str(index), *colour, 1.0)
        node.EndModify(modifying)
    return node


def read(path: Path, className: str) -> slicer.vtkMRMLStorableNode:
    """Read in a scene apart, so that no node of the user's refers to a job's folder, which is soon deleted."""
    scene = slicer.vtkMRMLScene()
    node = scene.AddNewNodeByClass(className)
    node.AddDefaultStorageNode(str(path))
    node.GetStorageNode().SetFileName(str(path))
    if node.IsA("vtkMRMLVolumeNode"):  # or single slices in numbered files are stacked into one volume
        node.GetStorageNode().SetSingleFile(True)
    if not node.GetStorageNode().ReadData(node):
        cause = _("Slicer cannot read {name}.").format(name=path.name)
        raise MeritError("image_unreadable", cause, _("Run the case again."))
    return node
