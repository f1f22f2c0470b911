from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from measurements.phantoms import scan_of
from scipy import ndimage

from merit_staging.core.errors import MeritError
from merit_staging.data.acquisition import Acquisition
from merit_staging.data.measurements import HETEROGENEITY, SIGNAL_RATIO, describe
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements.measure import sample_values, summarise, take_measurements

SPACING = (4, 2.5, 2.5)
Z, Y, X = (axis * step for axis, step in zip(np.ogrid[:40, :72, :100], SPACING, strict=True))
LIVER = (Z - 80) ** 2 + (Y - 90) ** 2 + (X - 90) ** 2 < 60**2
SPLEEN = (Z - 80) ** 2 + (Y - 90) ** 2 + (X - 200) ** 2 < 30**2
LABELS = (LIVER + 2 * SPLEEN).astype(np.uint8)
IMAGE = np.array([40.0, 300, 200])[LABELS] + np.random.default_rng(0).normal(0, 4, LABELS.shape)


def taken(image=IMAGE, labels=LABELS):
    measurements, flags = take_measurements(scan_of(image, SPACING), Segmentation(labels))
    return {key: item and item.value for key, item in measurements.items()}, {flag.code for flag in flags}


def test_two_spheres():
    values, _ = taken()
    assert values["liver_volume_ml"] == pytest.approx(4 / 3 * np.pi * 6**3, rel=0.01)
    assert values["spleen_volume_ml"] == pytest.approx(4 / 3 * np.pi * 3**3, rel=0.02)
    assert values["liver_spleen_volume_ratio"] == pytest.approx(8, rel=0.02)
    assert values[SIGNAL_RATIO] == pytest.approx(1.5, rel=0.005)


def test_error_bars_come_from_samples_alone():
    scan, samples = scan_of(IMAGE, SPACING), [LABELS, LABELS * (X > 40), LABELS * (X > 50)]
    volumes = [(sample == 1).sum() * 0.025 for sample in samples]
    sampled = Segmentation(LABELS, samples=samples, interval_widths={"liver_volume_ml": (2, 0.03)})
    assert sample_values(scan, sampled)["liver_volume_ml"] == pytest.approx([volumes[0], *volumes])
    volume = take_measurements(scan, sampled)[0]["liver_volume_ml"]
    sd = (4 * np.var(volumes, ddof=1) + (0.03 * volumes[0]) ** 2) ** 0.5
    assert (volume.sd, volume.low, volume.high) == pytest.approx((sd, volumes[0] - 1.645 * sd, volumes[0] + 1.645 * sd))
    alone = take_measurements(scan, replace(sampled, samples=()))[0]["liver_volume_ml"]
    assert (alone.sd, alone.low, alone.high) == (None, None, None)


def test_an_empty_sample_widens_the_volume_and_breaks_nothing():
    sampled = Segmentation(LABELS, samples=[LABELS, LABELS, 0 * LABELS])
    measurements, _ = take_measurements(scan_of(IMAGE, (4, 1.5, 1.5)), sampled)
    assert measurements["liver_volume_ml"].sd == pytest.approx(measurements["liver_volume_ml"].value / 3**0.5)
    assert measurements[SIGNAL_RATIO].sd == 0


@given(st.lists(st.floats(0, 1e4), min_size=3, max_size=9), st.floats(0, 5), st.floats(0, 1))
def test_an_interval_holds_its_value_and_is_never_negative(values, scale, floor):
    measurement = summarise(np.array(values), scale, floor)
    assert 0 <= measurement.low <= values[0] <= measurement.high


@pytest.mark.parametrize("seen", [Z > 45, Z < 110, Y > 55, Y < 125, X > 55, (X - 150) ** 2 + (Y - 90) ** 2 < 95**2])
@pytest.mark.parametrize("edge", ["face", "zeros", "lowest"])
def test_a_cut_off_liver_gets_no_volume(seen, edge):
    seen = np.broadcast_to(seen, LABELS.shape)
    box = ndimage.find_objects(seen.astype(int))[0] if edge == "face" else ...
    values, codes = taken(np.where(seen, IMAGE, -1024 if edge == "lowest" else 0)[box], (LABELS * seen)[box])
    assert (values["liver_volume_ml"], values["liver_spleen_volume_ratio"]) == (None, None)
    assert "liver_cut_off" in codes
    assert values["spleen_volume_ml"] > 100


