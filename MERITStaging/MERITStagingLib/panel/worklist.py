"""Reviewing a finished cohort from the keyboard."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.core.files import version_of
from MERITStagingLib import cohort
from MERITStagingLib.job import Steps
from MERITStagingLib.logic import MERITStagingLogic
from MERITStagingLib.panel import controls
from MERITStagingLib.panel.base import Panel
from MERITStagingLib.panel.cohortform import CohortForm
from MERITStagingLib.panel.jobbar import JobBar
from MERITStagingLib.scene import load
from MERITStagingLib.scene.case import SceneCase

_ROWS_IN_SIGHT = 5
_KEYS = {"previousButton": "P", "nextButton": "N", "correctButton": "C", "acceptButton": "A", "rejectButton": "X"}


class Worklist:
    """`openCase` runs the steps that load a case, as a job of `jobBar`."""

    def __init__(
        self, panel: Panel, form: CohortForm, jobBar: JobBar, openCase: Callable[[Steps[SceneCase]], None]
    ) -> None:
        self._panel, self._ui, self._form, self._jobBar, self._open = panel, panel.ui, form, jobBar, openCase
        self._logic: MERITStagingLogic = panel.logic
        ui = panel.ui
        self.opener = cohort.CaseOpener()
        self._table = controls.RowTable(ui.worklistTable, _ROWS_IN_SIGHT, wide=2)
        self._rows: dict[str, dict[str, str]] = {}
        self._listed: object = ()
        self._current: str | None = None
        self._hasFailed = False  # the current case could not be opened
        self._volume: slicer.vtkMRMLScalarVolumeNode | None = None
        self._inSight: tuple[object, str | None] = (), None
        for signal, action in (
            (ui.worklistTable.cellClicked, lambda: self._go(list(self._rows)[ui.worklistTable.currentRow()])),
            (ui.previousButton.clicked, partial(self._step, -1)),
            (ui.nextButton.clicked, partial(self._step, 1)),
            (ui.acceptButton.clicked, self.accept),
            (ui.rejectButton.clicked, self.reject),
            (ui.reasonEdit.returnPressed, self.reject),
        ):
            signal.connect(jobBar.slot(action))
        for name, key in _KEYS.items():
            controls.addKey(getattr(ui, name), key)
        for button, command in ((ui.trainModelButton, "train"), (ui.tuneSegmenterButton, "train-segmenter")):
            button.clicked.connect(form.jobBar.slot(partial(self._train, command)))

    def show(self, hasResult: bool) -> None:
        ui, volume = self._ui, self._logic.request.volume
        listed = (self._form.out, version_of(self._form.out / cohort.RESULTS)) if self._form.isFinished else None
        if listed != self._listed:
            self._listed, self._rows, self._hasFailed = listed, {}, False
            self._form.jobBar.slot(self._list)()
        shown = self._nameInSight(SceneCase.of(volume))
        if not self._jobBar.job and not (self._hasFailed and volume is self._volume):
            self._current, self._volume, self._hasFailed = shown, volume, False  # a decision is on the case in sight
        row = self._rows.get(self._current or "")
        self._table.select(list(self._rows).index(row["case"]) if row else None)
        isShown = bool(row) and shown == self._current and not self._jobBar.job
        ui.reviewBox.setVisible(bool(self._rows))
        ui.acceptButton.setEnabled(isShown and hasResult)
        ui.correctButton.setEnabled(isShown)
        for widget in (ui.rejectButton, ui.reasonEdit):  # a case that cannot be opened can be rejected
            widget.setEnabled(bool(row) and not self._jobBar.job)

    def accept(self) -> None:
        self._logic.acceptCase(self._form.out, str(self._current))
        self._goOn()

    def reject(self) -> None:
        edit = self._ui.reasonEdit
        if reason := edit.property("text").strip():
            self._logic.rejectCase(self._form.out, str(self._current), reason)
            self._goOn()
        elif qt.QApplication.focusWidget() == edit:  # Enter without a reason gives the keys back
            self._clearReason()
        else:
            edit.setFocus(qt.Qt.OtherFocusReason)

    def _nameInSight(self, case: SceneCase | None) -> str | None:
        """Give the case's name if it was opened from this batch. Another batch may have the same names."""
        name = cohort.nameOf(case)
        if self._inSight[0] != (key := (self._listed, case and case.record, name)):
            self._inSight = key, None
            with suppress(MeritError, OSError):
                opened = self._listedCase(name).inScene() if name and name in self._rows else None
                if case and opened and opened.record is case.record:
                    self._inSight = key, name
        return self._inSight[1]

    def _goOn(self) -> None:
        """Open the next case without a decision, if there is one."""
        self._list()
        self._panel.refreshSoon()
        if name := self._undecided():
            self._go(name)
        self._clearReason()

    def _undecided(self) -> str | None:
        names = list(self._rows)
        start = names.index(self._current) + 1 if self._current in names else 0
        later = (name for name in names[start:] + names[:start] if name != self._current)
        return next((name for name in later if not self._rows[name].get("review_decision")), None)

    def _step(self, by: int) -> None:
        names = list(self._rows)
        self._go(names[(names.index(self._current) + by) % len(names) if self._current in names else 0])

    def _go(self, name: str) -> None:
        self._current, self._hasFailed = name, False
        self._clearReason()
        self._ui.cohortSection.setProperty("collapsed", True)
        self._open(self._opening(name))

    def _clearReason(self) -> None:
        self._ui.reasonEdit.setText("")
        self._ui.reasonEdit.clearFocus()  # or it would take the keys

    def _opening(self, name: str) -> Steps[SceneCase]:
        try:
            case = yield from self.opener.open(self._listedCase(name))
        except Exception:
            self._hasFailed = True
            self._closeOthers(None)  # or the last patient would stay in sight beside this one's row
            raise
        self._logic.selectVolume(case.volume)
        self._closeOthers(case.volume)
        with suppress(MeritError, OSError):  # it is said when that case's turn comes
            if (following := self._undecided()) and not self._listedCase(following).inScene():
                self.opener.fetch(self._listedCase(following))
        return case

    def _closeOthers(self, kept: slicer.vtkMRMLScalarVolumeNode | None) -> None:
        """A long review must not fill the memory. A case with a correction that is not saved stays."""
        for case in SceneCase.all():
            if case.volume and case.volume is not kept and cohort.nameOf(case) and not cohort.isCorrected(case):
                load.close(case.volume)
        self._panel.refreshNow()
        self._volume = self._logic.request.volume

    def _listedCase(self, name: str) -> cohort.ListedCase:
        return cohort.ListedCase(self._form.out, name, self._form.table, tuple(filter(None, [self._form.model])))

    def _train(self, command: str) -> None:
        def start(table: Path) -> None:
            slicer.util.selectModule("MERITTraining")
            slicer.util.getModuleWidget("MERITTraining").trainOn(table, command)

        self._form.jobBar.start(cohort.reviewedTable(self._form.out, self._form.table), start)

    def _list(self) -> None:
        """Read the rows anew. They keep their order while decisions are made, though a correction changes a status."""
        rows = {row["case"]: row for row in cohort.worklist(self._form.out)} if self._listed else {}
        self._rows = {name: rows[name] for name in self._rows if name in rows} | rows
        self._listed = self._listed and (self._form.out, version_of(self._form.out / cohort.RESULTS))
        statuses = {"ok": _("Done"), "review": _("Review"), "refused": _("Refused")}
        decisions = {"accepted": _("Accepted"), "corrected": _("Corrected"), "rejected": _("Rejected")}
        lines = [
            [name, decisions.get(row.get("review_decision", "")) or statuses[row["status"]], _answer(row)]
            for name, row in self._rows.items()
        ]
        self._table.show([_("Case"), _("Status"), _("Answer, or why there is none")], lines)
        counts = {status: sum(row["status"] == status for row in rows.values()) for status in statuses}
        decided = sum(bool(row.get("review_decision")) for row in rows.values())
        summary = _("{decided} of {all} decided. {review} to review, {refused} refused, {ok} done.")
        simulated = f" {_('Simulated.')}" * any(row["simulated"] == "True" for row in rows.values())
        self._ui.worklistLabel.setText(summary.format(decided=decided, all=len(rows), **counts) + simulated)


def _answer(row: dict[str, str]) -> str:
    if reason := row.get("review_reason") or row["reason"]:
        return reason
    if row["model"]:
        return row.get("answer") or row["stage"]
    volume = row["liver_volume_ml"]
    return _("Liver {volume} mL").format(volume=round(float(volume))) if volume else ""
