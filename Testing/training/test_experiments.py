from typing import get_args

import numpy as np
import pytest
import torch
from sklearn.cross_decomposition import CCA
from training.tiny import TINY, table

from merit_staging import MeritError
from merit_training.cli.experiment import Name
from merit_training.experiments.baselines import baselines_in
from merit_training.experiments.baselines.multiview import TEMPERATURE, canonical_correlations, contrastive_loss
from merit_training.experiments.class_shift import undersample
from merit_training.experiments.occlusion import covering, hidden
from merit_training.experiments.run import EXPERIMENTS, experiment
from merit_training.staging.settings import resolve_settings

QUICK = {**TINY, "epochs": 1, "folds": 1, "hold_out_one_in": 2, "enlarge_px": 32}


@pytest.fixture(scope="module")
def study(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return table(folder / "cohort.csv", [row | {"simulated": "true"} for row in rows[:16]]), folder / "out"


@pytest.mark.parametrize(
    ("name", "lines"),
    [("uncertainty", 6), ("ood", 7), ("fusion", 3), ("prior", 2 * 7 * 4), ("multiview", 12), ("occlusion", 3)],
)
def test_each_experiment_gives_its_table_and_trains_nothing_twice(study, name, lines):
    (first, *_), simulated = experiment(name, *study, **QUICK)
    assert len(first.rows) == lines and simulated
    written, steps = (study[1] / f"{first.name}.csv").read_text("utf-8-sig"), []
    assert written.count("simulated") == lines
    experiment(name, *study, progress=steps.append, **QUICK)
    assert not any("Epoch" in step.message for step in steps)
    assert (study[1] / f"{first.name}.csv").read_text("utf-8-sig") == written


@pytest.mark.parametrize(
    "baseline", baselines_in("uncertainty") + baselines_in("multiview")[:-1], ids=lambda baseline: baseline.name
)
def test_a_baseline_keeps_to_its_device(baseline):
    """Like a GPU, the meta device refuses tensors of the CPU, and NumPy."""
    learner = baseline.build(resolve_settings(**QUICK, corrupted_views=0), np.full(4, 0.25)).to("meta")
    learner.training_cases, rois = 4, torch.empty(4, 160, 160, device="meta")
    loss = learner((rois, torch.empty(4, dtype=torch.long, device="meta")), 0.5)
    loss.backward()
    assert all(tensor.is_meta for tensor in (loss, *learner.eval().predict(rois)))


def test_encoders_are_ranked_with_their_cost(study):
    names = ["resnet18.a1_in1k:frozen", "test_efficientnet.r160_in1k"]
    (ranked,), _ = experiment("encoders", *study, encoders=",".join(names), **QUICK)
    assert sorted(row["Method"] for row in ranked.rows) == names
    first, second = (row["AUC S4"].value + row["AUC >=S2"].value for row in ranked.rows)
    assert first >= second
    assert all(row["Million parameters"] > 0 and row["Milliseconds a slice"] >= 0 for row in ranked.rows)


def test_the_command_offers_every_experiment():
    assert list(get_args(Name)) == list(EXPERIMENTS)


@pytest.mark.parametrize(("name", "column"), [("ood", "usable_fraction"), ("occlusion", "signs")])
def test_a_missing_column_is_named(rows, tmp_path, name, column):
    with pytest.raises(MeritError, match=f"needs a `{column}` column"):
        experiment(name, table(tmp_path / "cohort.csv", rows, without=[column]), tmp_path / "out", **QUICK)


def test_undersampling_keeps_all_it_can():
    positive = np.arange(100) < 60
    assert np.bincount(positive[undersample(positive, 0.2, 0)]).tolist() == [40, 10]
    assert np.bincount(positive[undersample(positive, 0.8, 0)]).tolist() == [15, 60]


def test_squares_cover_the_largest_signs_first():
    signs = np.zeros((160, 160), bool)
    signs[20:45, 20:45] = signs[100:110, 120:130] = True
    centres = covering(signs, 2)
    assert [hidden(signs, centres[:count]).sum() for count in (1, 2)] == [100, 0]


def test_canonical_correlations_are_scikit_learns():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(300, 3))
    second = first @ rng.normal(size=(3, 3)) + rng.normal(size=(300, 3))
    scores = CCA(3, max_iter=5000, tol=1e-12).fit_transform(first, second)
    expected = [np.corrcoef(scores[0][:, n], scores[1][:, n])[0, 1] for n in range(3)]
    assert canonical_correlations(torch.tensor(first), torch.tensor(second), 0).tolist() == pytest.approx(
        expected, abs=1e-4
    )


def test_contrastive_loss_by_hand():
    assert contrastive_loss(torch.ones(5, 3, 4)).item() == pytest.approx(np.log(5))
    opposite = torch.stack([torch.eye(2), torch.eye(2).flip(0)], 1)
    assert contrastive_loss(opposite).item() == pytest.approx(np.logaddexp(0, 1 / TEMPERATURE))
