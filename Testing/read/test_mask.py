import numpy as np
import pytest
import SimpleITK as sitk
from read.samples import ORIGIN, SPACING, abdomen, image_of, refused, save

from merit_staging.read.mask import read_labels, read_mask
from merit_staging.read.scan import read_scan
from merit_staging.segment.organs import find_organs

VOXELS, LABELS = abdomen()
LIVER, SPLEEN = ((label == LABELS).astype(np.uint8) for label in (1, 2))
SCAN = read_scan(image_of(VOXELS))


def labels_of(mask, segment=None):
    return read_mask(image_of(mask) if isinstance(mask, np.ndarray) else mask, SCAN, segment).labels


def doubts(mask, scan):
    return [flag.code for flag in find_organs(scan, read_mask(mask, scan), None).flags if flag.review]


def layered(path, layers, segments):
    """A .seg.nrrd as Slicer writes it; a segment is (name, layer, value, SNOMED code)."""
    image = sitk.Compose([image_of(layer) for layer in layers]) if layers[1:] else image_of(layers[0])
    for n, (name, layer, value, code) in enumerate(segments):
        entry = f"TerminologyEntry:list~SCT^123037004^Anatomical Structure~SCT^{code}^x~^^~list~^^~^^|"
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value, "Tags": entry}.items():
            image.SetMetaData(f"Segment{n}_{key}", str(text))
    return save(image, path / "a.seg.nrrd")


@pytest.mark.parametrize(
    "mask", [LIVER, LIVER * 255, LIVER * np.uint16(1000), LIVER * np.float32(0.99999), LIVER * np.int64(2)]
)
def test_one_value_is_the_liver(mask):
    assert np.array_equal(labels_of(mask), LIVER)


def test_one_and_two_are_liver_and_spleen(tmp_path):
    segmentation = read_mask(save(LABELS, tmp_path / "a.nii.gz"), SCAN)
    assert np.array_equal(segmentation.labels, LABELS)
    assert (segmentation.structures, segmentation.flags) == (("liver", "spleen"), ())


def test_one_and_two_as_liver_and_tumour_or_as_spleen_and_liver_are_not_guessed():
    with_tumour = LIVER.copy()
    with_tumour[5:8, 20:25, 26:32] = 2
    for mask in (with_tumour, SPLEEN + 2 * LIVER):
        with refused("mask_ambiguous", "1, 2"):
            labels_of(mask)
    assert np.array_equal(labels_of(with_tumour, "1+2"), LIVER)
    assert np.array_equal(labels_of(SPLEEN + 2 * LIVER, "2,1"), LABELS)


@pytest.mark.parametrize(("liver", "spleen"), [(63, 252), (5, 1), (1, 4)])
def test_other_conventions_need_a_choice(liver, spleen):
    mask = LIVER * liver + SPLEEN * spleen
    with refused("mask_ambiguous", f"holds {min(liver, spleen)}, {max(liver, spleen)}.*--segment"):
        labels_of(mask)
    assert np.array_equal(labels_of(mask, str(liver)), LIVER)
    assert np.array_equal(labels_of(mask, f"{liver}, {spleen}"), LABELS)
    with refused("segment_unknown"):
        labels_of(mask, "9")


def test_the_real_chaos_labels_give_its_organs(shared_data):
    folder = shared_data / "chaos_mr/t2spir/02"
    scan = read_scan(folder / "image.nii.gz")
    with refused("mask_ambiguous"):
        read_mask(folder / "labels.nii.gz", scan)
    organs = read_mask(folder / "organs.nii.gz", scan).labels
    assert np.array_equal(read_mask(folder / "labels.nii.gz", scan, "1,4").labels, organs)


def test_a_layered_segmentation_is_picked_by_name_or_code(tmp_path):
    lesion = np.roll(LIVER, 3, axis=2)
    segments = [("lesion", 0, 1, "0"), ("Milz", 1, 1, "78961009"), ("Leber", 1, 7, "10200004")]
    path = layered(tmp_path, [lesion, 7 * LIVER + SPLEEN], segments)
    for wanted in (None, "leber", "liver", "10200004", "SCT:10200004", "7"):
        assert np.array_equal(labels_of(path, wanted), LABELS)
    with refused("segment_unknown", "lesion, Milz, Leber"):
        labels_of(path, "1")


def test_a_lone_segment_is_the_liver_unless_it_is_called_something_else(tmp_path):
    assert np.array_equal(labels_of(layered(tmp_path, [LIVER], [("Segment_1", 0, 1, "85756007")])), LIVER)
    with refused("mask_ambiguous", "Spleen"):
        labels_of(layered(tmp_path, [SPLEEN], [("Spleen", 0, 1, "0")]))


def test_a_header_in_latin_1_is_read_and_a_garbled_one_refused(tmp_path):
    path = layered(tmp_path, [LIVER], [("Leber @", 0, 1, "10200004")])
    path.write_bytes(path.read_bytes().replace(b"Leber @", b"Leber \xe4\nGr\xf6sse:=1"))
    assert np.array_equal(labels_of(path), LIVER)
    path.write_bytes(path.read_bytes().replace(b"LabelValue:=1", b"LabelValue:=x"))
    with refused("mask_damaged"):
        labels_of(path)


