"""The shared loop: its check of reduced precision, its files and its export."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from segmenter.shapes import write_vessels
from torch import nn
from training.tiny import TINY, table

import merit_training
from merit_staging.core.errors import MeritError
from merit_staging.report.table import read_csv
from merit_training.engine.checkpoint import CHECKPOINT, load_checkpoint, save_checkpoint
from merit_training.engine.hardware import Hardware, choose_hardware
from merit_training.engine.loop import Schedule, fit
from merit_training.engine.optimisers import adam, muon
from merit_training.engine.precision import TOLERANCE, relative_errors
from merit_training.networks import unet
from merit_training.segmenter.learner import SegmenterLearner
from merit_training.staging.learner import MeritLearner
from merit_training.staging.settings import resolve_settings

FP32, BF16 = Hardware(torch.device("cpu")), Hardware(torch.device("cpu"), torch.bfloat16)


class Toy(nn.Module):
    """In reduced precision, `fault` changes the gradient of one small tensor, on images of `side` pixels."""

    def __init__(self, fault=None, side=6):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.Conv2d(8, 1, 3))
        self.gain, self.fault, self.side = nn.Parameter(torch.ones(1)), fault, side

    def forward(self, batch, done):
        gain = self.gain.clone()
        if self.fault and torch.is_autocast_enabled("cpu") and batch[0].shape[-1] == self.side:
            gain.register_hook(self.fault)
        return (gain * self.layers(batch[0]).float() - 1).square().mean()


def trained(learner, folder, hardware, progress=None, **options):
    """The final weights and statistics, as one vector, and whether the run said that it fell back."""
    steps = []

    def batches(rng):
        return ([torch.randn(4, 8, 6, 6)] for _ in range(3))

    fit(learner, batches, Schedule(2, 3, 0.01), folder, hardware, progress=progress or steps.append, **options)
    state = torch.cat([tensor.flatten().float() for tensor in learner.state_dict().values()])
    return state.tolist(), any("uses fp32" in step.message and step.details for step in steps)


@pytest.mark.parametrize("factor", [0, -1, 2, torch.nan, torch.inf])
def test_one_wrong_gradient_makes_the_run_that_of_fp32_and_it_says_so(tmp_path, factor):
    expected, _ = trained(Toy(), tmp_path / "fp32", FP32)
    assert trained(Toy(lambda gradient: gradient * factor), tmp_path / "bf16", BF16) == (expected, True)


def test_each_shape_of_batch_is_tried(tmp_path):
    trials = [[torch.randn(4, 8, side, side)] for side in (6, 9)]
    assert trained(Toy(torch.neg, side=9), tmp_path, BF16, trial_batches=trials)[1]


@pytest.mark.parametrize("optimiser", [adam, muon])
def test_a_sound_run_stays_in_bf16_undisturbed_and_resumes_to_the_bit(tmp_path, monkeypatch, optimiser):
    def stop(step):
        if step.details:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(Toy(), tmp_path / "run", BF16, stop, make_optimiser=optimiser)
    resumed = trained(Toy(), tmp_path / "run", BF16, make_optimiser=optimiser)
    monkeypatch.setattr("merit_training.engine.loop.wrong_in_reduced_precision", lambda *_: False)
    assert resumed == trained(Toy(), tmp_path / "unchecked", BF16, make_optimiser=optimiser)
    assert resumed != trained(Toy(), tmp_path / "fp32", FP32, make_optimiser=optimiser)


def test_a_fault_in_another_process_counts_too(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda value: value.add_(1))
    monkeypatch.setattr("merit_training.engine.step.DistributedDataParallel", lambda learner: learner)
    assert trained(Toy(), tmp_path, Hardware(BF16.device, torch.bfloat16, processes=2))[1]


def worst_unet_error(shape, method="ensemble"):
    torch.manual_seed(0)
    learner = SegmenterLearner(unet.NETWORKS[method](len(shape), 3), freeze=0.8, voxels=10**6)
    batch = torch.randn(2, 1, *shape), torch.randn(2, 3, *shape).softmax(1)
    return np.max(list(relative_errors(learner, batch, BF16).values()))


@pytest.mark.parametrize(("shape", "method"), [((32, 32), "neural-linear"), ((32, 32, 32), "dropout")])
def test_the_unets_gradients_in_bf16_are_those_of_fp32(shape, method):
    assert worst_unet_error(shape, method) < TOLERANCE / 3


def test_the_fast_presets_gradients_in_bf16_are_those_of_fp32():
    torch.manual_seed(0)
    learner = MeritLearner(resolve_settings(weights="none"), np.full(4, 0.25))
    errors = relative_errors(learner, (torch.randn(1, 160, 160), torch.tensor([2])), BF16)
    assert all(0 < errors[name] < TOLERANCE / 2 for name, weight in learner.named_parameters() if weight.ndim == 4)
    assert np.max(list(errors.values())) < TOLERANCE


def test_the_processors_own_fault_at_depth_2_is_caught(monkeypatch):
    layer, features = nn.Conv3d(96, 96, 3, padding=1), torch.randn(2, 96, 2, 2, 2)
    layer.to(memory_format=torch.channels_last_3d)
    (exact,) = torch.autograd.grad(layer(features).sum(), layer.weight)
    with choose_hardware("cpu").autocast():
        (reduced,) = torch.autograd.grad(layer(features).sum(), layer.weight)
    if (reduced - exact).norm() < 0.05 * exact.norm():
        pytest.skip("this processor and torch do not have the fault")
    monkeypatch.delattr(unet._Conv3d, "forward")
    assert not worst_unet_error((32, 32, 32)) <= TOLERANCE


def test_padding_beforehand_changes_no_output():
    network, image = unet.UNet(3, 3).eval(), torch.randn(1, 1, 32, 16, 16)
    with torch.no_grad():
        plain = network(image)
    assert torch.allclose(network(image), plain, atol=1e-5)


def test_muon_orthogonalises_in_fp32_and_steps_by_adams_size():
    """Singular values of 1, times 0.2 sqrt(72) (Liu et al., 2025); Newton-Schulz gets within a few percent."""
    torch.manual_seed(0)
    weight = nn.Parameter(torch.zeros(8, 8, 3, 3))
    weight.grad = torch.randn_like(weight)
    with torch.profiler.profile(record_shapes=True) as profile:
        muon([weight], 1.0, 0.0).step()
    assert torch.linalg.svdvals(weight.flatten(1)).tolist() == pytest.approx([0.2 * 72**0.5] * 8, rel=0.05)
    assert {event.input_dtypes[0] for event in profile.events() if event.name == "aten::addmm"} == {"float"}


def test_a_loaded_checkpoint_is_not_kept_mapped(tmp_path):
    learner = Toy()
    optimiser = adam(list(learner.parameters()), 0.01, 0)
    learner([torch.randn(4, 8, 6, 6)], 0).backward()
    optimiser.step()
    save_checkpoint(tmp_path, learner, optimiser, [])
    load_checkpoint(tmp_path, learner, optimiser)
    assert str(tmp_path / CHECKPOINT) not in {mapped.path for mapped in psutil.Process().memory_maps()}


def test_a_log_that_is_open_elsewhere_does_not_end_training(tmp_path, monkeypatch):
    replace = os.replace

    def as_on_windows(source, target):
        if Path(target).name == "log.csv" and Path(target).exists():
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    trained(Toy(), tmp_path, FP32)
    assert [len(read_csv(tmp_path / name)) for name in ("log.csv", "log-latest.csv")] == [1, 2]


def test_gpus_without_nccl_use_gloo(monkeypatch):
    def started(backend, **_):
        raise KeyboardInterrupt(backend)

    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    for name in "is_available", "set_device", "is_bf16_supported":
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: True)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    monkeypatch.setattr(torch.distributed, "init_process_group", started)
    with pytest.raises(KeyboardInterrupt, match="gloo"):
        choose_hardware("cuda")


def test_a_segmenter_that_cannot_be_exported_is_not_trained(tmp_path, monkeypatch):
    monkeypatch.delattr(torch.onnx, "export")
    with pytest.raises(MeritError, match="cannot export"):
        merit_training.train_segmenter(write_vessels(tmp_path), tmp_path / "run", structures="a,b", epochs=1)
    assert not (tmp_path / "run/member1").exists()


def test_a_staging_model_that_cannot_be_exported_is_not_trained(rows, tmp_path, monkeypatch):
    monkeypatch.delattr(torch.onnx, "export")
    with pytest.raises(MeritError, match="cannot export"):
        merit_training.train(table(tmp_path / "cohort.csv", rows[:16]), tmp_path / "run", folds=1, epochs=1, **TINY)
    assert not (tmp_path / "run/fold-1").exists()


def test_a_torch_that_fails_to_load_is_named_with_a_remedy(tmp_path):
    (tmp_path / "torch.py").write_text("raise OSError('[WinError 126] Error loading c10.dll')")
    arguments = [sys.executable, "-m", "merit_training", "train", "cohort.csv", "--out", "run"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("merit: Training needs torch, which is installed but fails")
    assert "c10.dll" in done.stderr and "pip install" in done.stderr
