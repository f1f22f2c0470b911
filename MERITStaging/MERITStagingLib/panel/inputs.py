"""The panel's inputs, to and from the module's `Request`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import slicer
import vtk
from slicer.i18n import tr as _

from MERITStagingLib import models
from MERITStagingLib.logic import MERITStagingLogic
from MERITStagingLib.panel import controls
from MERITStagingLib.panel.base import Panel
from MERITStagingLib.panel.jobbar import JobBar
from MERITStagingLib.panel.prevalence import PrevalenceBoxes
from MERITStagingLib.panel.sources import SourceForm
from MERITStagingLib.request import Request
from MERITStagingLib.scene import display, export, geometry

if TYPE_CHECKING:
    from merit_staging.result import Result


class InputForm:
    """`selectVolume` is called to go on to another scan."""

    def __init__(self, panel: Panel, jobBar: JobBar, selectVolume: Callable[[Any], None]) -> None:
        self._panel, self._ui, self._selectVolume = panel, panel.ui, selectVolume
        self._logic: MERITStagingLogic = panel.logic
        ui = panel.ui
        self._shown: slicer.vtkMRMLScalarVolumeNode | None = None
        self.sources = SourceForm(panel, jobBar)
        self._backgrounds: list[str] = []
        self._prevalence = PrevalenceBoxes(ui, panel.edited(jobBar.slot(self._takePrevalence)))
        for selector in (ui.volumeSelector, ui.maskSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        edits = [
            (ui.volumeSelector.currentNodeIDChanged, self._takeVolume),
            (ui.maskSelector.currentNodeIDChanged, self._takeMask),
            (ui.segmentSelector.currentIndexChanged, lambda: self._set(segmentId=controls.choice(ui.segmentSelector))),
            (ui.modelSelector.currentIndexChanged, lambda: self._logic.selectModel(controls.choice(ui.modelSelector))),
            (ui.segmenterSelector.currentIndexChanged, self._takeSegmenter),
            (ui.sliceSpinBox.valueChanged, self._takeSlice),
            (ui.redSliceButton.clicked, self._takeRedSlice),
        ]
        for signal, action in edits:
            signal.connect(panel.edited(jobBar.slot(action)))

    def followViews(self) -> None:
        """Keep to one patient: go on to the scan that the Red view has turned to, as it does when one is loaded."""
        volume, shown = self._logic.request.volume, display.shownScan()
        volumes = [] if volume else slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        for node in volumes:  # one may have been added empty
            self._panel.observe(node, node.ImageDataModifiedEvent)
        first = None if volume else shown or next(filter(display.isScan, volumes), None)
        turned = shown not in (None, volume, self._shown, *self._logic.request.scans.values())
        deleted = not volume and self._shown
        if first or turned or deleted:
            self._selectVolume(first or shown)
        backgrounds = [view.GetBackgroundVolumeID() for view in display.composites()]
        if backgrounds != self._backgrounds:  # an overlay lies on its own scan alone
            display.showResults(self._logic.request.volume)
        self._shown, self._backgrounds = display.shownScan(), backgrounds
        for view in display.composites():
            self._panel.observe(view, vtk.vtkCommand.ModifiedEvent)
        if self._logic.request.segmentId and not self._logic.request.segmentation:
            self._set(segmentId=None)

    def show(self, request: Request, result: "Result | None") -> None:
        ui = self._ui
        ui.volumeSelector.sortFilterProxyModel().setProperty("hiddenNodeIDs", display.overlayIds())
        ui.noModelLabel.setVisible(not request.model)
        ui.volumeSelector.setCurrentNodeID(request.volume.GetID() if request.volume else "")
        ui.maskSelector.setCurrentNodeID(request.segmentation.GetID() if request.segmentation else "")
        self._showSegments(request)
        self.sources.show(request)
        controls.setChoices(ui.modelSelector, models.choices(request.model), request.model)
        segmenters = {each.source: each.label for each in map(models.describe, models.added()) if each.isSegmenter}
        segmenters |= {request.segmenter: models.describe(request.segmenter).label} if request.segmenter else {}
        controls.setChoices(ui.segmenterSelector, {"": _("Bundled")} | segmenters, request.segmenter)
        ui.segmenterSelector.setEnabled(not request.segmentation)
        ui.sliceSpinBox.setValue(-1 if request.sliceIndex is None else request.sliceIndex)
        for widget in (ui.sliceSpinBox, ui.redSliceButton):
            widget.setEnabled(bool(request.model and request.volume))
        classes = models.describe(request.model).classes if request.model else ()
        assumed = result.prevalence.assumed if result and result.prevalence else None
        self._prevalence.show(classes, request.prevalence, assumed)

    def _showSegments(self, request: Request) -> None:
        self._ui.segmentSelector.setVisible(bool(request.segmentation))
        if node := request.segmentation:
            segmentation = node.GetSegmentation()
            names = {id_: segmentation.GetSegment(id_).GetName() for id_ in segmentation.GetSegmentIDs()}
            names |= {export.COUINAUD: _("All Couinaud segments")} if export.couinaudSegments(node) else {}
            chosen = export.findLiver(node, request.segmentId)
            prompt = {} if chosen else {"": _("Choose the liver")}
            controls.setChoices(self._ui.segmentSelector, prompt | names, chosen)

    def _set(self, **changes: Any) -> None:
        self._logic.request = replace(self._logic.request, **changes)

    def _takeVolume(self) -> None:
        """A selector also signals when its node is renamed, and by itself picks empty volumes and overlays."""
        volume = self._ui.volumeSelector.currentNode()
        if display.isScan(volume) and volume is not self._logic.request.volume:
            self._selectVolume(volume)

    def _takeMask(self) -> None:
        if (mask := self._ui.maskSelector.currentNode()) is not self._logic.request.segmentation:
            self._set(segmentation=export.asSegmentation(mask), segmentId=None)

    def _takeSegmenter(self) -> None:
        self._set(segmenter=controls.choice(self._ui.segmenterSelector))

    def _takeSlice(self) -> None:
        index = self._ui.sliceSpinBox.property("value")
        self._set(sliceIndex=None if index < 0 else index)

    def _takeRedSlice(self) -> None:
        self._set(sliceIndex=geometry.sliceIndexAt(self._logic.request.volume, display.redViewCentre()))

    def _takePrevalence(self) -> None:
        self._set(prevalence=self._prevalence.shares())
