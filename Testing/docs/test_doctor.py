"""The report that the README asks for with a bug."""

import sys
from pathlib import Path

import onnxruntime
import pytest

from merit_training.cli import doctor


@pytest.fixture
def only(monkeypatch):
    """Run one check for real, and return its line and whether it failed."""

    def run(name):
        for other in {"_staging", "_segmenter", "_training"} - {f"_{name.lower()}"}:
            monkeypatch.setattr(doctor, other, str)
        lines, failed = doctor.diagnose()
        return next(line for line in lines if line.startswith(name)), name in failed

    return run


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("cannot import x (/data/Jane O'Brien/venv/x.py)", "cannot import x (.../x.py)"),
        (r"Error loading 'C:\\Users\\Jane Doe\\lib\\c10.dll'", "Error loading 'C:.../c10.dll'"),
        ("/home/jane/a.so: undefined symbol: f", ".../a.so: undefined symbol: f"),
        ("denied: /home/jane", "denied: /~"),
    ],
)
def test_a_failure_is_reported_without_its_folders(only, monkeypatch, message, left):
    def fail():
        raise OSError(message)

    monkeypatch.setattr(Path, "home", lambda: "/home/jane")
    monkeypatch.setattr(doctor, "_training", fail)
    assert only("Training") == (f"Training: FAILED, OSError: {left}", True)


def test_training_is_tried_and_a_missing_package_is_named(only, monkeypatch):
    assert only("Training")[0].startswith("Training: a convolution ran on")
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    line, failed = only("Training")
    assert "not installed: tensorboard." in line and not failed


def test_a_gpu_build_that_runs_on_the_cpu_is_told(only, monkeypatch):
    from merit_staging.inference.networks import Networks

    monkeypatch.setattr(Networks, "provider", "CPUExecutionProvider")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert only("Staging")[0].endswith("on CPUExecutionProvider")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    assert "cannot use a GPU" in only("Staging")[0]


def test_of_two_installed_versions_the_one_that_imports_is_given(only, monkeypatch, tmp_path):
    (tmp_path / "timm-0.1.dist-info").mkdir()
    (tmp_path / "timm-0.1.dist-info/METADATA").write_text("Name: timm\nVersion: 0.1\n", "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    assert only("  timm")[0] == "  timm 0.1"
