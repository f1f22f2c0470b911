"""The MERIT Staging panel."""

from pathlib import Path

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from MERITStagingLib import models, staging
from MERITStagingLib.job import Steps, explained
from MERITStagingLib.logic import MERITStagingLogic
from MERITStagingLib.panel import controls
from MERITStagingLib.panel.answer import AnswerBox
from MERITStagingLib.panel.base import Panel
from MERITStagingLib.panel.cohortform import CohortForm
from MERITStagingLib.panel.inputs import InputForm
from MERITStagingLib.panel.worklist import Worklist
from MERITStagingLib.scene import display
from MERITStagingLib.scene.case import SEGMENTATION, SceneCase

_MOVED = slicer.vtkMRMLTransformableNode.TransformModifiedEvent
_VOLUME_EVENTS = vtk.vtkCommand.ModifiedEvent, slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent, _MOVED
_MASK_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
    _MOVED,
)


class MERITStagingWidget(Panel):
    logic: MERITStagingLogic

    def build(self) -> None:
        ui = self.ui
        self.logic = MERITStagingLogic()
        self.jobBar = self.addJobBar(ui.jobSlot)
        self.inputs, self.answer = InputForm(self, self.jobBar, self.selectVolume), AnswerBox(ui)
        self.cohortForm = CohortForm(self)
        self.worklist = Worklist(self, self.cohortForm, self.jobBar, self.openCase)
        self._correcting = False
        self._replacing: object = None  # the job that is about to replace the result
        self._card = "", ""  # a model and its card
        for button, action in (
            (ui.runButton, self.run),
            (ui.demoButton, self.loadDemo),
            (ui.addModelButton, self.addModel),
            (ui.forgetModelButton, self.forgetModel),
            (ui.cardButton, self.toggleCard),
            (ui.editMaskButton, self.editMask),
            (ui.correctButton, self.editMask),
            (ui.dicomButton, self.exportDicom),
            (ui.exportButton, self.exportReport),
            (ui.chartButton, self.showChart),
        ):
            button.clicked.connect(self.jobBar.slot(action))
        ui.viewsTable.cellClicked.connect(self.jobBar.slot(self.showView))
        ui.overlaySelector.currentIndexChanged.connect(self.edited(self.jobBar.slot(self.showOverlay)))
        ui.opacitySlider.valueChanged.connect(self.edited(self.setOpacity))
        ui.noModelLabel.linkActivated.connect(controls.slot(lambda: slicer.util.selectModule("MERITTraining")))

    def enter(self) -> None:
        """Coming back from correcting the mask runs the case again."""
        super().enter()
        case = SceneCase.of(self.logic.request.volume)
        if self._correcting and case and case.flag("outdated"):
            self.run()
        self._correcting = False

    def cleanup(self) -> None:
        super().cleanup()
        self.worklist.opener.close()

    def refresh(self) -> None:
        ui = self.ui
        self.inputs.followViews()
        volume, job = self.logic.request.volume, self.jobBar.job
        case = SceneCase.of(volume)
        if not self.entered and case and case.flag("outdated"):
            return  # the scene has been marked; checking each further stroke would slow Segment Editor
        replacing = job is not None and job is self._replacing
        result = None
        try:
            result = None if replacing else self.logic.result(volume)
        except Exception as error:  # a scene from elsewhere can hold a result that this Slicer cannot read yet
            self.jobBar.showError(explained(error))
        request = self.logic.request
        self.observe(case and case.record, vtk.vtkCommand.ModifiedEvent)
        for scan in (request.volume, *request.scans.values()):
            self.observe(scan, *_VOLUME_EVENTS)
        self.observe(request.segmentation, *_MASK_EVENTS)
        self.observe(case and case.node(SEGMENTATION), *_MASK_EVENTS)
        ui.outdatedLabel.setVisible(bool(case and case.flag("outdated")) and not replacing)
        self.answer.show(case, result)
        self.inputs.show(request, result)
        self.cohortForm.show()
        self.worklist.show(result is not None)
        ui.runButton.setText(_("Stage") if request.model else _("Segment and measure"))
        ui.runButton.setEnabled(bool(request.volume) and not job)
        ui.editMaskButton.setEnabled(bool(request.segmentation or (case and case.node(SEGMENTATION))))
        for button in (ui.demoButton, ui.addModelButton, ui.exportButton, ui.dicomButton):
            button.setEnabled(not job)
        showsCard = self._card[0] == request.model
        ui.cardButton.setEnabled(bool(request.model) and not job)
        ui.cardButton.setChecked(showsCard)
        ui.cardBox.setVisible(showsCard)
        ui.forgetModelButton.setVisible(request.model in models.added())

    def run(self) -> None:
        self.refreshNow()
        self.inputs.sources.commit()
        volume = self.logic.request.volume
        steps = self.logic.stageSteps(self.logic.request)
        self._replacing = self.jobBar.start(steps, runner=lambda steps: staging.sceneJob(steps, volume))

    def loadDemo(self) -> None:
        self._replacing = self.jobBar.start(self.logic.openSteps(staging.demo()), runner=staging.sceneJob)

    def openCase(self, loading: Steps[SceneCase]) -> None:
        if self.jobBar.job is self._replacing:
            self.jobBar.cancel()
        self._replacing = self.jobBar.start(self.logic.openSteps(loading), runner=staging.sceneJob) or self._replacing

    def addModel(self) -> None:
        path = qt.QFileDialog.getOpenFileName(None, _("Add a model"), "", _("MERIT models (*.merit)"))
        if source := models.source(path):

            def added(card: str) -> None:
                self.logic.selectModel(source)
                self._showCard(source, card)

            self.jobBar.start(staging.addModel(source), added)

    def forgetModel(self) -> None:
        models.forget(str(self.logic.request.model))
        self.logic.request = staging.withModel(self.logic.request, None)

    def toggleCard(self) -> None:
        source = str(self.logic.request.model)
        if self._card[0] == source:
            self._showCard("", "")
        else:
            self.jobBar.start(staging.card(source), lambda card: self._showCard(source, card))

    def editMask(self) -> None:
        request, case = self.logic.request, SceneCase.of(self.logic.request.volume)
        self._correcting = True
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(request.segmentation or (case and case.node(SEGMENTATION)))
        editor.setSourceVolumeNode(request.volume)

    def exportReport(self) -> None:
        volume = self.logic.request.volume
        path = qt.QFileDialog.getSaveFileName(None, _("Export the report"), "MERIT report.html", _("Pages (*.html)"))
        if path:
            steps = self.logic.exportSteps(volume, Path(path))
            self.jobBar.start(steps, controls.openInBrowser)

    def exportDicom(self) -> None:
        volume = self.logic.request.volume
        if folder := qt.QFileDialog.getExistingDirectory(None, _("Export DICOM SEG and SR"), ""):
            self.jobBar.start(
                self.logic.dicomSteps(volume, folder), lambda _paths: controls.openInBrowser(Path(folder))
            )

    def showView(self) -> None:
        self.logic.showView(self.logic.request.volume, self.ui.viewsTable.currentRow())

    def showChart(self) -> None:
        self.logic.showChart(self.logic.request.volume)

    def showOverlay(self) -> None:
        self.logic.showOverlay(self.logic.request.volume, controls.choice(self.ui.overlaySelector))

    def setOpacity(self) -> None:
        self.logic.setOverlayOpacity(self.ui.opacitySlider.property("value") / 100)

    def selectVolume(self, volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
        self.logic.selectVolume(volume)
        self._correcting = False
        if self.entered:
            self.jobBar.showError(None)
            display.showVolume(volume)
        else:
            display.showResults(volume)

    def _showCard(self, source: str, card: str) -> None:
        self._card = source, card
        self.ui.cardText.setPlainText(card)
        self.refreshSoon()
