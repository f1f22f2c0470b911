import numpy as np
import pytest
import SimpleITK as sitk
from measurements.phantoms import nodular, nodularity, scan_of, through_slices

from merit_staging.data.measurements import NODULARITY
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements.measure import take_measurements


@pytest.mark.parametrize("amplitude_mm", [0.5, 1, 3])
@pytest.mark.parametrize(("pixel_mm", "contrast"), [(0.8, "bright"), (1.5, "dark")])
def test_reads_the_mean_height_of_a_sine_that_the_mask_does_not_show(amplitude_mm, pixel_mm, contrast):
    assert nodularity(amplitude_mm, pixel_mm, contrast=contrast) == pytest.approx(2 * amplitude_mm / np.pi, rel=0.15)


@pytest.mark.parametrize("pixel_mm", [1, 2])
def test_a_smooth_liver_reads_far_less_than_its_staircase(pixel_mm):
    assert nodularity(0, pixel_mm) < 0.1 * pixel_mm


@pytest.mark.parametrize("error_mm", [-3, 3])
def test_barely_depends_on_the_mask(error_mm):
    assert nodularity(2, mask_error_mm=error_mm) == pytest.approx(nodularity(2), rel=0.03)


def test_oblong_pixels_give_the_same_millimetres():
    scan, segmentation = nodular(1, pixel_mm=0.8)
    oblong = scan_of(scan.voxels[:, ::2], (5, 1.6, 0.8)), Segmentation(segmentation.labels[:, ::2])
    assert take_measurements(*oblong)[0][NODULARITY].value == pytest.approx(2 / np.pi, rel=0.15)


def test_slices_are_used_only_while_they_show_nodules():
    for slope in (0, 0.5):
        assert through_slices(5, slope) == pytest.approx(4 / np.pi**2, rel=0.45)
    assert through_slices(7.2, 0) < 0.2 and through_slices(7.2, 0.5) > 0.45
    scan, segmentation = nodular(1)
    measurements, flags = take_measurements(scan_of(scan.voxels, (7.2, 1.2, 1.2)), segmentation)
    assert measurements[NODULARITY] is None and "slices_too_thick" in [flag.code for flag in flags]


def test_a_reading_that_noise_could_explain_gives_none():
    assert nodularity(0, noise=0.2) is None
    assert nodularity(2, noise=0.2) == pytest.approx(4 / np.pi, rel=0.15)


def test_coarse_pixels_give_none():
    measurements, flags = take_measurements(*nodular(2, pixel_mm=2.5))
    assert measurements[NODULARITY] is None
    assert "pixels_too_coarse" in [flag.code for flag in flags]


@pytest.mark.parametrize(("level", "noise"), [(0, 0), (100, 0), (100, 5)])
def test_a_mask_without_an_edge_under_it_gives_none(level, noise):
    scan, segmentation = nodular(0)
    flat = scan_of(np.random.default_rng(0).normal(level, noise, scan.voxels.shape), scan.spacing_mm)
    measurements, flags = take_measurements(flat, segmentation)
    assert measurements[NODULARITY] is None
    assert "no_clear_edge" in [flag.code for flag in flags]


@pytest.mark.parametrize("subject", ["01", "15"])  # both domes end in the last slice before the padding
def test_healthy_real_livers_are_whole_but_their_slices_too_thick(shared_data, subject):
    folder = shared_data / "chaos_mr" / "t2spir" / subject
    scan = Scan.of(sitk.ReadImage(folder / "image.nii.gz"))
    labels = scan.grid.to_canonical(sitk.ReadImage(folder / "organs.nii.gz"))
    measurements, flags = take_measurements(scan, Segmentation(labels))
    assert [flag.code for flag in flags] == ["slices_too_thick"] and measurements[NODULARITY] is None
    assert measurements["liver_spleen_signal_ratio"].value < 1  # the spleen is the brighter in T2
