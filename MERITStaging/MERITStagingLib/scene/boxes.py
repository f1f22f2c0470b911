"""The views as boxes, as deep as the slices that were read."""

from __future__ import annotations  # Slicer may load this module before Markups

from typing import TYPE_CHECKING

import numpy as np
import slicer
from slicer.i18n import tr as _

from MERITStagingLib.scene import geometry
from MERITStagingLib.scene.case import ROLE, SceneCase

if TYPE_CHECKING:
    from merit_staging.result import Result

_HIGHLIGHT, _PLAIN = (1.0, 0.62, 0.0), (1.0, 1.0, 1.0)


def role(view: int) -> str:
    return f"box{view}"


def of(case: SceneCase) -> list[slicer.vtkMRMLMarkupsROINode]:
    return [node for node in case.nodes() if node.GetAttribute(ROLE).startswith("box")]


def place(case: SceneCase, result: Result, view: int, toVolume: np.ndarray) -> None:
    def inVolume(cornersLps: object) -> np.ndarray:
        return geometry.mapped(toVolume @ geometry.LPS, np.array(cornersLps))

    corners = inVolume(result.views[view].corners_lps_mm)
    sides = corners[[1, 3]] - corners[0]
    axes = sides / np.linalg.norm(sides, axis=1, keepdims=True)
    normal = np.cross(*axes)
    centre = corners.mean(axis=0)
    reach = max(abs((inVolume(read.views[view].corners_lps_mm)[0] - centre) @ normal) for read in result.slices)
    frame = np.eye(4)
    frame[:3] = np.column_stack([*axes, normal, centre])

    name, isGlobal = result.views[view].name, result.views[view].scope == "global"
    label = _("MERIT ROI (global view)") if isGlobal else _("MERIT view {name}").format(name=name)
    box = case.ensure(role(view), "vtkMRMLMarkupsROINode", label)
    box.SetAndObserveObjectToNodeMatrix(slicer.util.vtkMatrixFromArray(frame))
    box.SetSize(*np.linalg.norm(sides, axis=1).tolist(), 2 * reach + case.volume.GetSpacing()[result.slice_axis])
    box.SetLocked(True)
    box.CreateDefaultDisplayNodes()
    display = box.GetDisplayNode()
    display.SetHandlesInteractive(False)
    display.SetPropertiesLabelVisibility(False)
    display.SetGlyphScale(0)
    display.SetVisibility3D(False)
    _style(box, False, 1.0 if isGlobal else 0.15)


def highlight(case: SceneCase, view: int) -> np.ndarray | None:
    """Returns the box's centre in the world. The others fade, since they share its edges."""
    chosen = case.node(role(view))
    for box in of(case):
        _style(box, box is chosen, 1.0 if box is chosen else 0.08)
    return centre(chosen) if chosen else None


def centre(box: slicer.vtkMRMLMarkupsROINode) -> np.ndarray:
    return geometry.carried(slicer.util.arrayFromVTKMatrix(box.GetObjectToNodeMatrix())[None, :3, 3], box, None)[0]


def middle(case: SceneCase) -> np.ndarray | None:
    """Return the point in the world around which the views lie."""
    return np.mean([centre(box) for box in of(case)], axis=0) if of(case) else None


def _style(box: slicer.vtkMRMLMarkupsROINode, highlighted: bool, opacity: float) -> None:
    display = box.GetDisplayNode()
    for setColour in (display.SetColor, display.SetSelectedColor):
        setColour(*(_HIGHLIGHT if highlighted else _PLAIN))
    display.SetOutlineOpacity(opacity)
    display.SetFillVisibility(highlighted)
    display.SetFillOpacity(0.06)
