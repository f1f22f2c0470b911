"""The MERIT Training panel."""

from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Step
from MERITStagingLib import assignments, install, models, settings, staging
from MERITStagingLib.panel import controls
from MERITStagingLib.panel.base import Panel
from MERITStagingLib.process import absolute
from MERITTrainingLib import curves, training
from MERITTrainingLib.findings import CohortFindings
from MERITTrainingLib.logic import MERITTrainingLogic
from MERITTrainingLib.options import SEGMENTER, Options


class MERITTrainingWidget(Panel):
    logic: MERITTrainingLogic

    def build(self) -> None:
        ui = self.ui
        self.logic = MERITTrainingLogic()
        self.checkBar, self.jobBar = self.addJobBar(ui.checkJobSlot), self.addJobBar(ui.jobSlot)
        self.options, self._findings = Options(self), CohortFindings(ui)
        self._checks: dict[str, dict[str, Any]] = {}
        self._cards: dict[Path, str | None] = {}
        self._running: dict[str, str] = {}
        self._cohort = controls.TextField(ui.cohortPath, self._takeCohort)
        self._out = controls.TextField(ui.outPath, lambda path: self.setSetting("out", path))
        self._columns = controls.TextField(ui.columnsEdit, self._takeColumns)
        self._python = controls.TextField(ui.pythonPath, self.logic.usePython)
        self._python.browseFolders(ui.pythonBrowse, _("Choose the folder of a Python environment"))
        self._cohort.browseCohorts(ui.cohortBrowse, ui.cohortFolderBrowse)
        self._out.browseFolders(ui.outBrowse, _("Choose a folder for the run"))
        ui.checkButton.clicked.connect(self.checkBar.slot(self.check))
        ui.trainButton.clicked.connect(self.jobBar.slot(self.train))
        ui.useButton.clicked.connect(self.jobBar.slot(self.useModel))
        ui.evaluationButton.clicked.connect(
            self.jobBar.slot(lambda: controls.openInBrowser(self._folder() / training.EVALUATION))
        )

    def refresh(self) -> None:
        ui, busy = self.ui, bool(self.jobBar.job)
        self._running = self._running if busy else {}
        for name, value in self._running.items():  # training outlasts the scene in which it was started
            self.setSetting(name, value)
        self._cohort.show(self.setting("cohort"))
        self._out.show(self.setting("out"))
        self._columns.show(self.setting("columns"))
        self._python.show(settings.read(settings.TRAINING_PYTHON))
        self.options.show()
        self._findings.show(self._checks.get(self.setting("cohort")))
        finished, begun = (self._holds(name) for name in (training.MODEL, training.RUN))
        for section in (ui.cohortSection, ui.settingsSection):
            section.setEnabled(not self._running)
        ui.checkButton.setEnabled(not self.checkBar.job)
        ui.trainButton.setText(_("Resume training") if begun and not finished else _("Start training"))
        ui.trainButton.setEnabled(not busy)
        ui.trainButton.setVisible(not self._running)
        self._showCurves(training.history(self._folder()) if begun else {})
        self._showModel(finished and not self._running)

    def check(self) -> None:
        self._columns.commit()
        self._cohort.commit()
        if not self.setting("cohort"):
            raise MeritError("no_cohort", _("No cohort is chosen."), _("Choose a table, or a folder of scans."))
        self._startCheck()

    def train(self) -> None:
        self._columns.commit()
        self._cohort.commit()
        self._out.commit()
        self._python.commit()
        if not self.setting("cohort") or not self.setting("out"):
            raise MeritError("no_cohort", _("A path is missing."), _("Choose a cohort, and a folder for the run."))
        cohort = absolute(self.setting("cohort"))
        options = self.options.values() | {"columns": assignments.parse(self.setting("columns"))}
        steps = training.train(self.options.command, cohort, self._folder(), options)
        if job := self.jobBar.start(steps, needs=training.needs()):
            self._running = {name: self.setting(name) for name in ("cohort", "out", "kind", *options)}
            self._cards.clear()
            job.onProgress.append(self._onStep)

    def trainOn(self, table: Path, command: str) -> None:
        """Start training on a reviewed cohort, in a folder beside it. A segmenter is tuned from the bundled one."""
        if self._running:
            self.jobBar.showError(MeritError("busy", _("A training is running."), _("Wait for it, or cancel it.")))
            return
        isSegmenter = command == SEGMENTER
        out = table.with_name(f"{table.stem}-{'segmenter' if isSegmenter else 'model'}")
        chosen = {"cohort": table, "columns": None, "out": out, "kind": command if isSegmenter else None}
        chosen |= {"init": "bundled", "structures": None, "method": None} if isSegmenter else {}
        for name, value in chosen.items():
            self.setSetting(name, value)
        self.jobBar.cancel()  # it may be reading an earlier model's card
        self.refreshNow()
        if not self._holds(training.MODEL):
            self.jobBar.slot(self.train)()

    def useModel(self) -> None:
        self.logic.offerModel(self._folder() / training.MODEL)
        slicer.util.selectModule("MERITStaging")

    def _folder(self) -> Path:
        return absolute(self.setting("out"))

    def _holds(self, name: str) -> bool:
        return bool(self.setting("out")) and (self._folder() / name).is_file()

    def _takeCohort(self, path: str) -> None:
        self.setSetting("cohort", path)
        self.checkBar.cancel()
        if path:
            self.checkBar.slot(self._startCheck)()

    def _takeColumns(self, text: str) -> None:
        self.setSetting("columns", text)
        self._takeCohort(self.setting("cohort"))

    def _startCheck(self) -> None:
        cohort = self.setting("cohort")
        self._checks = {}
        steps = training.check(absolute(cohort), assignments.parse(self.setting("columns")))
        self.checkBar.start(steps, lambda found: self._checks.update({cohort: found}))

    def _onStep(self, step: Step) -> None:
        if "epoch" in step.details:
            self.refreshSoon()

    def _showCurves(self, history: training.History) -> None:
        self.ui.curvesBox.setVisible(bool(history))
        if history:
            aucs = curves.lines(history, "auc")  # a segmenter is scored only when it is done
            self.ui.lossPlot.setPixmap(curves.plot(_("Training loss"), curves.lines(history, "loss")))
            self.ui.scorePlot.setPixmap(curves.plot(_("Validation AUC"), aucs))
            self.ui.scorePlot.setVisible(any(aucs))

    def _showModel(self, finished: bool) -> None:
        self.ui.resultBox.setVisible(finished)
        if not finished:
            return
        model = self._folder() / training.MODEL
        if model not in self._cards and not self.jobBar.job and not install.missing(install.STAGING):
            self._cards[model] = None
            self.jobBar.start(staging.card(str(model)), lambda card: self._cards.update({model: card}))
        simulated = models.describe(str(model)).simulated
        self.ui.doneLabel.setText(_("The model is ready (simulated)") if simulated else _("The model is ready"))
        if self.ui.cardText.property("plainText") != (card := self._cards.get(model) or ""):
            self.ui.cardText.setPlainText(card)
        self.ui.evaluationButton.setVisible(self._holds(training.EVALUATION))
