"""The desktop shell's part: `slicer.app`, the scripted-module base classes, dialogs, and loading a module."""

import atexit
import importlib
import os
import sys
import tempfile
import time
import types
import unittest
from functools import cache
from pathlib import Path

import slicer
from PySide6 import QtCore, QtWidgets

from slicer_host import widgets
from slicer_host.binding import make_qt
from slicer_host.core import Core

SOURCE = Path(__file__).parents[2]
MODULES = ("MERITStaging", "MERITTraining")
PANEL_SIZE = 470, 830  # what is in sight of a panel in a window of 1600 x 1000, with Data Probe folded
# PythonSlicer. It outlives a Python that is killed.
LAUNCHER = """#!/bin/sh
"{python}" "$@"
status=$?
[ $status -le 128 ] && exit $status
echo "error: [{python}] exit abnormally - Report the problem." >&2
exit 1
"""


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        super().__init__()
        self.moduleName = type(self).__name__.removesuffix("Widget")
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / filename)


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if not node:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        slicer.app.processEvents()


def _add_module(name, **content):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(content)


class Application:
    """`answers` feeds the dialogs, in order. `asked`, `opened`, `selected` and `errors` record what a user sees."""

    def __init__(self):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self._folder = tempfile.TemporaryDirectory()
        self.answers, self.asked, self.opened, self.selected, self.errors = [], [], [], [], []
        self.exit_status, self.panels = None, {}
        self.render_pauses = []  # without one, the desktop draws every view after each change to the scene
        self.qt = QtWidgets.QApplication(["Slicer", "-style", "fusion"])
        self.core = Core(self._folder.name)
        self.launcher = Path(self._folder.name, "PythonSlicer")
        self.launcher.write_text(LAUNCHER.format(python=sys.executable), encoding="utf-8")
        self.launcher.chmod(0o755)
        self._add_qt()
        self._add_shell()
        sys.excepthook = self._record_error

    def _record_error(self, kind, error, trace):
        """Both bindings swallow exceptions in slots, and only call this hook."""
        self.errors.append(error)
        sys.__excepthook__(kind, error, trace)

    def _add_qt(self):
        qt = sys.modules["qt"] = make_qt()
        qt.QUiLoader = widgets.QUiLoader
        qt.QSettings = lambda: QtCore.QSettings(f"{self._folder.name}/Slicer.ini", QtCore.QSettings.IniFormat)
        qt.QDesktopServices = types.SimpleNamespace(openUrl=lambda url: self.opened.append(Path(url.toLocalFile())))
        # PythonQt returns the path alone, where PySide6 returns a pair.
        dialogs = ("getOpenFileName", "getSaveFileName", "getExistingDirectory")
        qt.QFileDialog = types.SimpleNamespace(**dict.fromkeys(dialogs, lambda _, title, *__: str(self._ask(title))))

    def _add_shell(self):
        bases = (
            ScriptedLoadableModule,
            ScriptedLoadableModuleWidget,
            ScriptedLoadableModuleLogic,
            ScriptedLoadableModuleTest,
        )
        _add_module("slicer.ScriptedLoadableModule", **{base.__name__: base for base in bases})
        _add_module("slicer.i18n", tr=lambda text: text, translate=lambda _, text: text)
        environment = QtCore.QProcessEnvironment.systemEnvironment()
        slicer.app = types.SimpleNamespace(
            processEvents=self.qt.processEvents,
            pauseRender=lambda: self.render_pauses.append(True),
            resumeRender=self.render_pauses.pop,
            applicationLogic=lambda: self.core.logic,
            startupEnvironment=lambda: QtCore.QProcessEnvironment(environment),
            aboutToQuit=types.SimpleNamespace(connect=atexit.register),
        )
        slicer.qMRMLNodeComboBox = widgets.qMRMLNodeComboBox
        slicer.util.confirmOkCancelDisplay = lambda text, *_, **__: self._ask(text)
        slicer.util.selectModule = self.selected.append
        slicer.util.getModuleWidget = self.panels.__getitem__
        slicer.util.exit = lambda status=0: setattr(self, "exit_status", status)

    def _ask(self, question):
        self.asked.append(question)
        return self.answers.pop(0)

    def load_modules(self, folders=tuple(SOURCE / name for name in MODULES)):
        """As Slicer does: all folders go on the path, then every top-level script in them is a module."""
        sys.path[:0] = map(str, folders)
        # Other modules' classes may not be there yet.
        later = {
            name: vars(slicer).pop(name) for name in dir(slicer) if name.startswith(("vtkMRMLMarkups", "vtkSlicer"))
        }
        for script in sorted(script for folder in folders for script in folder.glob("*.py")):
            module = types.SimpleNamespace(path=str(script))
            getattr(importlib.import_module(script.stem), script.stem)(module)
            setattr(slicer.modules, script.stem.lower(), module)
        vars(slicer).update(later)

    def open_panel(self, name):
        frame = widgets.qMRMLWidget()
        frame.setLayout(QtWidgets.QVBoxLayout())
        panel = getattr(sys.modules[name], f"{name}Widget")(frame)
        self.panels[name] = panel
        panel.setup()
        frame.resize(*PANEL_SIZE)
        frame.show()
        panel.enter()
        self.settle()
        return panel

    def settle(self):
        """Let pending timers fire, and raise what a slot has swallowed."""
        for _ in range(3):
            self.qt.processEvents()
        if self.errors:
            raise self.errors.pop(0)

    def wait_until(self, condition, timeout_s=600):
        deadline = time.monotonic() + timeout_s
        self.settle()
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.01)
            self.settle()
        self.settle()


@cache
def start():
    """The one application of this process."""
    return Application()
