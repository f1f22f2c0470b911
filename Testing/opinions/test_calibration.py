import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from merit_staging import MeritError
from merit_staging.calibration.conformal import fit_guarantees, ruling, widened
from merit_staging.calibration.limits import check, fit_limits
from merit_staging.calibration.ordinal import above, fit_on_log_odds, log_odds, median_class
from merit_staging.calibration.prevalence import checked_prevalence, estimate_prevalence, shift
from merit_staging.data.results import Quality

STAGES = ("S1", "S2", "S3", "S4")
SHARES = np.array([155, 91, 76, 381]) / 703
MEANS = 1.5 * np.arange(4)
FINE = Quality(sequence="MR T1", pixel_mm=1.5, tilt_degrees=0, structure=0.6, liver_cm2=150, usable_fraction=1)


def patients(count, seed, shares=SHARES):
    """Classes, the exact posterior under SHARES, and raw alphas that, like the paper's, favour only S1 or S4."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(4, count, p=shares)
    severity = rng.normal(MEANS[classes])
    posterior = SHARES * norm.pdf(severity[:, None], MEANS)
    alpha = 1 + np.exp(np.outer(severity - 2, [-1, 0, 0, 1]) * 0.7) * [5, 1, 1, 5]
    return classes, posterior / posterior.sum(1, keepdims=True), alpha


def test_calibration_finds_the_posterior_and_the_decision_uses_every_stage():
    classes, _, alpha = patients(1500, 0)
    _, posterior, unseen = patients(2000, 1)
    calibrated = fit_on_log_odds(log_odds(alpha), classes).apply(log_odds(unseen))
    assert np.abs(above(calibrated) - above(posterior)).mean() < 0.025
    assert set(unseen.argmax(1)) == {0, 3}
    assert np.bincount(median_class(calibrated)).min() > 100


@given(st.integers(1, 12), st.integers(0, 99), st.sampled_from([2, 4]))
def test_any_small_cohort_gives_proper_and_modest_probabilities(count, seed, size):
    rng = np.random.default_rng(seed)
    classes = rng.integers(size, size=count)
    alpha = 0.5 + 1e4 * np.eye(size)[classes]
    probabilities = fit_on_log_odds(log_odds(alpha), classes).apply(log_odds(alpha))
    assert probabilities.sum(1) == pytest.approx(1)
    assert probabilities.min() >= 0 and probabilities.max() < 0.9999


def test_median_by_hand():
    assert median_class(np.array([[0.4, 0.15, 0.1, 0.35], [0.3, 0.1, 0.15, 0.45]])).tolist() == [1, 2]


def test_sets_hold_in_every_class_at_another_prevalence_and_rulings_keep_their_rates():
    classes, posterior, _ = patients(6000, 2)
    guarantees = fit_guarantees(posterior, classes, 0.9, 0.95, 0.9)
    classes, posterior, _ = patients(4000, 3, [0.4, 0.25, 0.25, 0.1])
    low, high = np.transpose([widened(guarantees.interval(p), p) for p in posterior])
    assert all(np.mean(((low <= k) & (k <= high))[classes == k]) > 0.88 for k in range(4))
    assert np.mean(high - low + 1) < 2.7
    for k in range(3):
        rulings = np.array([ruling(interval, k) for interval in zip(low, high, strict=True)])
        assert np.mean(rulings[classes > k] != "rule-out") > 0.93
        assert np.mean(rulings[classes <= k] != "rule-in") > 0.88
        assert np.mean(rulings == "indeterminate") < 0.65


@pytest.mark.parametrize(("cases", "supported"), [(8, False), (9, True)])
def test_ninety_percent_takes_nine_cases_of_a_class(cases, supported):
    classes = np.repeat([0, 1, 2, 3], [cases, 30, 30, 30])
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), len(classes))
    guarantees = fit_guarantees(probabilities, classes, 0.9, 0.9, 0.9)
    assert guarantees.gives_sets == guarantees.gives_rulings[0] == supported
    assert guarantees.gives_rulings[2]


def test_label_shift_by_hand():
    # Odds of 4 at a prevalence of one half are a likelihood ratio of 4; at one in five they become even.
    assert shift(np.array([0.2, 0.8]), np.array([0.5, 0.5]), np.array([0.8, 0.2])) == pytest.approx([0.5, 0.5])


def test_em_finds_the_prevalence_of_an_unlabelled_batch():
    shares = [0.5, 0.25, 0.15, 0.1]
    assert estimate_prevalence(patients(8000, 4, shares)[1], SHARES) == pytest.approx(shares, abs=0.03)


def test_prevalence_as_people_give_it():
    assert checked_prevalence([40, 30, 15, 15], STAGES) == pytest.approx([0.4, 0.3, 0.15, 0.15])
    assert checked_prevalence([0.2], ("S1-S3", "S4")) == pytest.approx([0.8, 0.2])
    assert checked_prevalence({"S4": 15, "S3": 15, "S2": 30, "S1": 40}, STAGES) == pytest.approx([0.4, 0.3, 0.15, 0.15])
    for wrong in ({"F1": 1}, "half", [0.5, 0.5], [1, 0, 0, 0], [0.5] * 4, [np.nan, 1, 1, 1], [1.2, -0.4, 0.1, 0.1], []):
        with pytest.raises(MeritError, match="each of S1, S2, S3, S4"):
            checked_prevalence(wrong, STAGES)


def test_a_stage_that_looks_stranger_is_not_flagged_for_it():
    rng = np.random.default_rng(5)
    classes = np.repeat([0, 3], [950, 50])
    limits = fit_limits([FINE] * 1000, np.exp(rng.normal(classes)), classes)
    assert np.mean([bool(check(FINE, score, limits)) for score in rng.lognormal(3, size=1000)]) < 0.1


@pytest.mark.parametrize("corrupt", [1, 12])
def test_corrupt_scans_among_the_held_out_cases_do_not_lift_the_limit(corrupt):
    atypicality = np.random.default_rng(6).lognormal(np.log(0.01), 0.3, 75)
    atypicality[:corrupt] = 0.4
    assert fit_limits([FINE] * 75, atypicality, np.arange(75) % 4).max_atypicality == pytest.approx(0.02, abs=0.007)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"sequence": "CT"}, "wrong_sequence"),
        ({"pixel_mm": 5}, "coarse_pixels"),
        ({"tilt_degrees": 35}, "not_axial"),
        ({"structure": 0.02}, "no_anatomy"),
        ({"liver_cm2": 20}, "too_little_liver"),
        ({"usable_fraction": 0.6}, "too_little_usable_liver"),
    ],
)
def test_each_limit_has_its_flag(change, code):
    limits = fit_limits([FINE] * 20, np.zeros(20), np.arange(20) % 4)
    assert [(flag.code, flag.review) for flag in check(FINE.model_copy(update=change), 0, limits)] == [(code, True)]
