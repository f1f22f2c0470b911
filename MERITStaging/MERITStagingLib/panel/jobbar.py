"""A job's progress, time left, cancel button and error, and the question before installing."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import qt
import slicer
from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Step
from MERITStagingLib import folders, install
from MERITStagingLib.job import BackgroundJob, Steps, explained
from MERITStagingLib.panel import controls

T = TypeVar("T")
_ESTIMATE_AFTER_S = 10


class JobBar:
    """Runs one job at a time, and calls `changed` when one starts or ends."""

    def __init__(self, place: qt.QWidget, changed: Callable[[], None]) -> None:
        self.ui = controls.loadUi(folders.STAGING / "Resources" / "UI" / "MERITJobBar.ui", place.layout())
        self.job: BackgroundJob[Any] | None = None
        self._place, self._changed = place, changed
        self._clock = TimeLeft()
        self.ui.cancelButton.clicked.connect(controls.slot(self.cancel))
        self.showError(None)

    def start(
        self,
        steps: Steps[T],
        then: Callable[[T], object] = lambda _value: None,
        *,
        needs: tuple[Path, ...] = install.STAGING,
        runner: Callable[[Steps[T]], BackgroundJob[T]] = BackgroundJob,
    ) -> BackgroundJob[T] | None:
        """Run `steps` and hand their value to `then`. Missing packages are installed first, if the user agrees."""
        if self.job:
            return None
        if needed := install.missing(needs):
            if not install.lacksTorch(needs) and not _mayInstall([each.name for each in needed]):
                self.showError(MeritError("declined", _("Nothing was installed."), _("Help has an offline install.")))
                return None
            steps = _afterInstalling(needs, steps)
        job = self.job = runner(steps)
        self._clock = TimeLeft()
        job.onProgress.append(self._showStep)
        job.onFinished.append(lambda job: self._finish(job, then))
        self._showStep(Step(_("Starting"), 0))
        self.showError(None)
        self._changed()
        return job

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def slot(self, action: Callable[[], object]) -> Callable[..., None]:
        """A slot whose failure shows here, where Qt would only print it."""

        def guarded(*_arguments: object) -> None:
            try:
                action()
            except Exception as error:
                self.showError(explained(error))

        return guarded

    def showError(self, error: MeritError | None) -> None:
        controls.setText(self.ui.errorLabel, f"{error.cause}\n{error.remedy}" if error else "")
        self.ui.running.setVisible(bool(self.job))
        self._place.setVisible(bool(self.job or error))

    def _showStep(self, step: Step) -> None:
        self.ui.progressBar.setValue(round(100 * step.fraction))
        seconds = self._clock.seconds(step.fraction, time.monotonic())
        self.ui.statusLabel.setText(step.message[:200] + ("" if seconds is None else f"\n{_inWords(seconds)}"))

    def _finish(self, job: BackgroundJob[T], then: Callable[[T], object]) -> None:
        self.job = None
        self.showError(None if job.cancelled else job.error)
        if not job.error:
            self.slot(lambda: then(job.value))()
        self._changed()


class TimeLeft:
    """Extrapolates the recent pace. A leap in progress, as over the work that a resumed run skips, restarts it."""

    def __init__(self) -> None:
        self._since: tuple[float, float] | None = None
        self._last = 0.0

    def seconds(self, fraction: float, now: float) -> float | None:
        if self._since is None or not 0 <= fraction - self._last < 0.05:
            self._since = fraction, now
        self._last = fraction
        done, spent = fraction - self._since[0], now - self._since[1]
        return spent * (1 - fraction) / done if done > 0 and spent >= _ESTIMATE_AFTER_S else None


def _inWords(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours:
        return _("About {hours} h {minutes} min left").format(hours=hours, minutes=minutes)
    return _("About {minutes} min left").format(minutes=minutes) if minutes else _("Less than a minute left")


def _mayInstall(names: list[str]) -> bool:
    question = _(
        "SlicerMERIT needs these Python packages, with what they depend on: {names}.\n\n"
        "Download them and install them into Slicer? The packages that come with Slicer stay as they are."
    )
    return slicer.util.confirmOkCancelDisplay(question.format(names=", ".join(names)), _("Install Python packages"))


def _afterInstalling(needs: tuple[Path, ...], steps: Steps[T]) -> Steps[T]:
    yield from install.steps(needs)
    return (yield from steps)
