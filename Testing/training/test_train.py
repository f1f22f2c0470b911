import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from safetensors.torch import load_file
from training.tiny import TINY, table

from merit_staging import MeritError, load_model, stage
from merit_staging.read.cohort import read_cohort
from merit_staging.read.scan import read_scan
from merit_staging.report.table import read_csv
from merit_staging.views.layout import grid_layout
from merit_training import calibrate, train
from merit_training.engine.checkpoint import load_checkpoint
from merit_training.networks.merit import crop_local
from merit_training.staging.learner import MeritLearner
from merit_training.staging.prepare import prepare
from merit_training.staging.settings import resolve_settings

QUICK = {**TINY, "epochs": 1, "folds": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def cohort(rows, tmp_path_factory):
    return table(tmp_path_factory.mktemp("cohort") / "cohort.csv", [row | {"simulated": "true"} for row in rows[:16]])


@pytest.fixture(scope="module")
def run(cohort, tmp_path_factory):
    return train(cohort, out=tmp_path_factory.mktemp("run"), **QUICK | {"folds": 2}).parent


def command(cohort, out, *launcher, **settings):
    file, settings = out.with_suffix(".toml"), TINY | {"epochs": 1, "folds": 1} | settings
    file.write_text("\n".join(f"{name} = {json.dumps(value)}" for name, value in settings.items()))
    return [
        sys.executable,
        *launcher,
        "-m",
        "merit_training",
        "train",
        cohort,
        "--settings",
        file,
        "--device=cpu",
        "--out",
        out,
    ]


def test_the_model_is_the_folds_ensemble_and_answers_as_torch_does(run, rows):
    result = stage(rows[20]["image"], run / "model.merit", rows[20]["mask"])
    learner, members = MeritLearner(resolve_settings(**TINY), np.full(4, 0.25)).eval(), []
    for fold in ("fold-1", "fold-2"):
        load_checkpoint(run / fold, learner)
        members.append(learner.network(torch.from_numpy(result.images.views.rois))[0][0].detach().numpy())
    assert not np.allclose(*members, atol=1e-3)
    assert np.allclose([view.evidence for view in result.slices[0].views], np.mean(members, 0), atol=1e-4)


def test_training_leaves_the_callers_arithmetic_alone(run):
    assert sys.float_info.min / 2 > 0


def test_the_card_has_counts_and_no_identifiers(run, rows):
    card = load_model(run).card
    assert (card.simulated, card.sources[0].preprocessing.slices, card.training.class_counts) == (True, 1, [4] * 4)
    assert (
        card.training.not_converged == ["hbp"]
        and "have not converged" in (run / "evaluation/evaluation.html").read_text()
    )
    assert card.sources[0].base_rate == [0.25] * 4 and card.validation["cases"] == 16
    with zipfile.ZipFile(run / "model.merit") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(text.encode() in content for text in ("secret", str(run), "image-0", ".py"))


def test_the_run_keeps_its_splits_logs_and_report(run, cohort):
    assert sorted(row["held_out_in_fold"] for row in read_csv(run / "splits.csv")) == ["1"] * 8 + ["2"] * 8
    assert list(read_csv(run / "fold-2/log.csv")[0]) == ["epoch", "loss", "auc", "seconds"]
    assert list((run / "fold-1/tensorboard").glob("events*"))
    assert "imulated" in (run / "evaluation/evaluation.html").read_text("utf-8")
    with pytest.raises(MeritError, match="finished run, which is kept"):
        train(cohort, out=run, **QUICK)


def test_a_killed_run_ends_as_an_unbroken_one(cohort, tmp_path):
    broken = command(cohort, tmp_path / "broken", epochs=3)
    with subprocess.Popen(broken, stdout=subprocess.PIPE, text=True, env=os.environ | {"MERIT_EVENTS": "1"}) as process:
        next(line for line in process.stdout if "Epoch 2 of 3" in line)
        process.kill()
    assert not (tmp_path / "broken/model.merit").exists()
    with pytest.raises(MeritError, match="unfinished run with epochs = 3"):
        train(cohort, out=tmp_path / "broken", **QUICK)
    steps = []
    resumed = train(cohort, out=tmp_path / "broken", progress=steps.append, **QUICK | {"epochs": 3})
    assert not any("Epoch 1" in step.message for step in steps)
    assert resumed.read_bytes() == train(cohort, out=tmp_path / "whole", **QUICK | {"epochs": 3}).read_bytes()


def test_changed_preprocessing_cuts_anew_and_leaves_the_run_its_identity(rows, tmp_path, monkeypatch):
    cohort = read_cohort(table(tmp_path / "cohort.csv", rows[:1]))
    first = prepare(cohort, resolve_settings(), tmp_path / "cache")
    prepare(cohort, resolve_settings(), tmp_path / "cache")
    assert len(list(tmp_path.glob("cache/*"))) == 1
    monkeypatch.setattr("merit_training.staging.cache._code_hash", lambda: "an update")
    assert prepare(cohort, resolve_settings(), tmp_path / "cache").digest == first.digest
    assert len(list(tmp_path.glob("cache/*"))) == 2


def test_a_corrected_simulated_mark_is_not_kept_in_the_cache(rows, tmp_path):
    for mark in True, False:
        cohort = read_cohort(table(tmp_path / "cohort.csv", [rows[0] | {"simulated": mark}]))
        assert prepare(cohort, resolve_settings(), tmp_path / "cache").simulated is mark


def test_normalisation_ends_with_the_statistics_of_the_final_weights(cohort, tmp_path):
    """After three steps, the running mean alone would be 1 - 0.9^3 of the true one, and its variance mostly 1."""
    settings = TINY | {"corrupted_views": 0, "jitter": False, "scanner_changes": False}
    train(cohort, out=tmp_path, **QUICK | settings)
    learner = MeritLearner(resolve_settings(**settings), np.full(4, 0.25))
    load_checkpoint(tmp_path / "fold-1", learner)
    rois = prepare(read_cohort(cohort), learner.settings, tmp_path / "cache").of("hbp").central_rois(range(16))
    convolution, norm = list(learner.network.local.branches[0][0])[:2]
    features = convolution(crop_local(torch.from_numpy(rois).float(), grid_layout()).flatten(0, 1)[:, None]).detach()
    assert norm.running_var.tolist() == pytest.approx(features.var((0, 2, 3)).tolist(), rel=0.3)


def test_a_processor_with_bf16_learns_the_same_in_it(cohort, tmp_path, monkeypatch):
    losses = []
    for has_bf16 in False, True:
        monkeypatch.setattr("merit_training.engine.hardware._cpu_has_bf16", lambda answer=has_bf16: answer)
        run = train(cohort, out=tmp_path / str(has_bf16), **QUICK | {"enlarge_px": 32}).parent
        losses.append(float(read_csv(run / "fold-1/log.csv")[0]["loss"]))
    assert losses[1] == pytest.approx(losses[0], rel=0.02) and losses[1] != losses[0]


def test_torchrun_shares_the_cases_between_two_processes(cohort, tmp_path):
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"
    arguments = command(cohort, tmp_path / "run", *launcher, "--local-addr=127.0.0.1", batch_size=2)
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 0, done.stderr
    weights = load_file(tmp_path / "run/fold-1/checkpoint.safetensors")
    # Twelve training cases, four at a time, are three batches, from which the statistics are taken afresh.
    assert {int(count) for name, count in weights.items() if name.endswith("num_batches_tracked")} == {3}
    assert load_model(tmp_path / "run").card.validation["cases"] == 4


def test_the_papers_recipe_on_maskless_slices_for_a_binary_task(rows, tmp_path):
    cohort = table(tmp_path / "cohort.csv", rows[:8], without=["mask"])
    options = QUICK | {"vit_heads": 3, "enlarge_px": 32, "vit_pretraining": 1.0, "resample": True, "split": "centre"}
    model = train(cohort, out=tmp_path / "run", preset="paper", task="cirrhosis", **options)
    assert (tmp_path / "run/fold-2-transformer/log.csv").exists()
    result = stage(rows[9]["image"], model)
    assert (result.stage, result.probabilities, list(result.endpoints)) == (None, None, ["S4"])
    assert (result.provenance.mask_source, result.measurements, result.base_rate) == ("foreground", {}, [0.5, 0.5])
    assert not result.model.simulated
    more = table(tmp_path / "more.csv", rows[8:16], without=["mask"])
    tuned = train(more, out=tmp_path / "tuned", init=model.parent, preset="paper", task="cirrhosis", **options)
    assert len(load_model(tuned).archive.graphs) == 2
    assert "Assumed prevalence" in result.save(tmp_path / "case").read_text("utf-8")


def test_fine_tuning_starts_from_the_earlier_run_and_never_scores_its_patients(run, rows, tmp_path):
    cohort = table(tmp_path / "cohort.csv", rows[12:])
    tuned = train(cohort, out=tmp_path / "run", init=run, learning_rate=1e-9, **QUICK).parent
    before, after = (load_file(folder / "fold-1/checkpoint.safetensors") for folder in (run, tuned))
    name = "network/network.global_encoder.head.weight"
    assert torch.allclose(before[name], after[name], atol=1e-6)
    assert [row["held_out_in_fold"] for row in read_csv(tuned / "splits.csv")][:4] == [""] * 4
    assert load_model(tuned).card.simulated


def test_calibrating_refits_the_guarantees_and_keeps_the_networks(run, rows, cohort, tmp_path):
    site = table(tmp_path / "site.csv", rows[16:23])
    code = "import sys; sys.modules.update(torch=None, sklearn=None); from merit_training.cli import main; main()"
    arguments = "calibrate", site, "--model", run, "--level", "0.5", "--out", tmp_path / "site"
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    old, new = load_model(run), load_model(tmp_path / "site")
    assert new.archive.graphs == old.archive.graphs
    counts = np.array(new.card.calibration.class_counts)  # of the seven, those that pass the flags
    assert 5 <= counts.sum() <= 7 and new.card.calibration.prevalence == pytest.approx(counts / counts.sum())
    assert [model.card.calibration.pattern(["hbp"]).guarantees.gives_sets for model in (old, new)] == [False, True]
    with pytest.raises(MeritError, match="has learnt from 16"):
        calibrate(cohort, run, tmp_path / "again")


@pytest.mark.parametrize("gain", [1, 0.37])
def test_the_same_image_under_two_names_is_caught(rows, tmp_path, gain):
    sitk.WriteImage(sitk.Cast(sitk.ReadImage(rows[2]["image"]), sitk.sitkFloat32) * gain, tmp_path / "twin.mha")
    cohort = table(tmp_path / "cohort.csv", [*rows[:8], rows[2] | {"case": "twin", "image": "twin.mha"}])
    with pytest.raises(MeritError, match="secret-2 and twin are the same image"):
        train(cohort, out=tmp_path / "run", **QUICK)


def test_a_case_that_cannot_be_read_stops_the_run_or_is_counted(rows, tmp_path):
    cohort = table(tmp_path / "cohort.csv", [*rows[:8], rows[8] | {"image": "gone.nii"}, rows[9] | {"stage": ""}])
    with pytest.raises(MeritError, match=r"Case secret-8 cannot be used.*--skip-refused"):
        train(cohort, out=tmp_path / "run", **QUICK)
    card = load_model(train(cohort, out=tmp_path / "run", skip_refused=True, **QUICK)).card
    assert (card.training.cases, card.validation["excluded"]) == (8, 2)
    assert read_scan(rows[0]["image"]).fingerprint in card.training.fingerprints


def test_a_class_that_the_task_needs_stops_the_run(rows, tmp_path):
    cohort = table(tmp_path / "cohort.csv", [row for row in rows if row["stage"] != "S4"])
    with pytest.raises(MeritError, match="no case of S4"):
        train(cohort, out=tmp_path / "run", task="cirrhosis", **QUICK)


@pytest.mark.parametrize(
    ("fault", "code"),
    [(lambda loss: loss * torch.nan, "loss_not_finite"), (lambda _: torch.empty(2**58), "out_of_memory")],
)
def test_a_broken_step_stops_the_run_and_leaves_no_checkpoint(cohort, tmp_path, monkeypatch, fault, code):
    forward = MeritLearner.forward
    monkeypatch.setattr(MeritLearner, "forward", lambda *arguments: fault(forward(*arguments)))
    with pytest.raises(MeritError) as caught:
        train(cohort, out=tmp_path, **QUICK)
    assert caught.value.code == code and not (tmp_path / "fold-1").exists()
