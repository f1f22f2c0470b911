"""Checkpoints of format 1, opened by today's code."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from merit_staging.core.errors import MeritError
from merit_staging.report.table import read_csv
from merit_staging.segment.segmenter import load_segmenter
from merit_training import train_segmenter
from merit_training.engine.checkpoint import CHECKPOINT, load_checkpoint, save_checkpoint
from merit_training.engine.migrate import from_format_1
from merit_training.engine.optimisers import adam, muon
from merit_training.networks.unet import DropoutUNet
from merit_training.segmenter.learner import SegmenterLearner
from merit_training.staging.learner import MeritLearner
from merit_training.staging.plan import stored_settings
from merit_training.staging.settings import resolve_settings

SEGMENTER = Path("segmenter-run/member1")


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.2.0.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_staging_run_gets_its_weights_and_adams_moments_back():
    learner = MeritLearner(resolve_settings("short.toml", stored_settings(Path("unfinished"))), np.full(4, 0.25))
    optimiser = adam(list(learner.parameters()), 0.01, 0)
    assert len(load_checkpoint(Path("unfinished/fold-1"), learner, optimiser)) == 2
    stored = load_file(Path("unfinished/fold-1") / CHECKPOINT)
    assert torch.equal(learner.network.global_encoder.head.weight, stored["network/network.whole.head.weight"])
    for index, parameter in enumerate(learner.parameters()):
        for key in "step", "exp_avg", "exp_avg_sq":
            assert torch.equal(optimiser.state[parameter][key], stored[f"optimiser/{index}/{key}"])


def test_the_pretrained_transformer_and_the_baselines_are_renamed():
    names = {
        "whole.head.bias": "global_encoder.head.bias",
        "registered.0.encoder.trunk.0.weight": "registered.0.encoder.backbone.0.weight",
        "network.whole.1.trunk.0.weight": "network.global_encoder.1.backbone.0.weight",
    }
    migrated = from_format_1({f"network/{name}": torch.zeros(1) for name in names}, [])
    assert list(migrated) == [f"network/{name}" for name in names.values()]


def test_muon_goes_on_from_the_earlier_optimisers_means():
    learner = SegmenterLearner(DropoutUNet(2, 3, (8, 8, 8)), freeze=0.8)
    optimiser = muon(list(learner.parameters()), 0.01, 0)
    load_checkpoint(SEGMENTER, learner, optimiser)
    for parameter in learner.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimiser.step()
    stored = load_file(SEGMENTER / CHECKPOINT)
    for index, parameter in enumerate(learner.parameters()):
        state, old = optimiser.state[parameter], f"optimiser/{index}/"
        assert state["use_muon"] == (old + "squares" not in stored)
        assert torch.allclose(state["momentum_buffer" if state["use_muon"] else "exp_avg"], 0.9 * stored[old + "mean"])
        if not state["use_muon"]:
            assert torch.allclose(state["exp_avg_sq"], 0.99 * stored[old + "squares"]) and state["step"] == 81


def test_an_unfinished_segmenter_resumes_for_its_last_epoch(monkeypatch):
    monkeypatch.setattr(DropoutUNet.__init__, "__defaults__", ((8, 8, 8),))
    before = read_csv(SEGMENTER / "log.csv")
    choices = {"structures": "lumen,plaque", "method": "dropout", "batch_size": 4, "learning_rate": 0.01, "epochs": 5}
    model = train_segmenter("vessels/cohort.csv", "segmenter-run", device="cpu", **choices)
    *kept, last = read_csv(SEGMENTER / "log.csv")
    assert kept == before and float(last["loss"]) < float(before[-1]["loss"])
    assert load_segmenter(model).card.validation["plaque_dice"] > 0.7
    with safe_open(SEGMENTER / CHECKPOINT, "pt") as file:
        assert file.metadata()["format_version"] == "2"


def test_a_later_format_is_refused(tmp_path):
    network = torch.nn.Linear(1, 1)
    save_checkpoint(tmp_path, network, None, [])
    tensors = {name: tensor.clone() for name, tensor in load_file(tmp_path / CHECKPOINT).items()}
    save_file(tensors, tmp_path / CHECKPOINT, {"format_version": "3"})
    with pytest.raises(MeritError, match="later release"):
        load_checkpoint(tmp_path, network)
