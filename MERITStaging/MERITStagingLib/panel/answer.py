"""The result as the panel shows it: the answer and its reliability first, then the numbers behind it."""

from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import tr as _

from MERITStagingLib import tabulate
from MERITStagingLib.panel import controls, published
from MERITStagingLib.scene import display, images, origin
from MERITStagingLib.scene.case import SceneCase

if TYPE_CHECKING:
    from merit_staging.result import Result

_BAR = "QProgressBar {{ border: none; background: rgba(128, 128, 128, 40); }} QProgressBar::chunk {{ background: {}; }}"
_ANSWER, _OTHER = "#0072b2", "#9db4c4"


class AnswerBox:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._bars: list[tuple[qt.QLabel, qt.QProgressBar, qt.QLabel]] = []
        self._sources = controls.RowTable(ui.sourcesTable, wide=1)
        self._endpoints = controls.RowTable(ui.endpointsTable)
        self._measurements, self._views = controls.RowTable(ui.measurementsTable), controls.RowTable(ui.viewsTable)

    def show(self, case: SceneCase | None, result: "Result | None") -> None:
        ui = self._ui
        ui.resultBox.setVisible(result is not None)
        if not case or result is None:
            ui.headlineLabel.setText("")
            return
        from merit_staging.report import wording

        ui.patientLabel.setText(origin.title(case.volume))
        ui.headlineLabel.setText(wording.headline(result))
        controls.setText(ui.reliabilityLabel, "\n".join(wording.reliability(result)))
        *warnings, researchUse = wording.notices(result)
        controls.setText(ui.warningLabel, "\n".join(warnings))
        model = [_("Model: {name}.").format(name=result.model.name)] if result.model else []
        ui.noticeLabel.setText(" ".join([*wording.notes(result), *model, researchUse]))
        self._showBars(result)
        self._showEndpoints(result)
        self._showSources(result)
        self._showTables(result)
        published.show(ui, result)
        titles = images.overlayTitles()
        choices = {"": _("No overlay")} | {role: titles[role] for role in display.overlays(case)}
        controls.setChoices(ui.overlaySelector, choices, display.shownOverlay(case))
        ui.overlaySelector.setEnabled(len(choices) > 1)
        ui.opacitySlider.setValue(round(100 * display.overlayOpacity()))
        ui.opacitySlider.setEnabled(display.shownOverlay(case) != "none")
        ui.dicomButton.setVisible(bool(origin.dicomFile(case.volume)))
        ui.chartButton.setVisible(bool(result.views))

    def _showBars(self, result: "Result") -> None:
        from merit_staging.report.wording import class_label, percent

        # Bars beside "needs review" would be read as a stage after all.
        shares = list(tabulate.classProbabilities(result).items()) if result.status == "ok" else []
        self._ui.barsBox.setVisible(bool(shares))
        while len(self._bars) < len(shares):
            self._addBar()
        for index, (name, bar, number) in enumerate(self._bars):
            for widget in (name, bar, number):
                widget.setVisible(index < len(shares))
            if index < len(shares):
                key, share = shares[index]
                isAnswer = key == result.stage if result.stage else share >= 0.5
                name.setText(class_label(result, key))
                bar.setValue(round(1000 * share))
                bar.setStyleSheet(_BAR.format(_ANSWER if isAnswer else _OTHER))
                number.setText(percent(share))

    def _addBar(self) -> None:
        name, bar, number = qt.QLabel(), qt.QProgressBar(), qt.QLabel()
        name.setTextFormat(qt.Qt.PlainText)
        bar.setTextVisible(False)
        bar.setMaximum(1000)
        bar.setMaximumHeight(14)
        number.setMinimumWidth(40)
        number.setAlignment(qt.Qt.AlignRight)
        for column, widget in enumerate((name, bar, number)):
            self._ui.barsBox.layout().addWidget(widget, len(self._bars), column)
        self._bars.append((name, bar, number))

    def _showEndpoints(self, result: "Result") -> None:
        from merit_staging.report.wording import endpoint_label, percent

        endpoints = (result.endpoints or {}) if result.status == "ok" else {}
        rulings = result.rulings.endpoints if result.rulings else {}
        words = {"rule-in": _("ruled in"), "rule-out": _("ruled out"), "indeterminate": _("indeterminate"), None: ""}
        rows = [[endpoint_label(result, name), percent(p), words[rulings.get(name)]] for name, p in endpoints.items()]
        self._endpoints.show([_("Question"), _("Probability"), _("Ruling")], _withoutEmptyLast(rows))

    def _showSources(self, result: "Result") -> None:
        from merit_staging.report.wording import source_answer

        shown = result.sources if len(result.sources) > 1 and result.status == "ok" else []
        rows = [
            [each.name, source_answer(result, each), "" if each.conflict is None else f"{each.conflict:.2f}"]
            for each in shown
        ]
        self._sources.show([_("Source"), _("Alone, it would answer"), _("Conflict")], rows)

    def _showTables(self, result: "Result") -> None:
        measured = [[label, f"{value} {unit}", span] for label, value, unit, span in tabulate.measurementTexts(result)]
        self._measurements.show([_("Measurement"), _("Value"), _("90% interval")], _withoutEmptyLast(measured))
        self._ui.measurementsSection.setVisible(bool(measured))
        opinions = [
            [view.name, *(f"{value:.2f}" for value in (*view.opinion.belief, view.opinion.uncertainty, view.conflict))]
            for view in result.views
        ]
        self._views.show([_("Belief of view"), *(result.classes or []), _("Unsure"), _("Conflict")], opinions)
        self._ui.viewsSection.setVisible(bool(opinions))


def _withoutEmptyLast(rows: list[list[str]]) -> list[list[str]]:
    return rows if any(row[-1] for row in rows) else [row[:-1] for row in rows]
