"""The job runner: all long work of both modules, driven by a timer so that the window stays alive."""

import logging
import time
from collections.abc import Callable, Generator
from typing import Any, ClassVar, Generic, TypeVar

import qt
import slicer
from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Progress, Step, portion
from MERITStagingLib.process import Command, Process

T = TypeVar("T")
Steps = Generator[Command | Step, list[str], T]
POLL_MS = 30
_WAITING = Step("", 0)  # for another job


class BackgroundJob(Generic[T]):
    """Runs a generator, a piece at each turn of the event loop.

    The generator yields a `Step` to report progress and let the window breathe, or a `Command` to have it run in a
    subprocess. It then gets the command's messages, or has its `MeritError` raised. On cancel it is closed.
    """

    running: ClassVar[set["BackgroundJob[Any]"]] = set()  # keeps alive the jobs that nobody else refers to

    def __init__(self, steps: Steps[T]) -> None:
        self.onProgress: list[Progress] = []
        self.onFinished: list[Callable[[BackgroundJob[T]], None]] = []
        self.error: MeritError | None = None
        self.value: T
        self.messages: list[str] = []  # all that its commands have said, also where they then failed
        self._steps = steps
        self._process: Process | None = None
        self._busy = self._cancelRequested = False
        self._timer = qt.QTimer()
        self._timer.timeout.connect(self._turn)
        self._timer.start(0)
        BackgroundJob.running.add(self)

    @staticmethod
    def of(command: Command) -> "BackgroundJob[list[str]]":
        """Start a job of one command, whose value is what that says."""

        def steps() -> Steps[list[str]]:
            return (yield command)

        return BackgroundJob(steps())

    @property
    def finished(self) -> bool:
        return self not in BackgroundJob.running

    @property
    def cancelled(self) -> bool:
        return self.error is not None and self.error.code == "cancelled"

    def wait(self) -> T:
        """Return the job's value, or raise its `MeritError`. The window keeps working meanwhile."""
        try:
            while not self.finished:
                self._turn(POLL_MS)
                slicer.app.processEvents()
        finally:
            self.cancel()
        if self.error:
            raise self.error
        return self.value

    def outcome(self) -> Steps[T]:
        """Wait for this job as a step of another. Cancelling that one leaves this one running."""
        while not self.finished:
            yield _WAITING
        if self.error:
            raise self.error
        return self.value

    def cancel(self) -> None:
        self._cancelRequested = True
        if self.finished or self._busy:  # a running generator cannot be closed; its turn ends with a second look
            return
        if self._process:
            self._process.kill()
        self._steps.close()
        self._finish(MeritError("cancelled", _("Cancelled."), _("Start again when you are ready.")))

    def _turn(self, waitMs: int = 0) -> None:
        if self.finished or self._busy:
            return
        self._busy = True
        try:
            self._advance(waitMs)
        except StopIteration as stop:
            self.value = stop.value
            self._finish(None)
        except Exception as error:
            if self._process:
                self._process.kill()
            self._steps.close()
            self._finish(explained(error))
        finally:
            self._busy = False
        if self._cancelRequested:
            self.cancel()

    def _advance(self, waitMs: int) -> None:
        if not self._process:
            work = next(self._steps)
        elif self._process.poll(waitMs) and not self._cancelRequested:
            ended, self._process = self._process, None
            error = ended.error()
            self.messages += ended.messages
            work = self._steps.throw(error) if error else self._steps.send(ended.messages)
        else:
            return
        if isinstance(work, Command):
            self._process = Process(work, portion(self._report, *work.span))
        elif work is _WAITING:
            time.sleep(waitMs / 1000)
        else:
            self._report(work)
        self._timer.start(POLL_MS if self._process or work is _WAITING else 0)

    def _report(self, step: Step) -> None:
        for listener in self.onProgress:
            listener(step)

    def _finish(self, error: MeritError | None) -> None:
        self.error = error
        self._timer.stop()
        BackgroundJob.running.discard(self)
        for listener in self.onFinished:
            listener(self)


def allowingRefusals(command: Command) -> Steps[None]:
    """`merit batch` and `merit check` write all their output, and only then fail if a case was refused."""
    try:
        yield command
    except MeritError as error:
        if error.code != "cases_refused":
            raise


def explained(error: Exception) -> MeritError:
    """Any failure as a cause and a remedy."""
    if isinstance(error, MeritError):
        return error
    if isinstance(error, OSError):
        return MeritError("file_error", f"{error}.", _("Check the path, its permissions and the free disk space."))
    logging.error("SlicerMERIT failed", exc_info=error)
    cause = _("SlicerMERIT failed: {reason}.").format(reason=repr(error))
    wrapped = MeritError("internal", cause, _("Report it with the text in Slicer's error log (View, Error Log)."))
    wrapped.__cause__ = error
    return wrapped
