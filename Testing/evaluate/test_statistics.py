import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import calibration
from sklearn import metrics as sk

from merit_training.evaluate import curves, metrics
from merit_training.evaluate.bootstrap import Bootstrap, wilson
from merit_training.evaluate.delong import auc_difference, auc_interval

seeds = st.integers(0, 10_000)


def sample(seed, size=60):
    """Rounded, so that scores tie."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(size) % 3 == 0)
    return truth, (1 / (1 + np.exp(rng.normal(0.5 - truth)))).round(1), rng


@given(seeds)
def test_weighted_metrics_match_scikit_learn(seed):
    truth, probability, rng = sample(seed)
    stages, answers, weights = *rng.integers(4, size=(2, 60)), rng.integers(0, 4, (2, 60)).astype(float)
    same = {"sample_weight": weights[1]}
    assert metrics.auc(truth, probability) == pytest.approx(sk.roc_auc_score(truth, probability))
    for ours, theirs in [
        (metrics.brier(truth, probability, weights=weights), sk.brier_score_loss(truth, probability, **same)),
        (metrics.confusion(stages, answers, 4, weights=weights), sk.confusion_matrix(stages, answers, **same)),
        *(
            (
                metrics.kappa(stages, answers, 4, power, weights=weights),
                sk.cohen_kappa_score(stages, answers, weights=kind, **same),
            )
            for power, kind in [(1, "linear"), (2, "quadratic")]
        ),
    ]:
        assert ours[1] == pytest.approx(theirs)


def test_ece_by_hand():
    # Confidences 0.6 | 0.7, 0.7, 0.65 | 1.0: a bin holds its upper edge. The third and fourth answers are wrong.
    truth, probability = [1, 0, 0, 1, 0], np.array([0.6, 0.3, 0.7, 0.35, 0.0])
    expected = (abs(1 - 0.6) + abs(1 - 2.05) + 0) / 5
    assert metrics.ece(truth, probability) == pytest.approx(expected)
    assert metrics.ece(truth, np.column_stack([1 - probability, probability])) == pytest.approx(expected)
    assert metrics.ece(truth, probability, weights=np.array([[2.0, 0, 0, 0, 2]])) == pytest.approx([0.2])


def test_many_class_brier_and_majority_by_hand():
    assert metrics.brier([0, 2], [[0.5, 0.5, 0], [0, 0, 1]]) == 0.25
    assert metrics.majority_rate([2, 0, 2, 1]) == 0.5


@pytest.mark.parametrize("truth", [[], [1, 1], [0]])
def test_one_class_is_not_defined(truth):
    score = np.linspace(0, 1, len(truth))
    assert np.isnan([metrics.auc(truth, score), auc_interval(truth, score).low, metrics.kappa(truth, truth, 2)]).all()


def test_delong_on_hanley_and_mcneils_ratings():
    # Their worked example (Radiology 143, 1982): the AUC is 0.893, and DeLong's standard error 0.030724.
    ratings = np.repeat(np.tile(np.arange(5), 2), [33, 6, 6, 11, 2, 3, 2, 2, 11, 33])
    estimate = auc_interval(np.arange(109) >= 58, ratings)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0.89317, 0.83295, 0.95339), abs=1e-5)


@given(seeds)
def test_paired_delong_matches_the_covariance_of_all_pairs(seed):
    truth, first, rng = sample(seed)
    second = (first + rng.normal(0, 0.3, 60)).round(1)
    wins = np.array([(np.sign(score[truth, None] - score[~truth]) + 1) / 2 for score in (first, second)])
    covariance = np.cov(wins.mean(2)) / truth.sum() + np.cov(wins.mean(1)) / (~truth).sum()
    difference, error = wins[0].mean() - wins[1].mean(), np.sqrt([1, -1] @ covariance @ [1, -1])
    estimate, p = auc_difference(truth, first, second)
    assert (estimate.low, estimate.high) == pytest.approx(stats.norm.interval(0.95, difference, error))
    assert p == pytest.approx(2 * stats.norm.sf(abs(difference) / error))


def test_repeating_each_patients_scan_narrows_no_interval():
    truth, score, _ = sample(0)
    once, thrice = np.arange(60), np.tile(np.arange(60), 3)
    assert auc_interval(truth[thrice], score[thrice], thrice).low == pytest.approx(auc_interval(truth, score).low)
    lows = [Bootstrap(rows).estimate(metrics.brier, truth[rows], score[rows]).low for rows in (once, thrice)]
    assert lows[0] == pytest.approx(lows[1])


def test_patients_in_both_classes_agree_with_the_bootstrap():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(150), 4)
    truth = rng.random(600) < 0.4
    score = truth + rng.normal(0, 1, 150)[patients] + rng.normal(0, 0.3, 600)
    resamples = np.arange(600).reshape(150, 4)[rng.integers(150, size=(2000, 150))].reshape(2000, -1)
    low, high = np.percentile([metrics.auc(truth[rows], score[rows]) for rows in resamples], [2.5, 97.5])
    delong = auc_interval(truth, score, patients)
    assert delong.high - delong.low == pytest.approx(high - low, rel=0.08)


def test_bootstrap_matches_scipy():
    values = np.random.default_rng(0).exponential(size=400)
    theirs = stats.bootstrap((values,), np.mean, method="percentile", random_state=0).confidence_interval
    ours = Bootstrap(np.arange(400)).estimate(metrics.mean, values)
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.01)


@pytest.mark.parametrize("hits", [0, 3, 7])
def test_wilson_matches_scipy(hits):
    ours = wilson(hits / 7, 7)
    assert (ours.low, ours.high) == pytest.approx(stats.binomtest(hits, 7).proportion_ci(method="wilson"))


def test_two_out_of_two_is_not_certainty():
    positives = np.arange(8) < 2
    assert Bootstrap(np.arange(8)).proportion(positives, positives).low == pytest.approx(0.3424, abs=1e-4)


def test_curves_match_scikit_learn():
    truth, probability, rng = sample(1)
    theirs = sk.roc_curve(truth, probability, drop_intermediate=False)[:2]
    np.testing.assert_allclose(curves.roc(truth, probability), theirs)
    probability = rng.random(60)
    theirs = calibration.calibration_curve(truth, probability, n_bins=10)[::-1]
    np.testing.assert_allclose(curves.reliability(truth, probability)[:2], theirs)


def test_risk_coverage_and_net_benefit_by_hand():
    marked, score = np.array([False, True, False, True]), np.array([0.1, 0.3, 0.3, 0.9])
    np.testing.assert_allclose(curves.risk_coverage(marked, score), [[0.25, 0.75, 1], [0, 1 / 3, 0.5]])
    assert curves.risk_coverage_area(marked, score) == pytest.approx(0.5 / 3 + 0.25 * 0.5)
    assert np.interp(0.2, *curves.net_benefit(marked, score)) == pytest.approx(2 / 4 - 1 / 4 * 0.2 / 0.8)
