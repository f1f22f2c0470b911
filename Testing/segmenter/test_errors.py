"""Errors that are predicted for each scan: the fit, and what a result makes of it."""

from dataclasses import replace

import numpy as np
import pytest
from segmenter.shapes import ball, scan_of, thresholding

from merit_staging.measurements.measure import take_measurements
from merit_staging.segment.card import ExpectedDice, Growth, Width
from merit_training.segmenter.degrade import DEGRADATIONS, ORIGINAL, degraded
from merit_training.segmenter.error_fit import fit_errors, fit_widths
from merit_training.segmenter.scoring import Residual, Trial, error_metrics

KEY = "blob_volume_ml"


def residual(patient, truth, ratio=1.0, sd=0.0):
    """`ratio` is of the unsure to the sure volume."""
    return Residual(KEY, str(patient), 100, sd, truth, {"blob": 1 / (1 + ratio)})


def covered(residuals, widths):
    return np.mean([each.error <= 1.645 * each.predicted_sd(widths) for each in residuals])


def test_growth_by_hand():
    growth = Growth(structures=["a", "b"], typical_ratio=2.5, power=2)
    assert growth.factor({"a": 1 / 4, "b": 1 / 5}) == pytest.approx(4)  # (hypot(3, 4) / 2.5)²
    assert growth.factor({"a": 0, "b": 0}) == pytest.approx(2 * 99**2 / 6.25)


def test_nine_patients_get_a_floor_that_covers_the_worst_with_students_allowance():
    width = fit_widths([residual(n, truth) for n, truth in enumerate([99, 104] * 4 + [83.55])], ["blob"])[KEY]
    assert (width.scale, width.floor, width.patients) == (1, pytest.approx(0.1 * 1.833 / 1.645, abs=2e-4), 9)


@pytest.mark.parametrize("patients", [1, 2, 5])
def test_widths_from_very_few_patients_still_cover_nine_in_ten(patients):
    hits = [
        covered([residual("new", new)], fit_widths([residual(*each) for each in enumerate(truths)], ["blob"]))
        for new, *truths in np.random.default_rng(0).normal(100, 3, (1000, patients + 1))
    ]
    assert 0.875 < np.mean(hits) < 0.94


def test_an_organ_that_was_all_but_missed_widens_its_own_interval_and_not_the_others():
    good, missed = [residual(n, 97 + n) for n in range(7)], residual(7, 3_000, ratio=99)
    widths = fit_widths([*good, missed], ["blob"])
    assert covered([*good, missed], widths) == 1 and good[0].predicted_sd(widths) < 0.05


def test_overconfident_samples_are_scaled():
    rng = np.random.default_rng(0)
    taken = [residual(n, rng.normal(100, 3 * sd), sd=sd) for n, sd in enumerate(rng.uniform(0.2, 4, 2400))]
    widths = fit_widths(taken[:400], ["blob"])
    assert widths[KEY].scale == 3 and covered(taken[400:], widths) == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize("power", [0, 1, 2])
def test_the_fit_finds_how_errors_grow_and_covers_good_and_poor_scans_alike(power):
    rng, trials = np.random.default_rng(power), []
    for n, ratio in enumerate(np.exp(rng.uniform(-1.5, 0.5, 2500))):
        taken = residual(n, rng.normal(100, 5 * ratio**power), ratio)
        dice = 1 - 0.1 * ratio * np.exp(rng.normal(0, 0.1))
        trials.append(Trial(str(n), ORIGINAL, taken.confidence, {"blob_dice": dice}, [taken]))
    card = fit_errors(thresholding().card, trials[:500])
    assert card.interval_widths[KEY].growth.power == power
    assert card.expected_dice["blob"].at({"blob": 0.5}) == pytest.approx(0.9, abs=0.005)
    assert card.validation["blob_dice_rank_correlation"] > 0.95
    new = sorted(trials[500:], key=lambda trial: trial.confidence["blob"])
    for half in new[:1000], new[1000:]:
        assert error_metrics(card, half)[f"{KEY}_coverage"] == pytest.approx(0.9, abs=0.04)


def test_a_width_from_more_patients_is_only_ever_widened():
    earlier = {KEY: Width(scale=1, floor=0.05, patients=9), "other": Width(scale=1, floor=0.2, patients=9)}
    assert fit_widths([residual(0, 101)], ["blob"], earlier) == earlier
    assert fit_widths([residual(0, 116.45)], ["blob"], earlier)[KEY].floor == pytest.approx(0.1, abs=2e-4)


def test_a_blurred_scan_gets_a_wider_interval_and_a_flag_only_where_errors_were_fitted_to_grow():
    growth = Growth(structures=["blob"], typical_ratio=0.5, power=1)
    plain = Width(scale=0, floor=0.05, patients=9)
    fitted = {"interval_widths": {KEY: plain.model_copy(update={"growth": growth})}}
    fitted["expected_dice"] = {"blob": ExpectedDice(typical_loss=0.2, growth=growth)}
    radius = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0)

    def answer(edge, **card):
        scan = scan_of(np.clip(0.5 + (11 - radius) / edge, 0.2, 1) * (radius < 19), (2, 2, 2))
        found = thresholding((0.5, 0.5), **card).segment(scan)
        volume = take_measurements(scan, found)[0][KEY]
        return volume.sd / volume.value, [flag.code for flag in found.flags if flag.review]

    (narrow, none), (wide, flags) = answer(2, **fitted), answer(12, **fitted)
    assert wide > 3 * narrow and (none, flags) == ([], ["blob_uncertain"])
    assert answer(12, interval_widths={KEY: plain}) == (pytest.approx(0.05), [])


@pytest.mark.parametrize("name", list(DEGRADATIONS)[1:])
def test_a_degraded_scan_keeps_its_grid_and_its_kind(name):
    body = ball((12, 24, 24), (6, 12, 12), 9)
    ct = scan_of(np.where(body, 50, -1000), (2, 2, 2))
    for scan in ct, replace(ct, voxels=body * np.float32(700)):
        poorer = degraded(scan, name)
        assert (poorer.voxels.shape, poorer.voxels.dtype, poorer.is_ct) == (body.shape, np.float32, scan is ct)
        assert np.abs(poorer.voxels - scan.voxels).mean() > 1
        assert np.array_equal(poorer.voxels, degraded(scan, name).voxels)
