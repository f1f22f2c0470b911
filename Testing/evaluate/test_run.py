import os
import shutil
import subprocess
import sys

import pytest
from sklearn.metrics import roc_auc_score

from merit_staging import MeritError, load_model, measure, stage
from merit_staging.batch.record import Batch
from merit_staging.batch.run import run_batch
from merit_staging.report.table import read_csv, write_csv
from merit_training.evaluate import answers
from merit_training.evaluate.run import evaluate
from merit_training.simulate.cohort import simulate_cohort


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Four simulated patients with a FIB-4 that orders them perfectly, and a row whose scan is missing."""
    path = simulate_cohort(4, tmp_path_factory.mktemp("cohort"), seed=77, workers=1)
    rows = [{**row, "centre": "", "FIB-4": f"{row['stage'][1]},5"} for row in read_csv(path)]
    write_csv(path, [*rows, {"case": "lost", "image": "lost.nii.gz", "stage": "S2"}])
    return path


def test_the_command_scores_what_stage_answers_and_needs_no_torch(table, tmp_path):
    baseline = shutil.copy(load_model("demo").path, tmp_path / "baseline.merit")
    for package in "torch", "sklearn":
        (tmp_path / f"{package}.py").write_text("raise ImportError")
    options = [
        "--model",
        "demo",
        "--compare",
        "FIB-4",
        "--compare",
        baseline,
        "--compare",
        "-liver_volume_ml",
        "--workers",
        "1",
        "--out",
        tmp_path / "out",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "merit_training", "evaluate", table, *options],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "Scored 4 cases" in done.stdout
    assert "simulated" in done.stdout

    first, predictions = read_csv(table)[0], read_csv(tmp_path / "out" / "predictions.csv")
    direct = stage(table.parent / first["image"], "demo", table.parent / first["mask"])
    assert float(predictions[0]["p_S4"]) == pytest.approx(direct.probabilities["S4"])
    assert direct.stage == (predictions[0]["predicted"] if predictions[0]["status"] == "ok" else None)
    assert (predictions[-1]["case"], predictions[-1]["status"]) == ("lost", "refused")
    compared = read_csv(tmp_path / "out" / "comparison.csv")
    column, model, volume, *_ = (row for row in compared if (row["group"], row["endpoint"]) == ("All scored", "S4"))
    assert (column["auc_other"], model["auc_difference"], model["cases"]) == ("1.0", "0.0", "4")
    scans = read_csv(table)[:4]
    volumes = [
        measure(table.parent / r["image"], table.parent / r["mask"]).measurements["liver_volume_ml"] for r in scans
    ]
    expected = roc_auc_score([row["stage"] == "S4" for row in scans], [-each.value for each in volumes])
    assert (volume["against"], volume["cases"], float(volume["auc_other"])) == (
        "-liver_volume_ml",
        "4",
        pytest.approx(expected),
    )
    assert {row["in_training_set"] for row in predictions[:4]} == {"False"}
    assert "cannot be told" not in done.stdout


def test_mistakes_are_refused_before_anything_is_written(table, tmp_path):
    with pytest.raises(MeritError, match=r"fib5.*fib-4"):
        evaluate(table, "demo", tmp_path / "out", compare=["fib5"])
    write_csv(tmp_path / "predictions.csv", [{"case": "a", "image": "a.nii.gz"}])
    with pytest.raises(MeritError, match="reference stage"):
        evaluate(tmp_path / "predictions.csv", "demo", tmp_path / "out")
    with pytest.raises(MeritError, match="would be lost"):
        evaluate(tmp_path / "predictions.csv", "demo", tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_finished_batch_is_reused_as_far_as_it_holds(table, tmp_path, monkeypatch):
    run_batch(table, tmp_path / "batch", "demo", workers=1, prevalence=[70, 20, 7, 3])
    options = {"compare": "liver_volume_ml", "workers": 1}
    fresh = evaluate(table, "demo", tmp_path / "fresh", **options)
    first, staged = read_csv(table)[0]["case"], []
    (tmp_path / "batch" / first / "report.html").unlink()
    monkeypatch.setattr(answers, "stage", lambda case, *a, **k: staged.append(case.name) or stage(case, *a, **k))
    assert evaluate(table, "demo", tmp_path / "reused", batch=tmp_path / "batch", **options) == pytest.approx(fresh)
    assert staged == [first, "lost"]
    one, other = (read_csv(tmp_path / name / "comparison.csv") for name in ("fresh", "reused"))
    assert one == other

    Batch().save(tmp_path)
    with pytest.raises(MeritError, match="not run with this model"):
        evaluate(table, "demo", tmp_path / "out", batch=tmp_path)
