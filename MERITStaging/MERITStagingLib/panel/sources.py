"""The inputs for a patient's further sequences and values. They stay out of sight until there is a use for them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from MERITStagingLib import assignments, models
from MERITStagingLib.panel import controls
from MERITStagingLib.panel.base import Panel
from MERITStagingLib.panel.jobbar import JobBar
from MERITStagingLib.request import Request
from MERITStagingLib.scene import display

_PRE_CONTRAST, _SERUM = "t1", ("age", "ast", "alt", "platelets")  # for relative enhancement, FIB-4 and APRI


class SourceForm:
    def __init__(self, panel: Panel, jobBar: JobBar) -> None:
        self._panel, self._ui = panel, panel.ui
        self._edited: Callable[[Callable[[], None]], Callable[..., None]] = lambda act: panel.edited(jobBar.slot(act))
        self._rows: list[tuple[qt.QLabel, Any]] = []
        self._names: list[str] = []
        self._volume: slicer.vtkMRMLScalarVolumeNode | None = None
        self._values = controls.TextField(panel.ui.valuesEdit, self._edited(self._takeValues))
        panel.ui.sequenceSelector.currentIndexChanged.connect(self._edited(self._takeSequence))
        panel.ui.sourcesCheckBox.toggled.connect(panel.refreshSoon)

    def commit(self) -> None:
        """Take up values that are still being typed, and raise what is wrong with them."""
        self._takeValues()

    def show(self, request: Request) -> None:
        ui, model = self._ui, models.describe(request.model) if request.model else models.ModelEntry("", "")
        own = request.sequence or next(iter(model.sequences), None)
        later = model.sequences[model.sequences.index(own) + 1 :] if own in model.sequences else ()
        asked = ui.sourcesCheckBox.isChecked()
        self._names = list(dict.fromkeys([*later, *request.scans, *[_PRE_CONTRAST] * (asked and own != _PRE_CONTRAST)]))
        valueNames = dict.fromkeys([*model.variables, *request.values, *_SERUM * asked])
        while len(self._rows) < len(self._names):
            self._addRow()
        for index, (label, selector) in enumerate(self._rows):
            label.setVisible(index < len(self._names))
            selector.setVisible(index < len(self._names))
        for name, (label, selector) in zip(self._names, self._rows, strict=False):
            label.setText(f"{name}:")
            selector.sortFilterProxyModel().setProperty("hiddenNodeIDs", display.overlayIds())
            selector.setCurrentNodeID(request.scans[name].GetID() if name in request.scans else "")
        controls.setChoices(ui.sequenceSelector, {name: name for name in model.sequences}, own)
        ui.sequenceSelector.setVisible(len(model.sequences) > 1)
        typed = ", ".join(f"{name}={value}" for name, value in request.values.items())
        self._values.show(typed, discardTyping=request.volume is not self._volume)  # values belong to one patient
        self._volume = request.volume
        ui.valuesEdit.setPlaceholderText(", ".join(f"{name}=" for name in valueNames))
        for widget in (ui.valuesLabel, ui.valuesEdit):
            widget.setVisible(bool(valueNames))
        ui.sourcesBox.setVisible(bool(self._names or valueNames))

    def _addRow(self) -> None:
        label, selector = qt.QLabel(), slicer.qMRMLNodeComboBox()
        label.setTextFormat(qt.Qt.PlainText)
        selector.setProperty("nodeTypes", ["vtkMRMLScalarVolumeNode"])
        for name in ("showChildNodeTypes", "addEnabled", "removeEnabled"):
            selector.setProperty(name, False)
        selector.setProperty("noneEnabled", True)
        selector.setToolTip(_("The same patient's scan of this sequence, if there is one. It needs no registration."))
        selector.setMRMLScene(slicer.mrmlScene)
        selector.currentNodeIDChanged.connect(self._edited(self._takeScans))
        self._ui.scansBox.layout().addWidget(label, len(self._rows), 0)
        self._ui.scansBox.layout().addWidget(selector, len(self._rows), 1)
        self._ui.scansBox.layout().setColumnStretch(1, 1)
        self._rows.append((label, selector))

    def _set(self, **changes: Any) -> None:
        self._panel.logic.request = replace(self._panel.logic.request, **changes)

    def _takeScans(self) -> None:
        chosen = {
            name: selector.currentNode() for name, (_label, selector) in zip(self._names, self._rows, strict=False)
        }
        self._set(scans={name: node for name, node in chosen.items() if node})

    def _takeSequence(self) -> None:
        isMain = self._ui.sequenceSelector.property("currentIndex") == 0
        self._set(sequence=None if isMain else controls.choice(self._ui.sequenceSelector), scans={})

    def _takeValues(self) -> None:
        self._set(values=assignments.parse(self._ui.valuesEdit.property("text")))
