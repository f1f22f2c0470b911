import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from merit_training.evaluate import metrics
from merit_training.evaluate.bootstrap import Z_95, Bootstrap
from merit_training.evaluate.calibration import calibration_intercept, calibration_slope, ece_interval

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def answers(rng, size, spread=2.0, slope=1.0, shift=0.0):
    odds = rng.normal(-0.5, spread, size)
    return rng.random(size) < expit(slope * odds + shift), expit(odds)


def twice_each():
    """Overconfident and too low, with each patient's case given twice."""
    truth, probability = answers(np.random.default_rng(3), 150, slope=0.6, shift=0.4)
    return np.tile(truth, 2), np.tile(probability, 2), np.tile(np.arange(150), 2)


def test_slope_and_intercept_match_statsmodels():
    # statsmodels 0.15: GLM(Binomial).fit(cov_type="cluster", use_correction=False), with its error times sqrt(150/149).
    for ours, (value, error) in (
        (calibration_slope, (0.708017, 0.111691)),
        (calibration_intercept, (0.341699, 0.239188)),
    ):
        estimate = ours(*twice_each())
        expected = value, value - Z_95 * error, value + Z_95 * error
        assert (estimate.value, estimate.low, estimate.high) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_slope_matches_scikit_learn_and_the_intercept_restores_the_mean(seed):
    truth, probability = answers(np.random.default_rng(seed), 80, 1 + seed, 0.5, seed - 2)
    theirs = LogisticRegression(C=1e12, tol=1e-10).fit(logit(probability)[:, None], truth).coef_[0, 0]
    assert calibration_slope(truth, probability, np.arange(80)).value == pytest.approx(theirs, abs=1e-4)
    shift = calibration_intercept(truth, probability, np.arange(80)).value
    assert expit(logit(probability) + shift).mean() == pytest.approx(truth.mean())


def test_sides_that_do_not_overlap_have_no_slope_and_certainty_is_no_error():
    truth, patients = np.arange(6) > 2, np.arange(6)
    for probability in np.linspace(0, 1, 6), np.linspace(1, 0, 6), np.full(6, 0.3):
        assert np.isnan(calibration_slope(truth, probability, patients).value)
        assert np.isfinite(calibration_intercept(truth, probability, patients).value)
    assert np.isnan(calibration_intercept(truth[:3], np.full(3, 0.3), patients[:3]).value)


@pytest.mark.parametrize(("size", "spread"), [(200, 1.5), (40, 6)])
def test_eces_interval_holds_zero_for_a_calibrated_model(size, spread):
    rng, bootstrap = np.random.default_rng(0), Bootstrap(np.arange(size))
    cohorts = [answers(rng, size, spread) for _ in range(150)]
    assert np.mean([ece_interval(*each, bootstrap).low == 0 for each in cohorts]) >= 0.93
    assert all(bootstrap.estimate(metrics.ece, *each).low != 0 for each in cohorts[:20])  # as percentiles never do


def test_eces_interval_holds_the_truth_and_leaves_out_zero_for_an_overconfident_model():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(np.arange(300))
    truth = metrics.ece(*answers(rng, 200_000, 3, 0.3))
    found = [ece_interval(*answers(rng, 300, 3, 0.3), bootstrap) for _ in range(100)]
    assert np.mean([0 < each.low <= truth <= each.high for each in found]) >= 0.93
    assert np.mean([each.high - each.low for each in found]) < truth
