import numpy as np
import pytest
from scipy.stats import spearmanr

from merit_training.staging.scales import fit_scales, has_converged

LABELS = np.arange(80) % 4
TRUE = (LABELS + np.random.default_rng(0).normal(0, 0.3, 80))[:, None] - [0.5, 1.5, 2.5]
LEARNT = np.array([np.arange(80) < 40, np.arange(80) >= 40])


def test_a_fold_that_calls_all_s1_and_one_that_calls_all_s4_come_to_one_scale():
    odds = np.array([0.5 * TRUE - 4, 1.5 * TRUE + 6])
    scaled = np.array([own * s.gain + s.shift for own, s in zip(odds, fit_scales(odds, LEARNT), strict=True)])
    assert scaled[0] == pytest.approx(scaled[1])
    before, after = (spearmanr(each[~LEARNT].mean(1), np.tile(LABELS, (2, 1))[~LEARNT])[0] for each in (odds, scaled))
    assert before < 0.6 < 0.9 < after
    assert not has_converged(odds, LEARNT, LABELS)


def test_convergence_takes_agreement_and_better_than_a_constant_answer():
    assert has_converged(np.array([TRUE, 1.2 * TRUE + 0.1]), LEARNT, LABELS)
    assert not has_converged(np.array([0.01 * TRUE - 3] * 2), LEARNT, LABELS)
