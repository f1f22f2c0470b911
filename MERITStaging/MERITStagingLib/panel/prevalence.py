"""The boxes for the prevalence to assume, one for each of the model's classes."""

from collections.abc import Callable, Sequence
from typing import Any

import qt
from slicer.i18n import tr as _

_IN_A_ROW = 4


class PrevalenceBoxes:
    """`changed` is the slot for the user's edits."""

    def __init__(self, ui: Any, changed: Callable[..., None]) -> None:
        self._ui, self._changed = ui, changed
        self._boxes: list[qt.QSpinBox] = []
        self._count = 0
        ui.prevalenceCheckBox.toggled.connect(changed)

    def shares(self) -> list[float] | None:
        """Return the typed shares, scaled to add up to one; None for the model's own."""
        return self._typed() if self._ui.prevalenceCheckBox.isChecked() else None

    def show(self, classes: Sequence[str], given: list[float] | None, assumed: list[float] | None) -> None:
        """Show the `given` shares or, greyed out, those that the result has `assumed`."""
        self._count = len(classes)
        while len(self._boxes) < self._count:
            self._addBox()
        self._ui.prevalenceCheckBox.setEnabled(bool(classes))
        self._ui.prevalenceCheckBox.setChecked(bool(given))
        self._ui.sharesBox.setEnabled(bool(given))
        shares = next((each for each in (given, assumed) if each and len(each) == self._count), [1.0] * self._count)
        isTyped = shares == self._typed()  # rescaling what the user is typing would undo it
        for index, box in enumerate(self._boxes):
            box.setVisible(index < self._count)
        for box, name, share in zip(self._boxes, classes, shares, strict=False):
            box.setPrefix(f"{name}: ")
            if not isTyped:
                box.setValue(round(100 * share / sum(shares)))

    def _typed(self) -> list[float]:
        values = [box.property("value") for box in self._boxes[: self._count]]
        return [value / sum(values) for value in values]

    def _addBox(self) -> None:
        box = qt.QSpinBox()
        box.setRange(1, 99)
        box.setKeyboardTracking(False)
        box.setToolTip(_("This class's share. The shares are scaled to add up to 100%."))
        box.valueChanged.connect(self._changed)
        self._ui.sharesBox.layout().addWidget(box, *divmod(len(self._boxes), _IN_A_ROW))
        self._boxes.append(box)
