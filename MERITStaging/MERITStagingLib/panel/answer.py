"""The result as the panel shows it: the answer and how far to trust it first, then the figures behind it."""

from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from MERITStagingLib import tabulate
from MERITStagingLib.panel import controls
from MERITStagingLib.scene import display, images
from MERITStagingLib.scene.case import Case

if TYPE_CHECKING:
    from merit_staging.result import Result

_BAR = "QProgressBar {{ border: none; background: rgba(128, 128, 128, 40); }} QProgressBar::chunk {{ background: {}; }}"
_ANSWER, _OTHER = "#0072b2", "#9db4c4"


class Answer:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._measurements, self._views = controls.Table(ui.measurementsTable), controls.Table(ui.viewsTable)

    def show(self, case: Case | None, result: "Result | None") -> None:
        ui = self._ui
        ui.resultBox.setVisible(result is not None)
        if not case or result is None:
            ui.headlineLabel.setText("")
            return
        from merit_staging.report import wording

        ui.headlineLabel.setText(wording.headline(result))
        controls.setText(ui.trustLabel, "\n".join(wording.trust(result)))
        *warnings, researchUse = wording.notices(result)
        controls.setText(ui.warningLabel, "\n".join(warnings))
        ui.noticeLabel.setText(" ".join([*wording.notes(result), researchUse]))
        self._showBars(result)
        self._showTables(result)
        titles = images.overlayTitles()
        choices = {"": _("No overlay")} | {role: titles[role] for role in display.overlays(case)}
        controls.setChoices(ui.overlaySelector, choices, display.shownOverlay(case))
        ui.overlaySelector.setEnabled(len(choices) > 1)
        ui.chartButton.setVisible(bool(result.views))

    def _showBars(self, result: "Result") -> None:
        from merit_staging.report.wording import class_label, percent

        # Bars beside "needs review" would be read as a stage after all.
        shares = list(tabulate.classProbabilities(result).items()) if result.status == "ok" else []
        self._ui.barsBox.setVisible(bool(shares))
        for index in range(4):
            name, bar, figure = (getattr(self._ui, f"class{part}{index}") for part in ("Name", "Bar", "Share"))
            for widget in (name, bar, figure):
                widget.setVisible(index < len(shares))
            if index < len(shares):
                key, share = shares[index]
                isAnswer = key == result.stage if result.stage else share >= 0.5
                name.setText(class_label(key))
                bar.setValue(round(1000 * share))
                bar.setStyleSheet(_BAR.format(_ANSWER if isAnswer else _OTHER))
                figure.setText(percent(share))

    def _showTables(self, result: "Result") -> None:
        measured = [
            [row["Measurement"], f"{row['Value']:g} {row['Unit']}", row["90% interval"]]
            for row in tabulate.measurements(result)
        ]
        columns = 3 if any(row[2] for row in measured) else 2
        headings = [_("Measurement"), _("Value"), _("90% interval")]
        self._measurements.show(headings[:columns], [row[:columns] for row in measured])
        self._ui.measurementsSection.setVisible(bool(measured))
        opinions = [
            [view.name, *(f"{value:.2f}" for value in (*view.opinion.belief, view.opinion.uncertainty, view.conflict))]
            for view in result.views
        ]
        self._views.show([_("Belief of view"), *(result.classes or []), _("Unsure"), _("Conflict")], opinions)
        self._ui.viewsSection.setVisible(bool(opinions))
