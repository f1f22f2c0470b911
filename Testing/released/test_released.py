"""What earlier releases stored, opened by today's code. The expected values are those releases' own answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from safetensors.torch import load_file
from slicer_host.application import start
from training.tiny import table, write_slices

from merit_staging import MeritError, Result, load_model, stage
from merit_staging.batch.run import run_batch
from merit_staging.batch.worklist import read_worklist
from merit_staging.report.table import read_csv
from merit_training import train

CASE = Path("batch/sim-7")
MODELS = {"model": "staging.merit", "segmenter": "segmenter.merit"}


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    for release in "0.1.0", "0.2.0":
        shutil.unpack_archive(Path(__file__).with_name(f"{release}.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stored(unpacked):
    return json.loads((CASE / "result.json").read_bytes())


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(path, value)}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, part in parts for leaf in leaves(part, (*path, key))}


def test_a_result_opens_whole_and_takes_another_prevalence(stored):
    result = Result.load(CASE)
    assert leaves(stored | {"format_version": 2}) <= leaves(result.model_dump(mode="json"))
    # 0.15 x 0.8856 / (0.4 x 0.0029 + 0.3 x 0.0133 + 0.15 x 0.0982 + 0.15 x 0.8856)
    assert result.with_prevalence([40, 30, 15, 15]).endpoints["S4"] == pytest.approx(0.8698, abs=1e-4)


def test_the_model_and_the_segmenter_answer_as_they_did(stored):
    before = sitk.GetArrayFromImage(sitk.ReadImage(CASE / "segmentation.seg.nrrd"))
    stage("scan.nii.gz", **MODELS).save(CASE)
    now = json.loads((CASE / "result.json").read_bytes())
    for name in ("status", "stage", "conformal_set", "rulings", "model", "central_slice"):
        assert now[name] == stored[name]
    for name in ("probabilities", "uncertainty", "atypicality"):
        assert now[name] == pytest.approx(stored[name], abs=0.005)
    for name in ("liver_volume_ml", "spleen_volume_ml"):
        assert {key: now["measurements"][name][key] for key in stored["measurements"][name]} == pytest.approx(
            stored["measurements"][name], rel=0.02
        )
    assert np.mean(sitk.GetArrayFromImage(sitk.ReadImage(CASE / "segmentation.seg.nrrd")) != before) < 0.002
    assert not list(CASE.glob("edited-*")), "the old segmentation was taken for a user's"


def test_the_model_still_knows_its_training_scans():
    met = stage("cohort/0.nii.gz", "staging.merit", "cohort/0_mask.nii.gz").provenance.scan_fingerprint
    assert met in load_model("staging.merit").card.training.fingerprints


def test_a_batch_is_browsed_and_continued():
    def stages():
        return {entry.row["case"]: entry.row["stage"] for entry in read_worklist("batch")}

    assert stages() == {"sim-7": "S4", "lost": ""}
    shutil.copy("scan.nii.gz", "lost.nii.gz")
    run_batch("scans.csv", "batch", workers=1, **MODELS)
    assert stages() == {"sim-7": "S4", "lost": "S4"}
    assert not list(Path("batch").glob("LiFS*"))  # no longer written, so it would contradict the new table


def test_an_unfinished_run_resumes_for_its_last_epoch():
    def state(encoder):
        weights = load_file("run/fold-1/checkpoint.safetensors")[f"network/network.{encoder}.head.weight"]
        return weights.clone(), read_csv(Path("run/fold-1/log.csv"))

    weights, log = state("whole")
    model = train("cohort/cohort.csv", out="run", settings="settings.toml", device="cpu")
    last_weights, last_log = state("global_encoder")
    assert last_log[:-1] == log and len(last_log) == 20
    assert 0 < (last_weights - weights).abs().max() < 1e-3  # the rate has decayed to 1e-4, for three steps
    assert load_model(model).card.name == load_model("staging.merit").card.name  # it ends in a hash of the data


def test_an_unfinished_run_resumes_although_its_cuts_would_now_differ(monkeypatch):
    monkeypatch.setattr("merit_training.staging.cache.MARGIN_PX", 12)
    Path("other.csv").write_text(Path("cohort/cohort.csv").read_text().replace("S1", "S2", 1))
    shutil.move("other.csv", "cohort")
    with pytest.raises(MeritError, match="other cases, scans or labels"):
        train("cohort/other.csv", out="unfinished", settings="short.toml")
    steps = []
    train("cohort/cohort.csv", out="unfinished", settings="short.toml", progress=steps.append)
    assert [step.details["epoch"] for step in steps if step.details] == [3]


@pytest.mark.parametrize(("model", "letter"), [("cirrhosis.merit", "S"), ("metavir", "F")])
def test_binary_and_metavir_models_give_their_probabilities_in_their_own_words(model, letter):
    before = Result.load(f"{Path(model).stem}-case")
    now = stage("cohort/3.nii.gz", model, "cohort/3_mask.nii.gz")
    assert now.endpoints == pytest.approx({k.replace("S", letter): p for k, p in before.endpoints.items()}, abs=0.005)
    assert f"{letter}4: AUC" in load_model(model).card.describe()
    assert before.with_prevalence(None).endpoints == pytest.approx(before.endpoints)


def test_a_finished_run_is_kept_and_can_be_tuned():
    with pytest.raises(MeritError, match="finished run"):
        train("cohort/metavir.csv", out="metavir", settings="short.toml")
    cohort = table(
        Path("new.csv"), [row | {"stage": f"F{n % 4 + 1}"} for n, row in enumerate(write_slices(Path(), 8, 5))]
    )
    tuned = train(cohort, out="tuned", init="metavir", settings="short.toml", epochs=1)
    assert load_model(tuned).card.classes == ("F1", "F2", "F3", "F4")


def test_a_scene_shows_its_result_and_notices_a_changed_scan():
    app = start()
    app.load_modules()
    from MERITStaging import MERITStagingLogic

    app.core.open_scene(Path("scene.mrb").absolute())
    logic = MERITStagingLogic()
    volume = logic.request.volume
    assert logic.result(volume).probabilities["S4"] == pytest.approx(0.8698, abs=1e-4)
    assert logic.setPrevalence(volume, None).probabilities["S4"] == pytest.approx(0.8856, abs=1e-4)
    report = logic.exportReport(volume, "report.html").read_text("utf-8")
    assert "89%" in report and report.count("data:image") == 5
    slicer.util.arrayFromVolume(volume)[0] += 1
    slicer.util.arrayFromVolumeModified(volume)
    assert logic.result(volume) is None
