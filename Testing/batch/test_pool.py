import os
import socket
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import loky
import psutil
import pytest
from distributed import LocalCluster
from read.samples import refused

from merit_staging.core import cluster as cluster_module
from merit_staging.core import pool
from merit_staging.core.errors import MeritError
from merit_staging.core.pool import map_cases
from merit_staging.data.cohort import Case


def cases(*names):
    return [Case(name, Path(name), name) for name in names]


def make_work():
    def work(case):  # nested, so that it travels by value to workers, which cannot import tests
        if case.name == "crash":
            os._exit(9)
        if case.name == "bad":
            raise MeritError("bad", "It is bad.", "Mend it.")
        if case.name == "bug":
            raise ValueError("/patients/Müller")
        time.sleep({"slow": 0.3, "hung": 600}.get(case.name, 0))
        return case.name.upper()

    return work


def shown(outcomes):
    return [(case.name, getattr(outcome, "code", outcome)) for case, outcome in outcomes]


MIXED = [
    ("slow", "SLOW"),
    ("crash", "worker_crashed"),
    ("a", "A"),
    ("bad", "bad"),
    ("bug", "internal_error"),
    ("b", "B"),
]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_crash_or_an_error_costs_only_its_own_case(workers):
    steps = []
    outcomes = list(map_cases(make_work(), cases(*dict(MIXED)), workers, progress=steps.append, isolate=True))
    assert shown(outcomes) == MIXED
    assert "Müller" not in str(outcomes[4][1])
    assert [step.fraction for step in steps] == pytest.approx([n / 6 for n in range(1, 7)])


def test_a_hung_case_is_stopped_and_the_rest_go_on(monkeypatch):
    """A case has begun when the one before it is reported, so the short limit falls on the third alone."""
    monkeypatch.setattr(pool, "_TURN_SECONDS", 0.05)

    def set_limit(step):
        monkeypatch.setattr(pool, "_LIMIT_MINUTES", 0.002 if step.message == "1 of 4 cases" else 30)

    outcomes = map_cases(make_work(), cases("a", "b", "hung", "c"), 1, progress=set_limit, isolate=True)
    assert shown(outcomes) == [("a", "A"), ("b", "B"), ("hung", "timed_out"), ("c", "C")]


def test_hours_of_sleep_time_no_case_out(monkeypatch):
    monkeypatch.setattr(pool, "time", SimpleNamespace(monotonic=count(0, 3600).__next__))
    assert shown(map_cases(make_work(), cases(*"abcd"), 2)) == list(zip("abcd", "ABCD", strict=True))


def test_few_cases_start_no_process():
    assert [pid for _, pid in map_cases(lambda case: os.getpid(), cases("a", "b"))] == [os.getpid()] * 2


def test_workers_are_reused_share_the_cores_and_end_with_the_job(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 7)
    seen = {
        value for _, value in map_cases(lambda case: (os.getpid(), os.environ["OMP_NUM_THREADS"]), cases(*"abcdef"), 2)
    }
    assert [threads for _, threads in seen] == ["3", "3"]
    assert not any(psutil.pid_exists(pid) for pid, _ in seen)


def test_a_script_needs_no_main_guard_and_its_workers_die_with_it(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, time\n"
        "from merit_staging.core.pool import map_cases\n"
        "def work(case):\n"
        "    os.write(1, b'%d\\n' % os.getpid())\n"
        "    time.sleep(120)\n"
        "list(map_cases(work, [1, 2], 2))\n"
    )
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        workers = {int(parent.stdout.readline()) for _ in range(2)}
        parent.kill()
        assert len(workers - {parent.pid}) == 2
        parent.communicate(timeout=30)  # the pipe closes only when every worker has gone


def test_workers_run_behind_slicers_launcher(tmp_path):
    """Windows starts python-real itself. Elsewhere the launcher stays, as the worker's parent."""
    for name in ("PythonSlicer", "python-real"):
        (tmp_path / name).write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
        (tmp_path / name).chmod(0o755)
    code = f"""import sys
from merit_staging.core.pool import map_cases
sys.executable = {str(tmp_path / "PythonSlicer")!r}
print([value for _, value in map_cases(abs, [-1, -2], isolate=True)])
from loky.backend import spawn
print(spawn.get_executable(), sys.executable)"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert printed == ["[1, 2]", f"{tmp_path / 'python-real'} {tmp_path / 'PythonSlicer'}"]


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent, refused("no_scheduler"):
        silent.bind(("127.0.0.1", 0))
        list(map_cases(make_work(), cases("a"), scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}"))


def test_on_dask_a_crash_does_not_cost_the_cases_beside_it():
    options = {"n_workers": 1, "threads_per_worker": 3, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"allowed_failures": 0}, silence_logs=60) as cluster:
        assert shown(map_cases(make_work(), cases(*dict(MIXED)), scheduler=cluster.scheduler_address)) == MIXED
