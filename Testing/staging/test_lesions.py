"""Masses are found, avoided or covered, and shown; and the overlays fill the rest of the liver."""

import numpy as np
import pytest
from scipy import ndimage

from merit_staging import load_model, stage
from merit_staging.data.scan import Grid, Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.inference.scans import read_opinion
from merit_staging.report.wording import reliability
from merit_staging.views.layout import Preprocessing
from merit_staging.views.prepare import read_views
from merit_training.simulate.demo import demo_patient

CLEAR = Preprocessing(slices=3, normalisation="roi", avoid_lesions=True)


def phantom(mass_mm=0, level=0.5, pixel_mm=1.5, slices=21, shading=0):
    """An ellipsoid liver, 160 mm across, with a vessel of 10 mm and a round mass in its largest slice."""
    size = round(240 / pixel_mm)
    z, y, x = np.meshgrid(
        6.0 * (np.arange(slices) - slices // 2), *[np.arange(size) * pixel_mm - 120] * 2, indexing="ij"
    )
    liver, mass = np.hypot(np.hypot(y, x), 0.8 * z) < 80, np.hypot(np.hypot(y, x - 15), z) < mass_mm / 2
    signal = liver * np.where(mass, level, np.where(np.abs(x + 50) < 5, 0.5, 1)) * (1 + shading * y / 80)
    voxels = np.float32(100 * np.abs(signal + np.random.default_rng(0).normal(0, 0.05, liver.shape)))
    grid = Grid(liver.shape[::-1], (pixel_mm, pixel_mm, 6), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
    return Scan(voxels, grid), Segmentation(np.uint8(liver)), mass


@pytest.mark.parametrize("shading", [0, 0.45])
def test_vessels_and_shading_are_no_lesions_and_change_nothing(shading):
    scan, liver, _ = phantom(shading=shading)
    reading = read_views(scan, liver, CLEAR)
    plain = read_views(scan, liver, CLEAR.model_copy(update={"avoid_lesions": False}))
    assert np.array_equal(reading.views.rois, plain.views.rois)
    assert (reading.flags, reading.quality.usable_fraction) == ([], 1)


def test_slices_clear_of_a_mass_are_read():
    scan, liver, mass = phantom(40)
    reading = read_views(scan, liver, CLEAR)
    assert mass[list(reading.views.location.slices)].sum((1, 2)).max() * 1.5**2 < np.pi * 10**2  # its tip, at most
    assert reading.quality.usable_fraction == 1
    (flag,) = reading.flags
    assert not flag.review and "slice 10" in flag.message and "clear of it" in flag.message
    assert read_views(scan, liver, CLEAR, central=10).views.location.central == 10


def test_a_mass_that_only_a_sampled_mask_meets_is_not_shown_as_left_out():
    scan, liver, _ = phantom()
    scan.voxels[3, 70:90, 80:100] /= 2
    sample = liver.labels * (np.arange(21) < 4)[:, None, None]
    model = load_model("demo")
    source, networks = model.card.image_sources["hbp"], model.networks["hbp"]
    opinion = read_opinion(scan, Segmentation(liver.labels, samples=[sample]), source, networks, [])
    assert not opinion.views.lesions.found and opinion.views.lesions.share(3)


@pytest.mark.parametrize(("level", "pixel_mm", "drawn_around"), [(0.6, 1.5, False), (1.5, 0.7, False), (0.3, 2, True)])
def test_a_mass_in_a_single_slice_is_covered_with_parenchyma(level, pixel_mm, drawn_around):
    scan, liver, mass = phantom(50, level, pixel_mm, slices=1, shading=0.2)
    reading = read_views(scan, Segmentation(liver.labels & ~mass) if drawn_around else liver, CLEAR)
    assert reading.quality.usable_fraction == pytest.approx(1 - (50 / 160) ** 2, abs=0.02)
    cleared, core = reading.views.lesions.cleared(0), mass[0]
    assert np.median(cleared[core]) == pytest.approx(100, abs=5) and cleared[core].std() > 4
    roi = reading.views.rois[0]
    contrast = np.median(roi[72:88, 112:124]) - roi[0, 0]
    assert np.median(roi[72:88, 82:98]) - roi[0, 0] == pytest.approx(
        contrast, rel=0.15
    )  # the mass is off by 0.4 or more
    far = ndimage.distance_transform_edt(~core) * pixel_mm > 13
    assert np.array_equal(cleared[far], scan.voxels[0][far])


@pytest.mark.parametrize("mass_mm", [90, 125])
def test_a_large_mass_leaves_too_little_usable_liver(mass_mm):
    scan, liver, _ = phantom(mass_mm, slices=1)
    assert "too_little_usable_liver" in {flag.code for flag in stage(scan, "demo", liver, brief=True).flags}


def test_a_clipped_liver_is_named_beside_the_answer():
    scan, liver, _ = phantom()
    clipped = Scan(np.minimum(scan.voxels, 105), scan.grid)  # one SD above a liver of which 6% is vessel
    assert "15% of the liver" in read_views(clipped, liver, CLEAR).flags[0].message

    demo = demo_patient()
    clipped = Scan(np.minimum(demo.scan.voxels, np.percentile(demo.scan.voxels, 99, method="lower")), demo.scan.grid)
    assert "clipped" in reliability(stage(clipped, "demo", Segmentation(demo.labels), brief=True))[0]
