"""One command in a subprocess, and the JSON events that it prints (merit_staging/cli/app.py)."""

import json
import logging
import os
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import qt
import slicer
from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.progress import Progress, Step
from MERITStagingLib import folders

WORKER = "MERITStagingLib.worker"
_IDLE_MS = 10 * 60 * 1000


@dataclass(frozen=True)
class Command:
    """`python -m module arguments`, in Slicer's Python unless `python` names another.

    `span` is its share of the job, and `remedy` serves where it fails without one.
    """

    module: str
    arguments: tuple[str, ...]
    span: tuple[float, float] = (0, 1)
    remedy: str | None = None
    python: str | None = None


def merit(*arguments: object, span: tuple[float, float] = (0, 1), **options: object) -> Command:
    """One of staging's `merit` commands. Options that are None or False are left out, and a mapping repeats one."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    flags = (flag for name, value in given.items() for flag in _flags(f"--{name.replace('_', '-')}", value))
    return Command("merit_staging", (*map(str, arguments), *flags), span)


def worker(*arguments: object, **options: Any) -> Command:
    """Make a short command for a worker that stays warm: one on a single case or model."""
    return replace(merit(*arguments, **options), module=WORKER)


def _flags(option: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{option}={name}={each}" for name, each in value.items()]
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return [option if value is True else f"{option}={text}"]


def absolute(path: PathLike) -> Path:
    """As an argument it cannot pass for an option, and it means the same in any working folder."""
    return user_path(path).absolute()


class IdleWorkers:
    """Workers that wait for their next command, with the library imported and the models open.

    They end after ten idle minutes, to give their memory back, and when their input closes, as it does with Slicer.
    """

    _waiting: ClassVar[list[qt.QProcess]] = []
    _timer: ClassVar[qt.QTimer | None] = None

    @classmethod
    def take(cls) -> qt.QProcess:
        while cls._waiting:
            process = cls._waiting.pop()
            process.waitForFinished(0)  # its state is otherwise only as new as the event loop's last turn
            if process.state() == qt.QProcess.Running:
                return process
        return _start(Command(WORKER, ()))

    @classmethod
    def keep(cls, process: qt.QProcess) -> None:
        if not cls._timer:
            cls._timer = qt.QTimer()
            cls._timer.setSingleShot(True)
            for signal in (cls._timer.timeout, slicer.app.aboutToQuit):
                signal.connect(lambda *_arguments: cls.stop())
        cls._waiting.append(process)
        cls._timer.start(_IDLE_MS)

    @classmethod
    def stop(cls) -> None:
        while cls._waiting:
            _kill(cls._waiting.pop())


class Process:
    """`messages` is what the command has said; `log` is the end of all else that it has printed."""

    def __init__(self, command: Command, progress: Progress) -> None:
        self.messages: list[str] = []
        self.log: deque[str] = deque(maxlen=200)
        self._command, self._progress = command, progress
        self._refusal: MeritError | None = None
        self._unfinishedLine = b""
        self._status: int | None = None  # a worker reports one, and lives on
        self._process = IdleWorkers.take() if command.module == WORKER else _start(command)
        self._started = self._process.waitForStarted()
        if self._started and command.module == WORKER:
            self._process.write(json.dumps(command.arguments).encode() + b"\n")

    def poll(self, waitMs: int = 0) -> bool:
        """Report what has been printed since the last call, and say whether the command has ended."""
        if waitMs:
            self._process.waitForReadyRead(waitMs)
        ended = self._process.state() == qt.QProcess.NotRunning
        output = self._unfinishedLine + self._process.readAllStandardOutput().data()
        *lines, self._unfinishedLine = output.split(b"\n")
        self.log.extend(self._process.readAllStandardError().data().decode(errors="replace").splitlines())
        for line in lines:
            self._read(line.decode(errors="replace").rstrip())
        if self._status is not None:
            IdleWorkers.keep(self._process)
        return ended or self._status is not None

    def error(self) -> MeritError | None:
        """Why the ended process failed, if it did."""
        crashed = self._process.exitStatus() == qt.QProcess.CrashExit
        status = self._process.exitCode() if self._status is None else self._status
        if self._started and not crashed and status == 0:
            return None
        if self._refusal:
            return self._refusal
        logging.error("SlicerMERIT: %s failed:\n%s", self._command.module, "\n".join(self.log))
        if not self._started and self._command.python:
            cause = _("{path} could not be started.").format(path=self._command.python)
            return MeritError("job_not_started", cause, _("Choose a Python environment's folder, or its program."))
        if not self._started:
            cause = _("Slicer's Python ({path}) could not be started.").format(path=sys.executable)
            return MeritError(
                "job_not_started", cause, _("Check that no virus scanner blocks it, or reinstall Slicer.")
            )
        # Slicer's Python runs under a launcher, which outlives it, says so, and exits with 1.
        if crashed or any("exit abnormally" in line for line in self.log):
            cause = _("The job was ended from outside, most often for lack of memory.")
            return MeritError("job_killed", cause, _("Close other programs, and run it again."))
        lines = [line.strip() for line in self.log if line.strip()]
        reason = next((line for line in reversed(lines) if "error" in line.lower()), "".join(lines[-1:]))
        if self._command.module.startswith("merit_") and status == 2:
            return MeritError("wrong_usage", reason, _("Check the command and its options."))
        remedy = self._command.remedy or _("Report it with the text in Slicer's error log (View, Error Log).")
        return MeritError("job_failed", _("The job failed: {reason}").format(reason=reason), remedy)

    def kill(self) -> None:
        _kill(self._process)

    def _read(self, line: str) -> None:
        event: dict[str, Any] = {}
        if line.startswith('{"event"'):
            with suppress(ValueError):
                event = json.loads(line)
        if event.get("event") == "progress":
            self._progress(Step(event["message"], event["fraction"], event["details"]))
        elif event.get("event") == "message":
            self.messages.append(event["message"])
        elif event.get("event") == "done":
            self._status = event["status"]
        elif event.get("event") == "error":
            self._refusal = MeritError(event["code"], event["cause"], event["remedy"])
        elif line:
            self.log.append(line)
            if self._command.arguments[-1:] in (("--help",), ("--version",)):  # these are plain text
                self.messages.append(line)
            if self._command.module == "pip":
                self._progress(Step(line, 0))


def _start(command: Command) -> qt.QProcess:
    process = qt.QProcess()
    process.setProcessEnvironment(_environment(isSlicers=not command.python))
    process.start(command.python or sys.executable, ["-m", command.module, *command.arguments])
    return process


def _kill(process: qt.QProcess) -> None:
    """End the whole tree: `sys.executable` is only a launcher, and a batch has workers."""
    if process.processId() and find_spec("psutil"):  # it is missing only while it is being installed
        import psutil

        with suppress(psutil.NoSuchProcess):
            _killTree(psutil.Process(process.processId()))
    process.kill()
    process.waitForFinished(1000)


def _killTree(process: Any) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process.suspend()  # or it could replace a child that has just been ended
        for child in process.children():
            _killTree(child)
        process.kill()


def _environment(isSlicers: bool) -> qt.QProcessEnvironment:
    """Another Python gets the environment from before Slicer's launcher set its own PYTHONHOME and library paths."""
    environment = qt.QProcessEnvironment.systemEnvironment() if isSlicers else slicer.app.startupEnvironment()
    paths = [str(folders.STAGING), str(folders.TRAINING), environment.value("PYTHONPATH", "")]
    environment.insert("PYTHONPATH", os.pathsep.join(dict.fromkeys(filter(None, paths))))
    # PYTHONSAFEPATH: a script in the folder that Slicer was started from must not shadow a package.
    for name in ("MERIT_EVENTS", "PYTHONUTF8", "PYTHONUNBUFFERED", "PYTHONSAFEPATH"):
        environment.insert(name, "1")
    return environment
