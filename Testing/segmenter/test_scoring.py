import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis.extra.numpy import arrays
from segmenter.shapes import ball, image_of, scan_of

from merit_staging.data.segmentation import Segmentation
from merit_staging.segment.plausibility import dice
from merit_training.engine.hardware import choose_hardware
from merit_training.segmenter.metrics import energy_distance, surface_distances
from merit_training.segmenter.scoring import score


def bar(length):
    return (np.arange(10) < length).reshape(1, 1, 10)


def test_dice_matches_itk():
    first, second = ball((20, 20, 20), 9, 6), ball((20, 20, 20), 11, 7)
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(*(image_of(mask.astype(np.uint8)) for mask in (first, second)))
    assert dice(first, second) == pytest.approx(overlap.GetDiceCoefficient())


def test_surface_distances_by_hand():
    first, second = np.zeros((2, 6, 5, 5), bool)
    first[1], second[4] = True, True
    assert surface_distances(first, second, (2.5, 1, 1)) == (7.5, 7.5)
    # On a slice only the outline counts: 8 pixels lie 1 from the larger square, whose 4 corners lie further.
    small, large = np.pad(np.ones((1, 3, 3), bool), ((0, 0), (1, 1), (1, 1))), np.ones((1, 5, 5), bool)
    assert surface_distances(small, large, (9, 1, 1))[0] == pytest.approx((20 + 4 * 2**0.5) / 24)
    assert np.isnan(surface_distances(first, first & second, (1, 1, 1))).all()


def test_energy_distance_by_hand():
    # d(2, 4) = 1/2, d(2, 8) = 3/4, d(4, 8) = 1/2
    assert energy_distance([bar(2), bar(4)], [bar(4), bar(8)]) == pytest.approx(2 * 1.75 / 4 - 0.25 - 0.25)
    assert energy_distance([bar(0)], [bar(0)]) == 0
    assert energy_distance([bar(0)], [bar(3)]) == 2


@given(arrays(bool, (3, 6)), arrays(bool, (2, 6)))
def test_energy_distance_is_symmetric_and_nil_between_equals(samples, raters):
    assert energy_distance(samples, raters) == pytest.approx(energy_distance(raters, samples))
    assert energy_distance(samples, samples[::-1]) == pytest.approx(0)


def test_predicted_and_raters_spread_by_hand():
    found = Segmentation(bar(4), ("rod",), [bar(3), bar(4), bar(5)])
    figures = score(scan_of(bar(4)), found, [bar(2), bar(4), bar(6)])
    assert (figures["rod_size_sd_predicted"], figures["rod_size_sd_raters"]) == (0.25, 0.5)
    assert figures["rod_dice"] == pytest.approx((4 / 6 + 1 + 8 / 10) / 3)


def test_surface_distances_survive_the_arithmetic_that_training_sets():
    choose_hardware("cpu")
    plate = np.zeros((3, 30, 30), bool)
    plate[0], plate[1:, 0, 0] = True, True
    rod = np.zeros((60, 9, 9), bool)
    rod[0], rod[:, 4, 4] = True, True
    assert [surface_distances(mask, mask, (1, 1, 1)) for mask in (plate, rod)] == [(0, 0)] * 2
