"""The panel's inputs, to and from the module's `Request`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import slicer
from slicer.i18n import tr as _

from MERITStagingLib import models
from MERITStagingLib.panel import controls
from MERITStagingLib.request import Request
from MERITStagingLib.scene import display, export, geometry
from MERITStagingLib.scene.case import Case

if TYPE_CHECKING:
    from merit_staging.result import Result
    from MERITStagingLib.panel.widget import MERITStagingWidget


def modelChoices(chosen: str | None) -> dict[str, str]:
    """A model that a scene or the console has chosen is listed, added or not."""
    listed = map(models.describe, [*models.added(), *filter(None, [chosen]), models.DEMO])
    return {"": _("None: segment and measure")} | {each.source: each.label for each in listed if not each.isSegmenter}


class Inputs:
    def __init__(self, panel: "MERITStagingWidget") -> None:
        self._panel, self._logic, self._ui = panel, panel.logic, panel.ui
        ui = panel.ui
        self._shown: slicer.vtkMRMLScalarVolumeNode | None = None
        self._shares = [getattr(ui, f"share{index}") for index in range(4)]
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
            (ui.prevalenceCheckBox.toggled, self._takePrevalence),
            *((share.valueChanged, self._takePrevalence) for share in self._shares),
        ]
        for signal, action in edits:
            signal.connect(panel.edited(panel.jobBar.slot(action)))

    def catchUp(self) -> None:
        """Take up what has happened outside the panel: a newly loaded scan, or drawing on the result's segmentation."""
        volume, shown = self._logic.request.volume, display.shownScan()
        volumes = [] if volume else slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        for node in volumes:  # one may have been added empty
            self._panel.observe(node, node.ImageDataModifiedEvent)
        first = None if volume else shown or next(filter(display.isScan, volumes), None)
        # A simulated patient's answer must not stand beside the user's own scan.
        leaving = volume and volume.GetAttribute(export.SIMULATED) and shown not in (None, volume, self._shown)
        deleted = not volume and self._shown
        if first or leaving or deleted:
            self._panel.selectVolume(first or shown)
        self._shown = display.shownScan()
        request = self._logic.request
        case = Case.of(request.volume)
        if case and not case.flag("editOffered") and (edited := case.editedSegmentation()):
            case.setFlag("editOffered", True)  # once, so that the user can choose otherwise
            if edited is not request.segmentation:
                self._set(segmentation=edited, segmentId=None)
        elif request.segmentId and not request.segmentation:
            self._set(segmentId=None)

    def show(self, request: Request, result: "Result | None") -> None:
        ui = self._ui
        ui.volumeSelector.setCurrentNodeID(request.volume.GetID() if request.volume else "")
        ui.maskSelector.setCurrentNodeID(request.segmentation.GetID() if request.segmentation else "")
        self._showSegments(request)
        controls.setChoices(ui.modelSelector, modelChoices(request.model), request.model)
        segmenters = {each.source: each.label for each in map(models.describe, models.added()) if each.isSegmenter}
        segmenters |= {request.segmenter: models.describe(request.segmenter).label} if request.segmenter else {}
        controls.setChoices(ui.segmenterSelector, {"": _("Bundled")} | segmenters, request.segmenter)
        ui.segmenterSelector.setEnabled(not request.segmentation)
        ui.sliceSpinBox.setValue(-1 if request.sliceIndex is None else request.sliceIndex)
        for widget in (ui.sliceSpinBox, ui.redSliceButton):
            widget.setEnabled(bool(request.model and request.volume))
        self._showPrevalence(request, result)

    def _showSegments(self, request: Request) -> None:
        self._ui.segmentSelector.setVisible(bool(request.segmentation))
        if node := request.segmentation:
            segmentation = node.GetSegmentation()
            names = {id_: segmentation.GetSegment(id_).GetName() for id_ in segmentation.GetSegmentIDs()}
            chosen = export.findLiver(node, request.segmentId)
            prompt = {} if chosen else {"": _("Choose the liver")}
            controls.setChoices(self._ui.segmentSelector, prompt | names, chosen)

    def _showPrevalence(self, request: Request, result: "Result | None") -> None:
        classes = self._classes()
        self._ui.prevalenceCheckBox.setEnabled(bool(classes))
        self._ui.prevalenceCheckBox.setChecked(bool(request.prevalence))
        assumed = result.prevalence.assumed if result and result.prevalence else None
        shares = next((each for each in (request.prevalence, assumed) if each and len(each) == len(classes)), None)
        typed = [box.property("value") for box in self._shares[: len(classes)]]
        for index, box in enumerate(self._shares):
            box.setVisible(index < len(classes))
            box.setEnabled(bool(request.prevalence))
            if index < len(classes):
                box.setPrefix(f"{classes[index]}: ")
                if shares != _fractions(typed):  # rescaling what the user is typing would undo it
                    box.setValue(round(100 * shares[index] / sum(shares)) if shares else 100 // len(classes))

    def _classes(self) -> tuple[str, ...]:
        model = self._logic.request.model
        return models.describe(model).classes if model else ()

    def _set(self, **changes: Any) -> None:
        self._logic.request = replace(self._logic.request, **changes)

    def _takeVolume(self) -> None:
        """A selector also signals when its node is renamed, and by itself picks empty volumes and overlays."""
        volume = self._ui.volumeSelector.currentNode()
        if display.isScan(volume) and volume is not self._logic.request.volume:
            self._panel.selectVolume(volume)

    def _takeMask(self) -> None:
        if (mask := self._ui.maskSelector.currentNode()) is not self._logic.request.segmentation:
            self._set(segmentation=mask, segmentId=None)

    def _takeSegmenter(self) -> None:
        self._set(segmenter=controls.choice(self._ui.segmenterSelector))

    def _takeSlice(self) -> None:
        index = self._ui.sliceSpinBox.property("value")
        self._set(sliceIndex=None if index < 0 else index)

    def _takeRedSlice(self) -> None:
        self._set(sliceIndex=geometry.sliceIndexAt(self._logic.request.volume, display.redViewCentre()))

    def _takePrevalence(self) -> None:
        typed = [box.property("value") for box in self._shares[: len(self._classes())]]
        self._set(prevalence=_fractions(typed) if self._ui.prevalenceCheckBox.isChecked() else None)


def _fractions(shares: list[int]) -> list[float]:
    return [share / sum(shares) for share in shares]
