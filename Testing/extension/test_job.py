import sys

import psutil
import pytest
import qt

from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Step
from MERITStagingLib import assignments
from MERITStagingLib.job import BackgroundJob
from MERITStagingLib.panel.jobbar import TimeLeft
from MERITStagingLib.process import Command, IdleWorkers, merit, worker

EMIT = "import json\ndef emit(event, **rest): print(json.dumps({'event': event, **rest}), flush=True)\n"


@pytest.fixture
def script(app, tmp_path, monkeypatch):
    """Steps that run the given source in a subprocess, and return what it says."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def steps(source):
        (tmp_path / "child.py").write_text(EMIT + source, encoding="utf-8")
        return (yield Command("child", (), span=(0.5, 1)))

    return steps


def test_progress_and_messages_arrive_while_the_window_lives(script):
    source = """
import sys, time
print("a library's noise")
line = json.dumps({"event": "progress", "message": "Größe", "fraction": 0.5, "details": {"epoch": 1}})
print(line[:20], end="", flush=True); time.sleep(0.2); print(line[20:])
emit("message", message="done")
"""
    job, steps, ticks = BackgroundJob(script(source)), [], []
    job.onProgress.append(steps.append)
    timer = qt.QTimer()
    timer.timeout.connect(lambda: ticks.append(1))
    timer.start(1)
    assert job.wait() == ["done"]
    timer.stop()
    assert steps == [Step("Größe", 0.75, {"epoch": 1})]
    assert len(ticks) > 2


@pytest.mark.parametrize(
    ("source", "code", "cause"),
    [
        ("emit('error', code='no_liver', cause='No liver.', remedy='Draw it.'); exit(1)", "no_liver", "No liver."),
        ("raise ValueError('the real reason')", "job_failed", "ValueError: the real reason"),
        ("import psutil; psutil.Process().kill()", "job_killed", "memory"),
    ],
)
def test_a_failure_gives_cause_and_remedy(script, source, code, cause):
    with pytest.raises(MeritError) as raised:
        BackgroundJob(script(source)).wait()
    assert raised.value.code == code and cause in raised.value.cause and raised.value.remedy


def test_a_python_that_cannot_start_is_an_error(script, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "PythonSlicer"))
    with pytest.raises(MeritError, match="could not be started"):
        BackgroundJob(script("")).wait()


def test_cancel_ends_the_whole_tree_and_cleans_up(app, script):
    source = """
import os, subprocess, sys, time
if len(sys.argv) < 3:
    subprocess.Popen([sys.executable, __file__, *sys.argv[1:], "deeper"])
line = json.dumps({"event": "progress", "message": str(os.getpid()), "fraction": 0, "details": {}})
os.write(1, line.encode() + b"\\n")
time.sleep(60)
"""
    cleaned, tree = [], []

    def steps():
        try:
            yield from script(source)
        finally:
            cleaned.append(True)

    job = BackgroundJob(steps())
    job.onProgress.append(lambda step: tree.append(psutil.Process(int(step.message))))
    app.wait_until(lambda: len(tree) == 3)
    job.cancel()

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    app.wait_until(lambda: all(map(ended, tree)), timeout_s=10)
    assert job.cancelled and cleaned == [True]


def test_a_worker_stays_warm_through_a_refusal_and_is_replaced_when_it_dies(app):
    def card(model):
        return BackgroundJob.of(worker("card", model)).wait()

    def waiting():
        return [process.processId() for process in IdleWorkers._waiting]

    assert "SIMULATED" in card("demo")[0]
    warm = waiting()
    with pytest.raises(MeritError, match=r"gone\.merit"):
        card("gone.merit")
    assert warm and waiting() == warm
    IdleWorkers._waiting[-1].closeWriteChannel()  # as when Slicer crashes
    assert IdleWorkers._waiting[-1].waitForFinished(30_000)
    assert "SIMULATED" in card("demo")[0] and warm[-1] not in waiting()


def test_options_cannot_be_mistaken_for_others():
    command = merit("stage", "a b.nrrd", model="--out", slice=0, mask=None, per_rater=True, prevalence=[0.5, 0.5])
    assert command.arguments == (
        *("stage", "a b.nrrd", "--model=--out", "--slice=0"),
        *("--per-rater", "--prevalence=0.5,0.5"),
    )


def test_settings_on_one_line_become_a_repeated_option():
    typed = assignments.parse("patient = MRN, stage=Fibrosis, by biopsy; centre=none")
    assert merit(column=typed).arguments == tuple(
        f"--column={each}" for each in ("patient=MRN", "stage=Fibrosis, by biopsy", "centre=none")
    )
    for text in ("MRN", "patient=", "patient=a, patient=b"):
        with pytest.raises(MeritError, match="NAME=VALUE"):
            assignments.parse(text)


def test_time_left_ignores_the_work_that_a_resumed_run_skips():
    clock = TimeLeft()
    assert clock.seconds(0.0, now=0) is None
    assert clock.seconds(0.50, now=1) is None
    assert clock.seconds(0.52, now=21) == pytest.approx(480)
