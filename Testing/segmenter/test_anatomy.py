"""The check of body and organs: what it withholds, and what it must let pass."""

import numpy as np
import pytest
import SimpleITK as sitk
from read.samples import SPACING, abdomen, image_of, refused

from merit_staging import measure
from merit_staging.core.records import ModelInfo
from merit_staging.data.segmentation import Segmentation
from merit_staging.read.mask import read_labels
from merit_staging.read.scan import read_scan
from merit_staging.segment.organs import find_organs
from merit_staging.segment.plausibility import dice
from merit_staging.segment.scout import Scout, reoriented
from merit_staging.segment.shape import FLIPS, Reorientation, Shape

VOXELS, LABELS = abdomen()
CHAOS_SPACING = (2.5, 2.5, 7.7)


def reviews(result):
    return [flag.code for flag in result.flags if flag.review]


def volumes_ml(result):
    found = (result.measurements[f"{organ}_volume_ml"] for organ in ("liver", "spleen"))
    return [volume and volume.value for volume in found]


@pytest.fixture(scope="module")
def chaos(shared_data):
    """A test subject at half the resolution, with 1 liver, 2 and 3 kidneys, and 4 spleen."""
    scan = read_scan(shared_data / "chaos_mr/t2spir/38/image.nii.gz")
    labels = read_labels(shared_data / "chaos_mr/t2spir/38/labels.nii.gz", scan)
    return scan.voxels[:, ::2, ::2], labels[:, ::2, ::2]


def measure_chaos(voxels, mask=None, spacing=CHAOS_SPACING):
    images = (None if a is None else image_of(np.ascontiguousarray(a), spacing) for a in (voxels, mask))
    return measure(*images)


def organs_of(labels, liver=1, spleen=4):
    return ((labels == liver) + 2 * (labels == spleen)).astype(np.uint8)


class Thresholds:
    info = ModelInfo(name="own", sha256="0", simulated=False)

    def __init__(self, *structures, dtype=np.uint8):
        self.structures, self.dtype = structures, dtype

    def segment(self, scan, seed=0):
        return Segmentation((scan.voxels >= 600).astype(self.dtype), self.structures)


def test_a_users_own_object_is_a_segmenter_and_is_checked_like_any_other():
    result = measure(image_of(VOXELS), segmenter=Thresholds("liver"))
    assert (result.status, result.provenance.segmenter.name) == ("ok", "own")
    assert volumes_ml(result)[0] == pytest.approx((LABELS == 1).sum() * 0.16)
    tiny = image_of(VOXELS, np.divide(SPACING, 10))
    assert reviews(measure(tiny, segmenter=Thresholds("liver"))) == ["body_size"]
    assert measure(tiny, segmenter=Thresholds("nodule")).status == "ok"
    with refused("segmentation_invalid"):
        measure(image_of(VOXELS), segmenter=Thresholds("liver", dtype=float))
    with refused("segmenter_type"):
        measure(image_of(VOXELS), segmenter=len)


def test_a_lost_header_is_named_with_and_without_a_mask():
    scan, mask = map(sitk.GetImageFromArray, (VOXELS, LABELS))
    assert reviews(measure(scan, mask)) == ["header_lost"]
    with refused("header_lost"):
        measure(scan)


@pytest.mark.parametrize(
    ("factors", "code"), [(0.1, "body_size"), (3, "body_size"), ((1, 1, 4), "liver_size"), ((1, 1, 0.5), "liver_size")]
)
def test_a_voxel_size_that_is_off_needs_review(factors, code):
    assert reviews(measure(*(image_of(a, np.multiply(SPACING, factors)) for a in (VOXELS, LABELS)))) == [code]


@pytest.mark.parametrize("skipped", [np.s_[::2], np.s_[6], np.s_[:, ::2], np.s_[:, :, 20:24]])
def test_a_mask_with_gaps_needs_review(skipped):
    mask = (LABELS == 1).astype(np.uint8)
    mask[skipped] = 0
    assert "mask_gaps" in reviews(measure(image_of(VOXELS), image_of(mask)))


@pytest.mark.parametrize("lost", [np.s_[8:], np.s_[:4], np.s_[:, :, :16], np.s_[:, :15]])
def test_noise_cuts_a_liver_off_as_zeros_do(lost):
    voxels, mask = VOXELS.astype(np.float32), (LABELS == 1).astype(np.uint8)
    voxels[lost], mask[lost] = np.abs(np.random.default_rng(0).normal(0, 12, voxels[lost].shape)), 0
    result = measure(image_of(voxels), image_of(mask))
    assert volumes_ml(result)[0] is None and "liver_cut_off" in [flag.code for flag in result.flags]


