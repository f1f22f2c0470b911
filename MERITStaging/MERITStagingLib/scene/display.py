"""What the slice views show. It works on nodes alone, so also where there is no main window."""

import numpy as np
import slicer

from MERITStagingLib import settings
from MERITStagingLib.scene import boxes, images, tables
from MERITStagingLib.scene.case import ROLE, SEGMENTATION, SceneCase

_OVERLAY_OPACITY = 0.45


def showVolume(volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
    """Show a volume with its own results, and with no other volume's."""
    with slicer.util.RenderBlocker():
        if volume and any(view.GetBackgroundVolumeID() != volume.GetID() for view in composites()):
            slicer.util.setSliceViewerLayers(background=volume)
            slicer.app.applicationLogic().FitSliceToAll()
        showResults(volume)


def showResults(volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
    """Hide all results but this volume's, and leave the views' backgrounds as they are."""
    for case in SceneCase.all():
        if not volume or case.volume is not volume:
            setVisible(case, False)
    if own := SceneCase.of(volume):
        setVisible(own, True)


def setVisible(case: SceneCase, visible: bool) -> None:
    """Show or hide a case. Of an outdated result only the segmentation shows, so that it can be corrected."""
    current = visible and not case.flag("outdated")
    mask = case.request.segmentation
    if mask and (case.flag("maskHidden") if visible else mask.GetDisplayVisibility()):
        mask.SetDisplayVisibility(visible)  # the user's own mask comes back only if it was hidden here
        case.setFlag("maskHidden", not visible)
    if segmentation := case.node(SEGMENTATION):
        segmentation.SetDisplayVisibility(visible)
    for box in boxes.of(case):
        box.SetDisplayVisibility(current)
    overlay = case.node(shownOverlay(case)) if current else None
    own = {node.GetID() for node in case.nodes()}
    for view in composites():
        if overlay and view.GetBackgroundVolumeID() == case.volume.GetID():
            view.SetForegroundVolumeID(overlay.GetID())
            view.SetForegroundOpacity(overlayOpacity())
        elif view.GetForegroundVolumeID() in own:
            view.SetForegroundVolumeID(None)
    chart = case.node(tables.CHART) if current else None
    for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
        if view.GetPlotChartNodeID() in own or (chart and not view.GetPlotChartNode()):
            view.SetPlotChartNodeID(chart and chart.GetID())
    # By itself a legend follows only the layers that are changed by hand.
    for legend in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):
        legend.Modified()


def overlayOpacity() -> float:
    return float(settings.read(settings.OVERLAY_OPACITY) or _OVERLAY_OPACITY)


def overlayIds() -> list[str]:
    """List all cases' overlays, which a menu of scans must not."""
    return [node.GetID() for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode") if node.GetAttribute(ROLE)]


def overlays(case: SceneCase) -> list[str]:
    roles = {node.GetAttribute(ROLE) for node in case.nodes()}
    return [role for role in images.overlayTitles() if role in roles]


def shownOverlay(case: SceneCase) -> str:
    """The user's choice, or the first there is."""
    chosen, there = case.record.GetParameter("overlay"), overlays(case)
    return chosen if chosen in (*there, "none") else next(iter(there), "none")


def goTo(case: SceneCase, worldPoint: np.ndarray) -> None:
    """Turn the slice views to the scan's own planes, in which the views were cut, and move them to a point."""
    with slicer.util.RenderBlocker():
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.RotateToVolumePlane(case.volume)
            view.JumpSliceByOffsetting(*worldPoint.tolist())


def shownScan() -> slicer.vtkMRMLScalarVolumeNode | None:
    """The Red view's background, if it can be staged."""
    view = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    volume = slicer.mrmlScene.GetNodeByID(view.GetBackgroundVolumeID() or "") if view else None
    return volume if isScan(volume) else None


def isScan(node: slicer.vtkMRMLNode | None) -> bool:
    """Not a label map, an overlay, a module's hidden scratch volume, or one that has no voxels yet."""
    if not node or node.GetClassName() != "vtkMRMLScalarVolumeNode":
        return False
    return bool(node.GetImageData()) and not node.GetAttribute(ROLE) and not node.GetHideFromEditors()


def redViewCentre() -> np.ndarray:
    view = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceNode")
    return slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3]


def composites() -> list[slicer.vtkMRMLSliceCompositeNode]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
