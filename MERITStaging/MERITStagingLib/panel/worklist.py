"""The panel's cohort section."""

from collections.abc import Callable
from pathlib import Path

from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from MERITStagingLib import cohort, models
from MERITStagingLib.job import Steps
from MERITStagingLib.panel import controls
from MERITStagingLib.panel.base import Panel
from MERITStagingLib.process import absolute
from MERITStagingLib.request import Request
from MERITStagingLib.scene.case import SceneCase


class Worklist:
    """It has a model menu of its own, so that trying the demo never sets a cohort's model."""

    def __init__(self, panel: Panel, openCase: Callable[[Steps[SceneCase]], None]) -> None:
        self._panel, self._ui, self._open = panel, panel.ui, openCase
        ui = panel.ui
        self.jobBar = panel.addJobBar(ui.cohortJobSlot)
        self._cohort = controls.TextField(ui.cohortPath, lambda path: panel.setSetting("cohort", path))
        self._out = controls.TextField(ui.outPath, lambda path: panel.setSetting("out", path))
        self._cohort.browseCohorts(ui.cohortBrowse, ui.cohortFolderBrowse)
        self._out.browseFolders(ui.outBrowse, _("Choose a folder for the results"))
        self._table = controls.RowTable(ui.worklistTable, wide=2)
        self._rows: list[dict[str, str]] = []
        self._listed: object = ()
        ui.cohortModelSelector.currentIndexChanged.connect(
            panel.edited(lambda: panel.setSetting("cohortModel", controls.choice(ui.cohortModelSelector) or "none"))
        )
        ui.cohortButton.clicked.connect(self.jobBar.slot(self.run))
        ui.indexButton.clicked.connect(self.jobBar.slot(lambda: controls.openInBrowser(self._folder() / cohort.INDEX)))
        ui.worklistTable.cellClicked.connect(self.jobBar.slot(self.openCase))

    def show(self) -> None:
        ui, setting = self._ui, self._panel.setting
        self._cohort.show(setting("cohort"))
        self._out.show(setting("out"))
        controls.setChoices(ui.cohortModelSelector, models.choices(self._model()), self._model())
        ui.cohortButton.setEnabled(not self.jobBar.job)
        results = self._folder() / cohort.RESULTS
        finished = bool(setting("out")) and not self.jobBar.job and results.is_file()
        ui.indexButton.setEnabled(finished)
        listed = (results, results.stat().st_mtime_ns) if finished else None
        if listed != self._listed:
            self._listed, self._rows = listed, []
            self.jobBar.slot(self._list)()

    def run(self) -> None:
        self._cohort.commit()
        self._out.commit()
        table, out = self._panel.setting("cohort"), self._panel.setting("out")
        if not table or not out:
            raise MeritError("no_cohort", _("A path is missing."), _("Choose a cohort, and a folder for its results."))
        request = Request(model=self._model(), segmenter=self._panel.logic.request.segmenter)
        self.jobBar.start(cohort.run(absolute(table), absolute(out), request))

    def openCase(self) -> None:
        name, table = self._rows[self._ui.worklistTable.currentRow()]["case"], self._panel.setting("cohort")
        candidates = list(filter(None, [self._model()]))
        self._open(cohort.openCase(self._folder(), name, absolute(table) if table else None, candidates))

    def _folder(self) -> Path:
        return absolute(self._panel.setting("out"))

    def _model(self) -> str | None:
        chosen = self._panel.setting("cohortModel")
        return None if chosen == "none" else chosen or models.default()

    def _list(self) -> None:
        self._showRows()
        if self._listed:
            self._rows = cohort.worklist(self._folder())
            self._showRows()

    def _showRows(self) -> None:
        words = {"ok": _("Done"), "review": _("Review"), "refused": _("Refused")}
        lines = [[row["case"], words[row["status"]], row["reason"] or _answer(row)] for row in self._rows]
        self._table.show([_("Case"), _("Status"), _("Answer, or why there is none")], lines)
        counts = {status: sum(row["status"] == status for row in self._rows) for status in words}
        summary = _("{review} to review, {refused} refused, {ok} done.").format(**counts) if lines else ""
        simulated = any(row["simulated"] == "True" for row in self._rows)
        controls.setText(self._ui.worklistLabel, summary + f" {_('These results are simulated.')}" * simulated)


def _answer(row: dict[str, str]) -> str:
    if row["model"]:
        return row.get("answer") or row["stage"]
    volume = row["liver_volume_ml"]
    return _("Liver {volume} mL").format(volume=round(float(volume))) if volume else ""
