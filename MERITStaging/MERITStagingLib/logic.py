"""All that the panel does, without dialogs. Failures raise `MeritError`; the window keeps working during a call."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from MERITStagingLib import cohort, install, models, settings, staging
from MERITStagingLib.job import BackgroundJob, Steps
from MERITStagingLib.process import absolute
from MERITStagingLib.request import Request
from MERITStagingLib.scene import boxes, display, export, load, tables
from MERITStagingLib.scene.case import SEGMENTATION, SceneCase

if TYPE_CHECKING:
    from merit_staging.result import Result

Volume: TypeAlias = slicer.vtkMRMLScalarVolumeNode


class MERITStagingLogic(ScriptedLoadableModuleLogic):
    def install(self, wheels: PathLike | None = None) -> None:
        """Install the missing Python packages, from the folder `wheels` alone if one is given."""
        BackgroundJob(install.steps(install.STAGING, absolute(wheels) if wheels else None)).wait()

    def stage(
        self,
        volumeNode: Volume,
        model: PathLike | None = None,
        mask: slicer.vtkMRMLSegmentationNode | slicer.vtkMRMLLabelMapVolumeNode | None = None,
        *,
        segment: str | None = None,
        segmenter: PathLike | None = None,
        sliceIndex: int | None = None,
        prevalence: Sequence[float] | None = None,
        resegment: bool = False,
        sequence: str | None = None,
        scans: Mapping[str, Volume] | None = None,
        values: Mapping[str, object] | None = None,
    ) -> "Result":
        """Stage a volume with a model file or "demo", and put the results in the scene. Without a model, measure.

        `segment` is the liver's name or ID in `mask`. Without a mask the liver is found; but if you have edited the
        segmentation of an earlier run, that one is used, unless `resegment` is set.

        `scans` are the patient's further sequences by name, and `values` its blood values and the like. `sequence` says
        what `volumeNode` is, where the patient lacks the model's main sequence.
        """
        masks = slicer.vtkMRMLSegmentationNode | slicer.vtkMRMLLabelMapVolumeNode | None
        scans = {name.lower(): scan for name, scan in (scans or {}).items()}
        areScans = all(isinstance(each, slicer.vtkMRMLScalarVolumeNode) for each in (volumeNode, *scans.values()))
        if not areScans or not isinstance(mask, masks):
            raise MeritError(
                "wrong_node",
                _("A scan must be a volume node, and the mask a segmentation or a label map."),
                _("Load a mask with slicer.util.loadSegmentation, or use merit_staging.stage for files."),
            )
        mask = export.asSegmentation(mask)
        if not mask and not resegment and (case := load.recall(volumeNode)):
            mask = case.editedSegmentation()
        index, shares = None if sliceIndex is None else int(sliceIndex), _shares(prevalence)
        request = Request(volumeNode, models.source(model), mask, segment, models.source(segmenter), index, shares)
        texts = {name: str(value) for name, value in (values or {}).items() if value is not None}
        self.request = replace(request, sequence=sequence and sequence.lower(), scans=scans, values=texts)
        if display.isScan(volumeNode):
            display.showVolume(volumeNode)
        return staging.sceneJob(self.stageSteps(self.request), volumeNode).wait()

    def loadDemo(self) -> "Result":
        """Load a simulated patient and stage it with the demo model. Its volume is then `self.request.volume`."""
        return staging.sceneJob(self.openSteps(staging.demo())).wait()

    def result(self, volumeNode: Volume) -> "Result | None":
        """The volume's result, unless its inputs have changed since or a later run has failed."""
        case = load.recall(volumeNode)
        if not case:
            return None
        if volumeNode is self.request.volume:
            self._takeUpCorrection(case)
        request = self.request if volumeNode is self.request.volume else case.request
        outdated = not case.fits(request)
        if outdated != case.flag("outdated"):
            case.label(outdated)
            display.setVisible(case, volumeNode is self.request.volume)
        if outdated:
            return None
        install.require(install.STAGING)
        if request.prevalence != case.request.prevalence:
            self._assume(case, request.prevalence)
        return case.result

    def setPrevalence(self, volumeNode: Volume, prevalence: Sequence[float] | None) -> "Result":
        """The answer for other class shares (None: the model's own), without running the networks again."""
        self._assume(self._current(volumeNode)[0], _shares(prevalence))
        if volumeNode is self.request.volume:
            self.request = replace(self.request, prevalence=_shares(prevalence))
        return self._current(volumeNode)[1]

    def showView(self, volumeNode: Volume, view: int) -> None:
        """Highlight `result.views[view]`, and move the slice views to it."""
        case, _result = self._current(volumeNode)
        if (centre := boxes.highlight(case, view)) is not None:
            display.showVolume(volumeNode)
            display.goTo(case, centre)

    def showOverlay(self, volumeNode: Volume, overlay: str | None) -> None:
        """Show "evidence", "view_uncertainty" or "segmentation_uncertainty" over the scan, or with None nothing."""
        case, _result = self._current(volumeNode)
        case.record.SetParameter("overlay", overlay or "none")
        display.showVolume(volumeNode)

    def setOverlayOpacity(self, opacity: float) -> None:
        """Set the overlays' opacity, from 0 to 1, for this and every later case."""
        settings.write(settings.OVERLAY_OPACITY, min(max(opacity, 0), 1))
        display.showResults(self.request.volume)

    def showChart(self, volumeNode: Volume) -> None:
        if chart := self._current(volumeNode)[0].node(tables.CHART):
            slicer.modules.plots.logic().ShowChartInLayout(chart)

    def exportReport(self, volumeNode: Volume, path: PathLike) -> Path:
        """Write the report, one HTML file, at the prevalence now assumed."""
        return BackgroundJob(self.exportSteps(volumeNode, path)).wait()

    def exportDicom(self, volumeNode: Volume, folder: PathLike) -> list[Path]:
        """Write DICOM SEG and SR of a volume that was loaded from DICOM. They carry the patient's identifiers."""
        return BackgroundJob(self.dicomSteps(volumeNode, folder)).wait()

    def addModel(self, path: PathLike) -> str:
        """Check a staging model or a segmenter and add it to the panel's menus. Returns its card."""
        return BackgroundJob(staging.addModel(str(models.source(path)))).wait()

    def modelCard(self, model: PathLike) -> str:
        return BackgroundJob(staging.card(str(models.source(model)))).wait()

    def runCohort(
        self,
        table: PathLike,
        out: PathLike,
        model: PathLike | None = None,
        *,
        segmenter: PathLike | None = None,
        prevalence: Sequence[float] | None = None,
        workers: int | None = None,
        columns: Mapping[str, str] | None = None,
        dicom: bool = False,
    ) -> list[dict[str, str]]:
        """Run `merit batch`, and return its worklist, least certain first. A refused case costs only its own row."""
        request = Request(
            None, models.source(model), segmenter=models.source(segmenter), prevalence=_shares(prevalence)
        )
        BackgroundJob(cohort.run(absolute(table), absolute(out), request, columns, workers=workers, dicom=dicom)).wait()
        return self.worklist(out)

    def worklist(self, out: PathLike) -> list[dict[str, str]]:
        """The rows of a finished cohort's results.csv, least certain first."""
        return cohort.worklist(absolute(out))

    def openCase(self, out: PathLike, name: str, table: PathLike | None = None) -> "Result":
        """Load one case of a finished cohort, with its scan. `table` is needed only if the cohort has moved."""
        listed = cohort.ListedCase(absolute(out), name, absolute(table) if table else None)
        with closing(cohort.CaseOpener()) as opener:
            return staging.sceneJob(self.openSteps(opener.open(listed))).wait()

    def acceptCase(self, out: PathLike, name: str) -> None:
        """Accept an opened case in its cohort's results.csv. A mask that was corrected and run goes into its folder."""
        listed = cohort.ListedCase(absolute(out), name)
        if not (case := listed.inScene()):
            cause = _("The case is not open, or the cohort has been run anew since it was opened.")
            raise MeritError("case_not_open", cause, _("Open it, and look at it first."))
        cohort.accept(listed, self._current(case.volume)[0])

    def rejectCase(self, out: PathLike, name: str, reason: str) -> None:
        cohort.reject(cohort.ListedCase(absolute(out), name), reason)

    def reviewedCohort(self, out: PathLike, table: PathLike | None = None) -> Path:
        """Write a table to train on, without the rejected cases and with the accepted masks, and return its path."""
        return BackgroundJob(cohort.reviewedTable(absolute(out), absolute(table) if table else None)).wait()

    @property
    def request(self) -> Request:
        """The panel's inputs, kept in the parameter node."""
        return Request.read(self.getParameterNode())

    @request.setter
    def request(self, request: Request) -> None:
        request.write(self.getParameterNode())

    def selectVolume(self, volumeNode: Volume | None) -> None:
        """Go on to another volume. The mask, slice, further scans and values stay behind, as does the demo model."""
        before = self.request
        if case := SceneCase.of(volumeNode):
            self.request = case.request
            case.setFlag("editOffered", False)  # so a correction that has not been run is chosen again
        else:
            request = Request(volumeNode, before.model, segmenter=before.segmenter, prevalence=before.prevalence)
            self.request = staging.withModel(request, models.default() if before.model == models.DEMO else before.model)

    def selectModel(self, source: str | None) -> None:
        """Choose a staging model or a segmenter, by its source."""
        if source and models.describe(source).isSegmenter:
            self.request = replace(self.request, segmenter=source)
        else:
            self.request = staging.withModel(self.request, source)
            models.setDefault(source)

    def stageSteps(self, request: Request) -> Steps["Result"]:
        if case := load.recall(request.volume):
            case.setFlag("editOffered", bool(case.editedSegmentation()))  # the mask to use has now been chosen
        result = yield from staging.stage(request)
        if case := SceneCase.of(request.volume):
            if request.volume is self.request.volume:
                load.present(case)
            else:
                display.setVisible(case, False)
        self.getParameterNode().Modified()  # so that the panel follows a run from the console
        return result

    def openSteps(self, loading: Steps[SceneCase]) -> Steps["Result"]:
        case = yield from loading
        self.selectVolume(case.volume)
        result = self.result(case.volume)
        load.present(case)
        return result or (yield from self.stageSteps(self.request))  # its mask has been corrected since

    def exportSteps(self, volumeNode: Volume, path: PathLike) -> Steps[Path]:
        page = absolute(path)
        if page.suffix.lower() not in (".html", ".htm"):  # Qt's file dialog adds none
            page = page.with_name(f"{page.name}.html")
        return (yield from staging.exportReport(self._current(volumeNode)[0], page))

    def dicomSteps(self, volumeNode: Volume, folder: PathLike) -> Steps[list[Path]]:
        return (yield from staging.exportDicom(self._current(volumeNode)[0], absolute(folder)))

    def _takeUpCorrection(self, case: SceneCase) -> None:
        """Choose the result's segmentation as the mask once it is drawn on, and go back if that is undone.

        It is chosen once, so that the user can choose otherwise.
        """
        edited, request = case.editedSegmentation(), self.request
        if bool(edited) == case.flag("editOffered"):
            return
        case.setFlag("editOffered", bool(edited))
        if edited and edited is not request.segmentation:
            self.request = replace(request, segmentation=edited, segmentId=None)
        elif not edited and request.segmentation is case.node(SEGMENTATION):
            self.request = replace(request, segmentation=case.request.segmentation, segmentId=case.request.segmentId)

    def _assume(self, case: SceneCase, prevalence: list[float] | None) -> None:
        assert case.result
        tables.store(case, case.result.with_prevalence(prevalence))
        case.seal()
        replace(case.request, prevalence=prevalence).write(case.record)

    def _current(self, volumeNode: Volume) -> tuple[SceneCase, "Result"]:
        case, result = SceneCase.of(volumeNode), self.result(volumeNode)
        if not case or not result:
            raise MeritError("no_result", _("This volume has no result that fits its inputs."), _("Run it first."))
        return case, result


def _shares(prevalence: Sequence[float] | None) -> list[float] | None:
    return None if prevalence is None else [float(share) for share in prevalence]
