import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from segmenter.shapes import ball, image_of, scan_of, thresholding

from merit_staging.core.archive import write_archive
from merit_staging.core.errors import MeritError
from merit_staging.data.scan import Scan, in_hounsfield_units
from merit_staging.segment import masks
from merit_staging.segment.plausibility import Detection, dice, doubts
from merit_staging.segment.segmenter import load_segmenter
from merit_staging.segment.working_grid import WorkingGrid, normalise


def code_of(call, *arguments):
    with pytest.raises(MeritError) as refusal:
        call(*arguments)
    return refusal.value.code


@pytest.mark.parametrize("spacing", [(1, 1, 1), (5, 0.7, 0.7), (3, 3, 1.3)])
def test_a_ball_comes_back_where_it_was(spacing):
    shape = tuple(int(80 / step) for step in spacing)
    truth = ball(shape, np.array(shape) * (0.5, 0.4, 0.6), 24, np.array(spacing))
    found = thresholding().segment(scan_of(truth, spacing)).labels == 1
    assert dice(found, truth) > 0.985
    assert np.argwhere(found).mean(0) == pytest.approx(np.argwhere(truth).mean(0), abs=0.1)


def test_an_oblique_scan_is_set_upright_and_the_answer_turned_back():
    image = image_of(np.zeros((50, 50, 50), np.float32), (2, 2, 2))
    image.SetDirection(Rotation.from_euler("xz", [35, 20], degrees=True).as_matrix().ravel())
    grid = Scan.of(image).grid
    lps = np.moveaxis(np.indices((50, 50, 50)) - 24.5, 0, -1) @ grid.affine[:, :3].T
    rod = (np.hypot(lps[..., 0], lps[..., 1] - 6) < 12) & (np.abs(lps[..., 2]) < 30)  # head to foot
    scan = Scan(rod.astype(np.float32), grid)
    upright = WorkingGrid.of(scan, (2, 2, 2)).image(scan.voxels) > 0.5
    assert np.ptp(np.argwhere(upright), axis=0) == pytest.approx([30, 12, 12], abs=1.5)
    assert dice(thresholding().segment(scan).labels == 1, rod) > 0.95


@given(st.tuples(*[st.integers(1, 20)] * 3), st.tuples(*[st.floats(0.4, 9)] * 3))
def test_a_constant_survives_the_way_there_and_back(shape, spacing):
    grid = WorkingGrid.of(scan_of(np.zeros(shape), spacing), (4, 3, 3))
    back, box = grid.enlarge(grid.shares(np.ones(shape, bool)), (slice(None),) * 3)
    assert box == tuple(slice(0, side) for side in shape)
    np.testing.assert_allclose(list(back), 1, atol=1e-5)


@given(st.floats(1e-3, 1e4), st.floats(-100, 100))
def test_normalising_ignores_the_scanners_units(gain, offset):
    voxels = np.random.default_rng(0).gamma(2, size=(4, 9, 9))
    np.testing.assert_allclose(normalise((voxels + offset) * gain), normalise(voxels), atol=1e-4)


def test_an_mr_with_an_offset_is_not_taken_for_ct(shared_data):
    ct = sitk.GetArrayFromImage(sitk.ReadImage(shared_data / "formats/slicerio/CTChest4.nrrd"))
    mr = sitk.GetArrayFromImage(sitk.ReadImage(shared_data / "chaos_mr/t1dual/10/in_phase.nii.gz")).astype(float)
    assert [in_hounsfield_units(voxels) for voxels in (ct, mr, mr - 1024, mr - mr.mean())] == [True] + [False] * 3


def test_samples_consensus_and_uncertainty_follow_the_members():
    ramp = np.broadcast_to(np.linspace(0, 1, 100).clip(0.1, 0.9), (4, 4, 100))
    found = thresholding((0.25, 0.5, 0.75), spacing_mm=(1, 1, 1)).segment(scan_of(ramp))
    assert [labels[0, 0].sum() for labels in (*found.samples, found.labels)] == [70, 50, 30, 50]
    row = found.uncertainty[0, 0]
    assert row[49] >= 97 and row[0] < row[30] < row[49] and row[-1] < 10