def test_slicers_own_overlapping_segments(shared_data):
    folder = shared_data / "formats/slicerio"
    scan, path = read_scan(folder / "CTChest4.nrrd"), folder / "SegmentationOverlapping.seg.nrrd"
    with refused("mask_ambiguous", "ribs.*overlapping sphere"):
        read_mask(path, scan)
    layers = sitk.GetArrayFromImage(sitk.ReadImage(str(path)))[:, ::-1, ::-1]
    assert np.array_equal(read_mask(path, scan, "overlapping sphere").labels, layers[..., 1] == 1)
    assert np.array_equal(read_mask(path, scan, "113197003").labels, layers[..., 0] == 1)


def test_a_folder_from_totalsegmentator(tmp_path):
    save(1 - LIVER, tmp_path / "liver_vessels.nii.gz")
    with refused("mask_missing", "liver"):
        labels_of(tmp_path)
    save(LIVER, tmp_path / "liver.nii.gz")
    save(0 * SPLEEN, tmp_path / "spleen.nii.gz")
    assert np.array_equal(labels_of(tmp_path), LIVER)
    save(SPLEEN, tmp_path / "spleen.nii.gz")
    assert np.array_equal(labels_of(tmp_path), LABELS)


@pytest.mark.parametrize(
    "regrid",
    [
        lambda image: sitk.DICOMOrient(image, "RIA"),
        lambda image: image[4:70, 5:45, 1:],
        lambda image: sitk.Expand(image, (3, 3, 1), sitk.sitkNearestNeighbor),
    ],
)
def test_a_mask_on_another_grid_lands_on_the_same_voxels(regrid):
    image = regrid(image_of(LABELS))
    assert np.array_equal(labels_of(image), LABELS)
    assert np.array_equal(read_labels(image * 40, SCAN), LABELS * 40)


@pytest.mark.parametrize("shift_mm", [(0, 0, 50), (900, 0, 0)])
def test_a_mask_from_elsewhere_in_space_is_refused(shift_mm):
    with refused("mask_mismatch", "inside the scan.*another scan"):
        labels_of(image_of(LABELS, SPACING, np.add(ORIGIN, shift_mm)))


def test_a_mask_that_lost_its_header_is_refused_even_where_it_overlaps():
    with refused("mask_mismatch", "lost its position"):
        read_mask(sitk.GetImageFromArray(LIVER), read_scan(image_of(VOXELS, origin=(0, 0, 0))))


def test_another_patients_mask_on_the_very_same_grid_needs_review(shared_data):
    own, other = (shared_data / "chaos_mr/t2spir" / name for name in ("01", "02"))
    image = sitk.ReadImage(str(own / "image.nii.gz"))
    liver = sitk.GetArrayFromImage(sitk.ReadImage(str(other / "organs.nii.gz")))
    mask = sitk.GetImageFromArray(liver[np.linspace(0, len(liver) - 1, image.GetDepth()).astype(int)])
    mask.CopyInformation(image)
    assert not doubts(own / "organs.nii.gz", read_scan(image))
    assert "mask_mismatch" in doubts(mask, read_scan(image))


def test_a_mask_on_other_tissue_needs_review_but_not_an_inner_region_or_a_liver_with_a_large_tumour():
    assert doubts(image_of(np.roll(LIVER, 14, axis=2)), SCAN) == ["mask_mismatch"]
    inner = sitk.BinaryErode(image_of(LIVER), (4, 4, 1))
    assert "mask_mismatch" not in doubts(inner, SCAN)
    diseased = VOXELS.copy()
    diseased[:, 14:31, 14:28] = 100
    assert not doubts(image_of(LIVER), read_scan(image_of(diseased)))


def test_an_empty_mask_is_refused_but_is_a_fine_label_image(tmp_path):
    for mask in (0 * LIVER, layered(tmp_path, [2 * SPLEEN], [("liver", 0, 1, "0"), ("spleen", 0, 2, "0")])):
        with refused("mask_empty"):
            labels_of(mask)
    assert not read_labels(image_of(0 * LIVER), SCAN).any()


@pytest.mark.parametrize("mask", [LIVER * 0.7, VOXELS - 100])
def test_probabilities_and_scans_are_no_masks(mask):
    with refused("mask_not_labels"):
        labels_of(mask)


def test_a_truncated_mask_is_refused(tmp_path):
    path = save(LABELS, tmp_path / "a.nii")
    path.write_bytes(path.read_bytes()[:25_000])
    with refused("mask_damaged"):
        labels_of(path)


def test_a_slice_takes_a_2d_mask_or_its_volumes_but_a_volume_no_2d_mask():
    one = read_scan(image_of(VOXELS)[:, :, 6:7])
    for mask in (image_of(LABELS)[:, :, 6], image_of(LABELS)):
        assert np.array_equal(read_mask(mask, one).labels, LABELS[6:7])
    assert np.array_equal(
        read_mask(image_of(LABELS)[:, :, 6:7], read_scan(image_of(VOXELS)[:, :, 6])).labels, LABELS[6:7]
    )
    with refused("mask_mismatch", "2D"):
        labels_of(image_of(LABELS)[:, :, 6])
