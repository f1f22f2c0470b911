"""The panel's settings, to and from the parameter node, and as options of `merit train`."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from MERITStagingLib.panel import controls
from MERITStagingLib.panel.base import Panel

SEGMENTER = "train-segmenter"
_COUNTS = ("folds", "epochs")
_TEXTS = ("structures", "sequence", "variables")
_OPTIONS = {
    "train": ("task", "sequence", "variables", "preset", "weights", "folds", "skip_refused"),
    SEGMENTER: ("init", "structures", "method"),
}
_SHARED = ("epochs", "device")


def _menus() -> dict[str, dict[str, str]]:
    """The empty value stands for the command's own default."""
    return {
        "kind": {"": _("A staging model"), SEGMENTER: _("A segmenter")},
        "task": {
            "": _("Every stage of the cohort's system"),
            "four-stage": _("Four classes, as in the paper"),
            "cirrhosis": _("Cirrhosis or not"),
            "substantial-fibrosis": _("Substantial fibrosis or not"),
        },
        "preset": {"": _("Fast"), "paper": _("As in the paper (needs a GPU)")},
        "weights": {"": _("ImageNet weights (downloaded once)"), "none": _("Random weights")},
        "skip_refused": {"": _("Stop, and name them"), "yes": _("Leave them out, and count them")},
        "init": {"": _("Random weights"), "bundled": _("The bundled segmenter")},
        "method": {
            "": _("Ensemble"),
            "dropout": _("Monte Carlo dropout"),
            "neural-linear": _("Neural linear"),
        },
        "device": {"": _("The GPU, if there is one"), "cpu": _("CPU"), "cuda": _("GPU (CUDA)")},
    }


class Options:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui = panel, panel.ui
        for name in _menus():
            self._widget(name).currentIndexChanged.connect(panel.edited(partial(self._take, name)))
        for name in _COUNTS:
            self._widget(name).valueChanged.connect(panel.edited(partial(self._take, name)))
        self._texts = {name: controls.TextField(self._widget(name), partial(panel.setSetting, name)) for name in _TEXTS}
        self._ui.weightsBrowse.clicked.connect(panel.edited(self._chooseWeights))

    @property
    def command(self) -> str:
        return self._panel.setting("kind") or "train"

    def values(self) -> dict[str, Any]:
        for field in self._texts.values():
            field.commit()
        values = {name: self._panel.setting(name) or None for name in (*_OPTIONS[self.command], *_SHARED)}
        return values | ({"skip_refused": True} if values.get("skip_refused") else {})

    def show(self) -> None:
        setting = self._panel.setting
        for name, choices in _menus().items():
            own = {} if setting(name) in choices else {setting(name): Path(setting(name)).name}
            controls.setChoices(self._widget(name), choices | own, setting(name))
        for name in _COUNTS:
            self._widget(name).setValue(int(setting(name) or 0))
        for name, field in self._texts.items():
            field.show(setting(name))
        for command, names in _OPTIONS.items():
            for name in names:
                self._widget(name).setVisible(command == self.command)
                getattr(self._ui, f"{name}Label").setVisible(command == self.command)
        self._ui.weightsBrowse.setVisible(self.command != SEGMENTER)

    def _widget(self, name: str) -> qt.QWidget:
        return getattr(self._ui, f"{name}SpinBox" if name in _COUNTS else f"{name}Selector")

    def _take(self, name: str) -> None:
        widget = self._widget(name)
        self._panel.setSetting(name, widget.property("value") or None if name in _COUNTS else controls.choice(widget))

    def _chooseWeights(self) -> None:
        kinds = _("Weights (*.safetensors);;All files (*)")
        if path := qt.QFileDialog.getOpenFileName(None, _("Choose the first weights"), "", kinds):
            self._panel.setSetting("weights", path)
