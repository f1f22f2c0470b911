"""The output guard on the folders of training, evaluation and simulation. Nothing is trained here."""

import shutil
from pathlib import Path

import pytest
from read.samples import refused

from merit_staging.cli.demo import run_demo
from merit_staging.core.contents import OutputKind
from merit_staging.core.output import claim
from merit_training import train, train_segmenter
from merit_training.engine.run import owns_run_folder, read_run
from merit_training.evaluate.run import evaluate
from merit_training.experiments.run import experiment
from merit_training.simulate.cohort import simulate_cohort
from merit_training.staging.calibrate import calibrate

RUNS = {
    "train": lambda out: train("cohort.csv", out),
    "train-segmenter": lambda out: train_segmenter("cohort.csv", out=out),
    "calibrate": lambda out: calibrate("cohort.csv", "demo", out),
    "experiment": lambda out: experiment("fusion", "cohort.csv", out),
}
OTHERS = {
    "evaluate": lambda out: evaluate("cohort.csv", "demo", out, workers=1),
    "simulate": lambda out: simulate_cohort(1, out),
    "demo": run_demo,
}


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    Path("cohort.csv").write_text("case,image,stage\na,missing.nii,S1\n")


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/0.2.0.zip", tmp_path / "old")
    return tmp_path / "old"


@owns_run_folder
def open_folder(out):
    return read_run(out)


@pytest.mark.parametrize("command", RUNS | OTHERS)
def test_a_second_command_is_refused(command):
    with claim("out", OutputKind("first", "")), refused("out_locked"):
        (RUNS | OTHERS)[command](Path("~/out"))
    assert [path.name for path in Path().iterdir() if not path.name.startswith(".")] == ["cohort.csv"]


@pytest.mark.parametrize("name", ["run.json", "splits.csv", "held_out.csv", "fold-1/checkpoint.safetensors"])
def test_a_run_takes_over_no_one_elses_files(name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("{}")
    for command in RUNS.values():
        with refused("out_in_use"):
            command("out")


def test_runs_of_format_1_are_ours(released):
    for run in ("unfinished", "segmenter-run"):
        assert open_folder(released / run)["format_version"] == 1
    with refused("run_finished"):
        open_folder(released / "metavir")
    record = released / "unfinished/run.json"
    record.write_bytes(record.read_bytes()[:200])
    with refused("run_damaged"):
        open_folder(record.parent)


def test_only_the_first_of_torchruns_processes_takes_the_lock(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with claim("out", OutputKind("first", "")):
        monkeypatch.setenv("RANK", "1")
        assert open_folder("out") is None
        monkeypatch.setenv("RANK", "0")
        with refused("out_locked"):
            open_folder("out")


def test_an_evaluation_keeps_one_of_format_1_and_tables_with_notes(released):
    folder = released / "metavir/evaluation"
    old = {path.name: path.read_bytes() for path in folder.iterdir()}
    OTHERS["evaluate"](folder)
    (folder / "predictions.csv").write_text("my notes")
    OTHERS["evaluate"](folder)
    assert old.items() <= {path.name: path.read_bytes() for path in (folder / "earlier").iterdir()}.items()
    assert [(path.name, path.read_text()) for path in folder.glob("edited-*/*")] == [("predictions.csv", "my notes")]
    assert "refused" in (folder / "predictions.csv").read_text()
