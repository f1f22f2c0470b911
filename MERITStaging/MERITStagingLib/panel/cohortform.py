"""The panel's cohort section: what to run, and where its results lie."""

from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from MERITStagingLib import assignments, cohort, models
from MERITStagingLib.panel import controls
from MERITStagingLib.panel.base import Panel
from MERITStagingLib.process import absolute
from MERITStagingLib.request import Request


class CohortForm:
    """It has a model menu of its own, so that trying the demo never sets a cohort's model."""

    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui = panel, panel.ui
        ui = panel.ui
        self.jobBar = panel.addJobBar(ui.cohortJobSlot)
        edits = {"cohort": ui.cohortPath, "columns": ui.columnsEdit, "out": ui.outPath}
        self._fields = {name: controls.TextField(edit, partial(panel.setSetting, name)) for name, edit in edits.items()}
        self._fields["cohort"].browseCohorts(ui.cohortBrowse, ui.cohortFolderBrowse)
        self._fields["out"].browseFolders(ui.outBrowse, _("Choose a folder for the results"))
        ui.cohortModelSelector.currentIndexChanged.connect(
            panel.edited(lambda: panel.setSetting("cohortModel", controls.choice(ui.cohortModelSelector) or "none"))
        )
        ui.cohortDicomCheckBox.toggled.connect(
            panel.edited(lambda: panel.setSetting("dicom", ui.cohortDicomCheckBox.isChecked() or None))
        )
        ui.cohortButton.clicked.connect(self.jobBar.slot(self.run))
        ui.indexButton.clicked.connect(self.jobBar.slot(lambda: controls.openInBrowser(self.out / cohort.INDEX)))

    @property
    def out(self) -> Path:
        return absolute(self._panel.setting("out"))

    @property
    def table(self) -> Path | None:
        return absolute(text) if (text := self._panel.setting("cohort")) else None

    @property
    def model(self) -> str | None:
        chosen = self._panel.setting("cohortModel")
        return None if chosen == "none" else chosen or models.default()

    @property
    def isFinished(self) -> bool:
        return bool(self._panel.setting("out")) and not self.jobBar.job and (self.out / cohort.RESULTS).is_file()

    def show(self) -> None:
        ui = self._ui
        for name, field in self._fields.items():
            field.show(self._panel.setting(name))
        controls.setChoices(ui.cohortModelSelector, models.choices(self.model), self.model)
        ui.cohortDicomCheckBox.setChecked(bool(self._panel.setting("dicom")))
        ui.cohortButton.setEnabled(not self.jobBar.job)
        for button in (ui.indexButton, ui.trainModelButton, ui.tuneSegmenterButton):
            button.setEnabled(self.isFinished)

    def run(self) -> None:
        for field in self._fields.values():
            field.commit()
        setting = self._panel.setting
        if not self.table or not setting("out"):
            raise MeritError("no_cohort", _("A path is missing."), _("Choose a cohort, and a folder for its results."))
        request = Request(model=self.model, segmenter=self._panel.logic.request.segmenter)
        columns = assignments.parse(setting("columns"))
        self.jobBar.start(cohort.run(self.table, self.out, request, columns, dicom=bool(setting("dicom"))))