def test_a_solid_structure_loses_islands_and_holes_and_others_keep_them():
    whole, shape = ball((40, 40, 40), (20, 20, 16), 12), (40, 40, 40)
    image = whole & ~ball(shape, (20, 20, 16), 4) | ball(shape, (20, 20, 35), 3)
    for solid, expected in (["blob"], whole), ([], image):
        found = thresholding(spacing_mm=(1, 1, 1), solid=solid).segment(scan_of(image))
        assert np.array_equal(found.labels, expected) and np.array_equal(found.samples[0], expected)


def test_a_hole_that_another_structure_claims_stays_open():
    inner, outer = ball((1, 21, 21), (0, 10, 10), 3), ball((1, 21, 21), (0, 10, 10), 8)
    odds = np.where([outer & ~inner, inner], 5.0, -5.0)
    masks.make_solid(odds, 0)
    assert np.array_equal(odds > 0, [outer & ~inner, inner])


@pytest.mark.parametrize(
    ("radius", "levels", "code"),
    [
        (30, (3,), "no_liver"),
        (30, (0.5,), "no_liver"),
        (120, (0.5,), "liver_implausible"),
        (70, (0.5, 0.5, 3), "liver_implausible"),
    ],
)
def test_no_liver_a_tiny_a_huge_and_a_disputed_one_are_refused(radius, levels, code):
    segmenter = thresholding(levels, "liver", (8, 8, 8), plausible_liver_ml=(200, 6000))
    assert code_of(segmenter.segment, scan_of(ball((32, 32, 32), 16, radius, 8), (8, 8, 8))) == code


def test_a_chest_scan_is_refused_but_a_whole_body_and_a_short_stack_are_not():
    segmenter = thresholding(name="liver", spacing_mm=(8, 8, 8), plausible_liver_ml=(200, 6000))
    body = ball((60, 24, 24), (12, 12, 12), 80, 8)
    assert code_of(segmenter.segment, scan_of(body[12:], (8, 8, 8))) == "chest_scan"
    for part in body, body[12:28]:
        assert dice(segmenter.segment(scan_of(part, (8, 8, 8))).labels == 1, part) == 1


def test_only_doubt_about_the_liver_asks_for_review():
    def flags(agreement, expected):
        found = doubts({name: Detection(dice, 1) for name, dice in agreement.items()}, expected)
        return [(flag.code, flag.review) for flag in found]

    good, both = {"liver": 0.9, "spleen": 0.7}, [("liver_uncertain", True), ("spleen_uncertain", False)]
    assert not flags(good, good)
    assert flags({"liver": 0.8, "spleen": 0.5}, {}) == flags(good, {"liver": 0.86, "spleen": 0.5}) == both
    assert flags({"plaque": 0.5}, {}) == [("plaque_uncertain", True)]


def test_slices_huge_fields_and_graphs_that_belie_their_card_are_refused():
    assert code_of(thresholding().segment, scan_of(np.ones((1, 8, 8)))) == "segmenter_needs_volume"
    assert code_of(thresholding().segment, scan_of(np.ones((8, 8, 8)), (900, 900, 900))) == "field_of_view_too_large"
    assert code_of(thresholding(structures=["a", "b"]).segment, scan_of(np.ones((8, 8, 8)))) == "segmenter_failed"


def test_a_file_is_loaded_once_until_it_changes(tmp_path):
    path = tmp_path / "own.merit"
    assert code_of(load_segmenter, path) == "model_missing"
    for name in "first", "second":
        segmenter = thresholding(name=name)
        write_archive(path, segmenter.card, segmenter.graphs)
        assert load_segmenter(path) is load_segmenter(str(path))
        assert load_segmenter(path).card.structures == [name]
