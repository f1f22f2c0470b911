"""What both panels share: the scene holds the settings, and the widgets are redrawn from it."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic, ScriptedLoadableModuleWidget

from MERITStagingLib.panel import controls
from MERITStagingLib.panel.jobbar import JobBar


class Panel(ScriptedLoadableModuleWidget):
    """A subclass gives `logic`, `build` and `refresh`. Many changes in a row cost one refresh, after the last."""

    logic: ScriptedLoadableModuleLogic

    def setup(self) -> None:
        super().setup()
        self.ui = controls.loadUi(self.resourcePath(f"UI/{self.moduleName}.ui"), self.layout)
        self.entered = True
        self._bars: list[JobBar] = []
        self._listening = False
        self._observed: list[tuple[vtk.vtkObject, int]] = []
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.refreshNow)
        self.build()
        self.refreshNow()

    def build(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def enter(self) -> None:
        self.entered = True
        self.refreshNow()

    def exit(self) -> None:
        self.entered = False

    def cleanup(self) -> None:
        for bar in self._bars:
            bar.cancel()
        self._unobserve()
        self._listening = False  # the selectors signal once more as they lose their scene
        self._timer.blockSignals(True)

    def addJobBar(self, place: qt.QWidget) -> JobBar:
        self._bars.append(JobBar(place, self.refreshSoon))
        return self._bars[-1]

    def refreshSoon(self, *_event: Any) -> None:
        self._timer.start(0)

    def refreshNow(self) -> None:
        scene = slicer.mrmlScene
        if scene.IsBatchProcessing():
            self._timer.start(100)
            return
        self._listening = False
        self._unobserve()
        try:
            self.refresh()
        finally:
            self._listening = True
            self.observe(self.logic.getParameterNode(), vtk.vtkCommand.ModifiedEvent)
            self.observe(scene, scene.NodeRemovedEvent)
            for event in (scene.StartCloseEvent, scene.StartImportEvent):
                self._observed.append((scene, scene.AddObserver(event, self._pause)))

    def observe(self, subject: vtk.vtkObject | None, *events: int) -> None:
        """Refresh on these events, until the next refresh."""
        if subject:
            self._observed += [(subject, subject.AddObserver(event, self.refreshSoon)) for event in events]

    def edited(self, action: Callable[[], object]) -> Callable[..., None]:
        """A slot for the user's edits. It ignores what a refresh, or a scene's closing or opening, does to a widget."""

        def slot(*_arguments: object) -> None:
            if self._listening:
                action()
            self.refreshSoon()

        return slot

    def setting(self, name: str) -> str:
        return self.logic.getParameterNode().GetParameter(name)

    def setSetting(self, name: str, value: object) -> None:
        self.logic.getParameterNode().SetParameter(name, "" if value is None else str(value))

    def _pause(self, *_event: Any) -> None:
        self._listening = False
        self.refreshSoon()

    def _unobserve(self) -> None:
        for subject, tag in self._observed:
            subject.RemoveObserver(tag)
        self._observed = []
