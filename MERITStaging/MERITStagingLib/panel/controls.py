"""Filling plain Qt widgets, in the few idioms that are the same in PythonQt and PySide6."""

import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _


def loadUi(path: Path | str, layout: qt.QLayout) -> Any:
    """Add a .ui file's widget to a layout, and return its children by name."""
    widget = slicer.util.loadUI(str(path))
    layout.addWidget(widget)
    return slicer.util.childWidgetVariables(widget)


def slot(action: Callable[[], object]) -> Callable[..., object]:
    """The bindings differ in which of a signal's arguments they pass, so pass none."""
    return lambda *_arguments: action()


def addKey(button: qt.QAbstractButton, key: str) -> None:
    """Have a key click the button at once, and once.

    A button's own shortcut repeats while it is held, and acts a tenth of a second late, after the next key.
    """
    shortcut = qt.QShortcut(button)
    shortcut.setKey(qt.QKeySequence(key))
    shortcut.setAutoRepeat(False)
    shortcut.activated.connect(slot(button.click))


def setChoices(combo: qt.QComboBox, choices: Mapping[str, str], chosen: str | None) -> None:
    """`choices` maps values to labels. None is stored as the empty string."""
    shown = [(combo.itemData(index) or "", combo.itemText(index)) for index in range(combo.property("count"))]
    if shown != list(choices.items()):
        combo.clear()
        for value, label in choices.items():
            combo.addItem(label, value)
    combo.setCurrentIndex(list(choices).index(chosen or "") if (chosen or "") in choices else 0)


def choice(combo: qt.QComboBox) -> str | None:
    return combo.itemData(combo.property("currentIndex")) or None


def setText(label: qt.QLabel, text: str) -> None:
    """An empty label takes no room."""
    label.setText(text)
    label.setVisible(bool(text))


def openInBrowser(path: Path) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))


class RowTable:
    """A read-only table as high as its rows, up to `maxRows`. Column `wide` takes the spare width."""

    def __init__(self, widget: qt.QTableWidget, maxRows: int = 12, wide: int = 0) -> None:
        self._widget, self._maxRows, self._wide = widget, maxRows, wide
        self._shown: object = None
        self._items: list[qt.QTableWidgetItem] = []  # PythonQt may delete an item that Python no longer refers to

    def show(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        widget = self._widget
        widget.setVisible(bool(rows))
        if self._shown == (headings, rows):
            return
        self._shown = headings, rows
        widget.setRowCount(0)
        headings = headings[: len(rows[0])] if rows else headings
        widget.setColumnCount(len(headings))
        widget.setHorizontalHeaderLabels(list(headings))
        widget.setRowCount(len(rows))
        self._items = []
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                item = qt.QTableWidgetItem(text)
                if len(text) > 24:
                    item.setToolTip(f"<p>{html.escape(text)}</p>")
                widget.setItem(row, column, item)
                self._items.append(item)
        header = widget.horizontalHeader()
        widget.resizeColumnsToContents()
        header.setSectionResizeMode(self._wide, qt.QHeaderView.Stretch)
        rowsHeight = min(len(rows), self._maxRows) * widget.rowHeight(0)
        widget.setFixedHeight(header.property("sizeHint").height() + rowsHeight + 4)

    def select(self, row: int | None) -> None:
        """Highlight a row, and scroll to it when it is newly chosen."""
        if row is None:
            self._widget.clearSelection()
        elif row != self._widget.currentRow() or not self._widget.selectedItems():
            self._widget.setCurrentCell(row, 0)
            self._widget.scrollToItem(self._widget.item(row, 0), qt.QAbstractItemView.PositionAtCenter)


class TextField:
    """A line edit, most often for a path. `changed` gets the text when the user has chosen or typed it."""

    def __init__(self, edit: qt.QLineEdit, changed: Callable[[str], None]) -> None:
        self._edit, self._changed = edit, changed
        self._shown = ""
        edit.editingFinished.connect(slot(self.commit))

    def browseFolders(self, button: qt.QAbstractButton, title: str) -> None:
        button.clicked.connect(slot(lambda: self._take(qt.QFileDialog.getExistingDirectory(None, title, self._shown))))

    def browseCohorts(self, fileButton: qt.QAbstractButton, folderButton: qt.QAbstractButton) -> None:
        title, kinds = _("Choose a cohort"), _("Cohort tables (*.csv *.tsv *.xlsx *.npy);;All files (*)")
        fileButton.clicked.connect(
            slot(lambda: self._take(qt.QFileDialog.getOpenFileName(None, title, self._shown, kinds)))
        )
        self.browseFolders(folderButton, title)

    def show(self, path: str, discardTyping: bool = False) -> None:
        if path != self._shown or discardTyping:  # else leave alone what is being typed
            self._shown = path
            self._edit.setText(path)

    def commit(self) -> None:
        """Also called before a run: on macOS, clicking a button does not end the editing."""
        path = self._edit.property("text").strip().strip('"')  # Windows copies paths with quotes
        if path != self._shown:
            self.show(path)
            self._changed(path)

    def _take(self, path: str) -> None:
        if path:
            self._edit.setText(path)
            self.commit()