@pytest.mark.parametrize("turn", [Reorientation((2, 0, 1), flipped) for flipped in FLIPS])
def test_a_shapes_features_follow_a_reorientation(turn):
    mask = np.random.default_rng(0).random((9, 9, 9)) < np.linspace(0, 1, 9**3).reshape(9, 9, 9)
    turned = Shape.of(turn.apply(mask), True, (4, 4, 4))
    assert Shape.of(mask, True, (4, 4, 4)).features(turn) == pytest.approx(turned.features())
    assert np.array_equal(turn.undo(turn.apply(mask)), mask)


def test_an_ordinary_scan_runs_no_extra_network(chaos, monkeypatch):
    monkeypatch.delattr(Scout, "_look")
    for mask in (None, organs_of(chaos[1], 1, 9)):
        assert measure_chaos(chaos[0], mask).status == "ok"


@pytest.mark.parametrize(
    ("turn", "code"),
    [
        (Reorientation(flipped=(2,)), "liver_on_left"),
        (Reorientation(flipped=(1,)), "orientation_wrong"),
        (Reorientation(flipped=(0,)), "orientation_wrong"),
        (Reorientation((0, 2, 1)), "orientation_wrong"),
    ],
)
def test_a_mirrored_scan_gets_its_true_liver_and_review(chaos, turn, code):
    voxels, mask = (np.ascontiguousarray(turn.apply(array)) for array in (chaos[0], organs_of(chaos[1])))
    scan = read_scan(image_of(voxels, CHAOS_SPACING))
    found = find_organs(scan, None, None)
    assert reviews(found) == [code] and dice(found.segmentation.labels == 1, mask == 1) > 0.9
    assert reviews(find_organs(scan, Segmentation(mask), None)) == [code]


def test_a_mirrored_scan_is_named_even_where_its_first_mask_has_gaps(shared_data):
    scan = reoriented(read_scan(shared_data / "hcc_tace_ct/HCC_009.nii.gz"), Reorientation(flipped=(2,)))
    assert reviews(find_organs(scan, None, None)) == ["liver_on_left"]


def test_a_slice_with_its_liver_on_the_left_needs_review():
    for step, expected in ((1, []), (-1, ["liver_on_left"])):
        images = (image_of(np.ascontiguousarray(a[6:7, :, ::step])) for a in (VOXELS, (LABELS == 1).astype(np.uint8)))
        assert reviews(measure(*images)) == expected


def test_a_slice_that_was_once_a_picture_keeps_its_signal_ratio_but_has_no_area(shared_data):
    folder = shared_data / "mri_t1fs_slices_2d/biomedparse_demo13"
    result = measure(folder / "image.nii.gz", folder / "organs.nii.gz")
    assert result.status == "ok" and result.measurements["liver_area_mm2"] is None
    assert result.measurements["liver_spleen_signal_ratio"]
    assert result.measurements["liver_surface_nodularity_mm"] is None
    assert "no_clear_edge" not in [flag.code for flag in result.flags]


@pytest.mark.parametrize("label", [2, 4])
def test_another_organ_is_not_taken_for_the_liver(chaos, label):
    assert reviews(measure_chaos(chaos[0], organs_of(chaos[1], label, 9))) == ["mask_not_liver"]


def test_a_kidney_is_not_measured_as_the_spleen(chaos):
    result = measure_chaos(chaos[0], organs_of(chaos[1], 1, 3))
    assert volumes_ml(result) == [pytest.approx(1484, rel=0.01), None]
    assert result.status == "ok" and result.measurements["liver_spleen_signal_ratio"] is None


def test_a_region_inside_the_liver_passes_but_has_no_volume(chaos):
    region = sitk.BinaryErode(image_of(organs_of(chaos[1], 1, 9)), (8, 8, 2))
    result = measure_chaos(chaos[0], sitk.GetArrayFromImage(region))
    assert result.status == "ok" and volumes_ml(result)[0] is None and result.measurements["liver_heterogeneity"]


def test_a_doubled_voxel_size_needs_review_and_a_child_does_not(chaos):
    voxels, mask = chaos[0], organs_of(chaos[1])
    for factors in (1, 1, 2), (2, 2, 1):
        assert reviews(measure_chaos(voxels, mask, np.multiply(CHAOS_SPACING, factors))) == ["liver_size"]
    child = measure_chaos(voxels, mask, np.multiply(CHAOS_SPACING, 0.65))
    assert child.status == "ok" and volumes_ml(child)[0] == pytest.approx(1484 * 0.65**3, rel=0.01)