@pytest.mark.parametrize(
    ("image", "labels"),
    [(IMAGE * (LABELS > 0), LABELS), (IMAGE[6:], LABELS[6:]), (IMAGE * ~(np.roll(LIVER, 14, 0) & ~LIVER), LABELS)],
    ids=["masked image", "tip in the last slice", "black lung"],
)
def test_a_whole_liver_keeps_its_volume(image, labels):
    assert taken(image, labels)[0]["liver_volume_ml"] == pytest.approx(905, rel=0.01)


def test_a_missing_spleen_gives_nulls():
    values, codes = taken(labels=LIVER.astype(np.uint8))
    assert [values[key] for key in values if "spleen" in key] == [None] * 5
    assert "spleen_missing" in codes


def test_signal_needs_a_true_zero():
    z_scored, codes = taken((IMAGE - IMAGE.mean()) / IMAGE.std())
    assert (z_scored[SIGNAL_RATIO], z_scored[HETEROGENEITY]) == (None, None)
    assert "intensities_not_raw" in codes
    ct = replace(scan_of(IMAGE, SPACING), acquisition=Acquisition(modality="CT"))
    assert take_measurements(ct, Segmentation(LABELS))[0][SIGNAL_RATIO] is None


def test_heterogeneity_reads_texture_and_not_gain_shading_vessels_or_rim():
    texture = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=LABELS.shape), (0, 0.8, 0.8))
    textured = IMAGE * (1 + 0.08 * texture / texture.std())
    plain = taken(textured)[0][HETEROGENEITY]
    assert plain == pytest.approx(0.08 * 2 / np.hypot(2, 1), rel=0.1)  # a 2 mm grain under the 1 mm blur
    assert taken()[0][HETEROGENEITY] < 0.015
    vessels = (X % 40 < 5) & (Y % 30 < 5)
    assert taken(37 * textured * np.exp(X / 120))[0][HETEROGENEITY] == pytest.approx(plain, rel=0.03)
    assert taken(np.where(vessels, 60, textured))[0][HETEROGENEITY] == pytest.approx(plain, rel=0.05)
    assert taken(textured, np.roll(LABELS, 1, 2))[0][HETEROGENEITY] == pytest.approx(plain, rel=0.03)


def test_plaque_burden_on_a_single_slice():
    labels = np.zeros((1, 40, 40), np.uint8)
    labels[0, 10:30, 10:30], labels[0, 15:25, 15:25] = 1, 2
    scan = scan_of(1 + np.random.default_rng(0).random(labels.shape), (1, 0.5, 0.2))
    segmentation = Segmentation(labels, ("plaque", "lumen"), [labels, labels.clip(0, 1), labels])
    measurements, _ = take_measurements(scan, segmentation, [("Plaque", "(plaque + lumen)")])
    assert {key: item.value for key, item in measurements.items()} == pytest.approx(
        {"plaque_area_mm2": 30, "lumen_area_mm2": 10, "plaque/plaque+lumen_ratio": 0.75}
    )
    assert measurements["plaque/plaque+lumen_ratio"].sd == pytest.approx(np.std([0.75, 1, 0.75], ddof=1))
    assert describe("plaque/plaque+lumen_ratio") == ("Ratio plaque / (plaque + lumen)", "", 3)
    assert describe("lumen_area_mm2") == ("Lumen area", "mm²", 1)
    with pytest.raises(MeritError, match=r"wall.*plaque, lumen"):
        take_measurements(scan, segmentation, [("plaque", "wall")])


def test_a_single_slice_has_no_volume():
    values, codes = taken(IMAGE[20:21], LABELS[20:21])
    assert (values["liver_volume_ml"], values["liver_spleen_volume_ratio"]) == (None, None)
    assert values["liver_area_mm2"] == pytest.approx(np.pi * 60**2, rel=0.02)
    assert "single_slice" in codes


def test_a_ratios_width_follows_from_its_parts():
    labels = np.zeros((1, 40, 40), np.uint8)
    labels[0, 10:20, 10:20], labels[0, 20:30, 5:35] = 1, 2
    widths = {"plaque_area_mm2": (1.0, 0.3), "lumen_area_mm2": (1.0, 0.4)}
    segmentation = Segmentation(labels, ("plaque", "lumen"), [labels, labels], interval_widths=widths)
    scan = Scan.of(sitk.GetImageFromArray(np.random.default_rng(0).uniform(1, 2, labels.shape)))
    burden = take_measurements(scan, segmentation, [("plaque", "plaque+lumen")])[0]["plaque/plaque+lumen_ratio"]
    # p / (p + l) moves by burden * (1 - burden) for each relative change of either part, and hypot(0.3, 0.4) = 0.5.
    assert (burden.value, burden.sd) == pytest.approx((0.25, 0.25 * 0.75 * 0.5))
