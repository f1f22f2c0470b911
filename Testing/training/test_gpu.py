"""What only a CUDA device can show. The experiments' tests use one too, where there is one."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from segmenter.shapes import write_vessels
from training.tiny import TINY, table

from merit_staging import load_model
from merit_staging.report.table import read_csv
from merit_staging.segment.segmenter import load_segmenter
from merit_training import train, train_segmenter
from merit_training.engine import loop
from merit_training.engine.hardware import choose_hardware
from merit_training.engine.optimisers import adam
from merit_training.engine.precision import wrong_in_reduced_precision
from merit_training.engine.step import Stepper
from merit_training.staging.learner import MeritLearner
from merit_training.staging.settings import resolve_settings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def losses(learner, hardware, batches, rate, cuda_graph=True):
    learner = deepcopy(learner).to(hardware.device)
    stepper = Stepper(learner, adam(list(learner.parameters()), rate, 0), hardware, 5, cuda_graph)
    return [float(stepper(batch, n / len(batches), rate)) for n, batch in enumerate(batches)]


def random_batches(count):
    torch.manual_seed(0)
    return [(torch.randn(4, 160, 160).cuda(), torch.randint(4, (4,)).cuda()) for _ in range(count)]


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_replayed_steps_are_the_eager_ones(precision):
    hardware, batches = replace(choose_hardware("cuda"), precision=precision), random_batches(12)
    learner = MeritLearner(resolve_settings(**TINY, corrupted_views=0, final_lambda=1), np.full(4, 0.25))
    replayed, untrained = losses(learner, hardware, batches, 0.01), losses(learner, hardware, batches, 0)
    assert replayed == pytest.approx(losses(learner, hardware, batches, 0.01, cuda_graph=False), rel=0.01)
    assert replayed != pytest.approx(untrained, rel=0.01)


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16], ids=str)
def test_reduced_precision_gives_the_gradients_of_fp32(precision):
    hardware = replace(choose_hardware("cuda"), precision=precision)
    learner = MeritLearner(resolve_settings(weights="none"), np.full(4, 0.25)).cuda()
    assert not wrong_in_reduced_precision(learner, random_batches(1), hardware)


def test_each_replay_corrupts_the_views_anew():
    learner = MeritLearner(resolve_settings(**TINY, final_lambda=0), np.full(4, 0.25))
    assert len(set(losses(learner, choose_hardware("cuda"), random_batches(1) * 4, 0))) == 4


@pytest.mark.parametrize("cuda_graph", [False, True])
@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_a_stopped_run_resumes_and_gives_a_model(rows, tmp_path, preset, cuda_graph, monkeypatch):
    def stop(step):
        if step.details and step.details["part"] == "fold-1":
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_GPU_CHECKPOINT_GAP_S", 0)
    cohort, steps = table(tmp_path / "cohort.csv", rows[:16]), []
    options = TINY | {"preset": preset, "vit_heads": 3, "epochs": 3, "folds": 1, "device": "cuda"}
    options["cuda_graph"] = cuda_graph
    with pytest.raises(KeyboardInterrupt):
        train(cohort, out=tmp_path / "run", progress=stop, **options)
    model = train(cohort, out=tmp_path / "run", progress=steps.append, **options)
    assert [step.details["epoch"] for step in steps if step.details] == [2, 3]
    assert len(read_csv(tmp_path / "run/fold-1/log.csv")) == 3
    assert load_model(model).card.validation["cases"] == 4


@pytest.mark.parametrize("method", ["ensemble", "dropout", "neural-linear"])
def test_a_segmenter_learns(tmp_path, method):
    choices = {"structures": "lumen,plaque", "batch_size": 4, "learning_rate": 0.01, "samples": 2, "epochs": 4}
    model = train_segmenter(write_vessels(tmp_path), tmp_path / "run", method=method, device="cuda", **choices)
    assert load_segmenter(model).card.validation["plaque_dice"] > 0.7
