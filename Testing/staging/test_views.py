import numpy as np
import pytest
import SimpleITK as sitk

from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.report.images import Images
from merit_staging.report.pictures import draw
from merit_staging.views.layout import Preprocessing, grid_layout, without_margin
from merit_staging.views.locate import locate
from merit_staging.views.plane import Plane
from merit_staging.views.prepare import read_views

PAPER = Preprocessing()


def scan_of(array, spacing=(1.5, 1.5, 6), turn_degrees=0):
    image = sitk.GetImageFromArray(array.astype(np.float32))
    image.SetSpacing(spacing)
    image.SetOrigin((-100, 20, 300))
    cos, sin = np.cos(np.radians(turn_degrees)), np.sin(np.radians(turn_degrees))
    image.SetDirection((cos, -sin, 0, sin, cos, 0, 0, 0, 1))
    return Scan.of(image)


def boxes(half_sizes, centre=(110, 90), shape=(240, 256)):
    labels = np.zeros((len(half_sizes), *shape), np.uint8)
    for plane, half in zip(labels, half_sizes, strict=True):
        plane[centre[0] - half : centre[0] + half + 1, centre[1] - half : centre[1] + half + 1] = 1
    return labels


def test_the_papers_views_by_hand():
    voxels = np.random.default_rng(0).normal(500, 40, (4, 240, 256))
    views = read_views(scan_of(voxels), Segmentation(boxes([10, 30, 40, 20])), PAPER).views
    expected = ((voxels[2] - voxels[2].mean()) / voxels[2].std())[30:190, 10:170]
    assert np.allclose(views.rois, expected[None], atol=1e-3)
    assert np.allclose(views.layout[5].crop(views.rois[0]), expected[32:128, 64:160], atol=1e-3)
    assert [view.crop(views.rois[0]).shape for view in views.layout] == [(96, 96)] * 9 + [(160, 160)]


@pytest.mark.parametrize(("thickness", "expected"), [(6, (3, 4, 5)), (3, (2, 4)), (10, (3, 4, 5))])
def test_neighbours_lie_6_mm_apart_and_hold_enough_liver(thickness, expected):
    labels = boxes([20, 30, 35, 38, 40, 30, 10])
    assert locate(scan_of(labels, (1.5, 1.5, thickness)), labels, 1, Preprocessing(slices=3)).slices == expected


@pytest.mark.parametrize(("spacing", "turn"), [((0.8, 1.1, 5), 0), ((1.9, 1.9, 5), 25), ((1.2, 1.2, 5), -40)])
def test_every_view_maps_back_to_the_patient(spacing, turn):
    """The image holds its own L, or P, coordinate, so each pixel of a view says where it came from."""
    labels = boxes([20, 30], (200, 210), (400, 420))
    grid = scan_of(labels, spacing, turn).grid
    places = sitk.GetArrayFromImage(
        sitk.PhysicalPointSource(sitk.sitkVectorFloat32, grid.size, grid.origin_mm, grid.spacing_mm, grid.direction)
    )
    for axis in (0, 1):
        scan = scan_of(places[..., axis], spacing, turn)
        views = read_views(scan, Segmentation(labels), PAPER).views
        millimetres = views.rois[0] * scan.voxels[1].std() + scan.voxels[1].mean()
        corners = views.corners_lps_mm(scan, 1)
        for view, square in zip([view.crop(millimetres) for view in grid_layout()], corners, strict=True):
            assert [view.min() - 0.75, view.max() + 0.75] == pytest.approx(square[[0, 2], axis], abs=0.02)
        assert np.allclose(np.diff(millimetres, axis=1 - axis), 1.5, atol=0.01)
        assert corners[..., 2] == pytest.approx(305)


@pytest.mark.parametrize("turn", [0, 25])
def test_the_reports_picture_and_outline_lie_where_the_views_geometry_puts_them(turn):
    labels = boxes([30], (70, 160))
    scan = scan_of(labels, (1.1, 1.5, 5), turn)
    red, _, blue = np.moveaxis(np.array(draw(Images(scan, Segmentation(labels)))["slice"], int), -1, 0)
    expected = np.argwhere(Plane.around(scan, (120, 128), 360 / 560, 560).sample_mask(labels[0])).mean(0)
    outline, bright = red > blue, red > 127
    bright[:, :30] = bright[:, -30:] = False  # the letters R and L
    for drawn in outline, bright:
        assert np.argwhere(drawn).mean(0) == pytest.approx(expected, abs=0.3)


def test_what_lies_outside_the_scan_is_not_tinted_as_certain():
    labels = boxes([20], (110, 30))
    scan, segmentation = scan_of(labels), Segmentation(labels)
    overlays = {"view_uncertainty": np.ones_like(labels)}
    images = Images(scan, segmentation, read_views(scan, segmentation, PAPER).views, overlays)
    picture = draw(images)["view_uncertainty"]
    assert picture.getpixel((10, 10)) == (0, 0, 0)
    assert picture.getpixel((400, 10)) == pytest.approx((0x44 / 2, 0x01 / 2, 0x54 / 2), abs=2)


@pytest.mark.parametrize("normalisation", ["slice", "roi"])
def test_trainings_margin_changes_no_pixel(normalisation):
    scan = scan_of(np.random.default_rng(1).uniform(size=(1, 240, 256)), (1.1, 1.1, 5))
    arguments = scan, Segmentation(boxes([30])), Preprocessing(normalisation=normalisation)
    wide = read_views(*arguments, margin_px=16).views.rois
    assert np.allclose(without_margin(wide), read_views(*arguments).views.rois, atol=1e-4)


def test_the_foreground_is_the_largest_bright_organ():
    pixels = 100.0 * boxes([100], (120, 128)) + 200.0 * boxes([35], (100, 80)) + 200.0 * boxes([12], (160, 190))
    pixels += np.random.default_rng(2).normal(0, 10, pixels.shape)
    assert locate(scan_of(pixels), None, 0, Preprocessing(roi_source="foreground")).centre == (100, 80)
