"""Masks with less or more than a liver and a spleen, and masks as DICOM SEG."""

import highdicom as hd
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes
from read.samples import NAME, VOXEL_ML, abdomen, image_of, refused, rewrite, save, save_dicom
from read.test_mask import LABELS, LIVER, SCAN, SPLEEN, VOXELS, layered

from merit_staging import Result, measure, stage
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.read.couinaud import couinaud_number, lie_as_couinaud
from merit_staging.read.mask import read_mask
from merit_staging.read.scan import read_scan
from merit_staging.report.folder import NIFTI, SEGMENTATION
from merit_staging.result import run_into

z, y, x = np.indices(LIVER.shape)
UPPER, BACK = z > 6, y > 22
RIGHT_LOBE = np.where(BACK, 6 + UPPER, 5 + 3 * UPPER)
SEGMENTS = (LIVER * np.select([x > 33, (x > 26) & (y > 28), x > 26], [3 - UPPER, 1, 4], RIGHT_LOBE)).astype(np.uint8)
LSVR = np.isin(SEGMENTS, (1, 2, 3)).sum() / (SEGMENTS > 3).sum()
TUMOUR, KIDNEY = np.zeros((2, *LIVER.shape), np.uint8)
TUMOUR[5:7, 20:23, 20:24], KIDNEY[1:3, 38:42, 44:49] = 1, 1  # 24 and 40 voxels


class Given:
    """A segmenter with three samples, whose spleens have 0, 1 and 2 slices cut off."""

    info = None

    def __init__(self, labels=LABELS):
        self.labels = labels

    def segment(self, scan):
        samples = [self.labels * ~((self.labels == 2) & (z < 3 + cut)) for cut in range(3)]
        return Segmentation(self.labels, samples=samples, interval_widths={"liver_volume_ml": (1, 0.05)})


def voxels(result):
    sizes = ((key.removesuffix("_volume_ml"), taken) for key, taken in result.measurements.items() if "_ml" in key)
    return {name: taken and round(taken.value / VOXEL_ML) for name, taken in sizes}


def test_a_liver_alone_keeps_the_segmenters_spleen_and_only_that_has_error_bars():
    liver = LIVER * (z < 10).astype(np.uint8)
    result = measure(SCAN, image_of(liver), segmenter=Given())
    assert voxels(result) == {"liver": liver.sum(), "spleen": SPLEEN.sum()}
    assert np.array_equal(sitk.GetArrayFromImage(result.mask), liver + 2 * SPLEEN)
    with_bars = {key for key, taken in result.measurements.items() if taken and taken.sd is not None}
    assert "spleen_volume_ml" in with_bars and all("spleen" in key for key in with_bars)
    assert "spleen_from_segmenter" in [flag.code for flag in result.flags] and result.provenance.mask_source == "mask"
    staged, brief = (stage(SCAN, "demo", image_of(liver), segmenter=Given(), brief=brief) for brief in (False, True))
    assert staged.probabilities == brief.probabilities and not staged.mask_sensitivity
    assert voxels(staged) == voxels(result)


def test_no_spleen_is_added_to_an_empty_segment_or_by_a_segmenter_that_missed_the_liver(tmp_path):
    removed = layered(tmp_path, [LIVER], [("liver", 0, 1, "0"), ("spleen", 0, 2, "0")])
    assert voxels(measure(SCAN, removed, segmenter=Given()))["spleen"] is None
    assert voxels(measure(SCAN, image_of(LIVER), segmenter=Given(LABELS * (x > 30))))["spleen"] is None


def test_a_real_liver_mask_gets_the_bundled_segmenters_spleen(shared_data):
    folder = shared_data / "chaos_mr/t2spir/20"
    organs = sitk.ReadImage(folder / "organs.nii.gz")
    drawn, result = measure(folder / "image.nii.gz", organs), measure(folder / "image.nii.gz", organs == 1)
    assert result.measurements["liver_volume_ml"] == drawn.measurements["liver_volume_ml"]
    for key in ("spleen_volume_ml", "spleen_length_mm"):
        assert result.measurements[key].value == pytest.approx(drawn.measurements[key].value, rel=0.25)
    assert result.provenance.segmenter and not drawn.provenance.segmenter


def test_further_structures_are_measured_saved_and_outlast_a_correction(tmp_path):
    names = [("liver", 0, 1, "0"), ("spleen", 0, 2, "0"), ("Left kidney", 0, 9, "0"), ("Tumour", 1, 1, "0")]
    mask, out = layered(tmp_path, [LABELS + 9 * KIDNEY, TUMOUR], names), tmp_path / "out"
    expected = {"liver": LIVER.sum(), "spleen": SPLEEN.sum(), "left_kidney": 40, "tumour": 24}
    result = measure(SCAN, mask, ratios=[("tumour", "liver")])
    assert voxels(result) == expected and result.measurements["tumour/liver_ratio"].value == pytest.approx(
        24 / LIVER.sum()
    )
    result.save(out)
    assert voxels(measure(SCAN, out / SEGMENTATION)) == expected
    assert np.array_equal(nibabel.load(out / NIFTI).get_fdata().T, LABELS + 3 * KIDNEY)
    assert Result.load(out).provenance.structures == ["liver", "spleen", "left_kidney"]
    save(LABELS + 3 * KIDNEY, out / NIFTI, compress=False)
    assert measure(SCAN, mask, case_folder=out).provenance.mask_source == "mask"
    save((LABELS + 3 * KIDNEY * (z == 1) + 4 * np.roll(KIDNEY, 6, 2)).astype(np.uint8), out / NIFTI)
    for _ in range(2):
        again, _ = run_into(out, lambda: measure(SCAN, mask, case_folder=out))
        assert voxels(again) == expected | {"left_kidney": 20, "label_4": 40}


def test_plain_labels_are_numbered_and_one_that_is_cut_off_has_no_volume():
    edge = ((z < 3) & (y < 12) & (x > 50) & (x < 60) & (y > 8)).astype(np.uint8)
    result = measure(SCAN, image_of(LABELS + 4 * TUMOUR + 7 * edge), segment="1+5,2")
    assert voxels(result) == {
        "liver": LIVER.sum(),
        "spleen": SPLEEN.sum(),
        "label_1": LIVER.sum() - 24,
        "label_5": 24,
        "label_7": None,
    }


def as_folder(path):
    save(VOXELS, path / "image.nii.gz")
    for number in range(1, 9):
        save((number == SEGMENTS).view(np.uint8), path / f"liver_segment_{number}.nii.gz")
    return path


def as_named_nifti(path):
    """As TotalSegmentator's --ml does, here with the numbers reversed so that only the names can tell."""
    image = nibabel.load(save(LIVER * (9 - SEGMENTS), path / "plain.nii"))
    table = "".join(f'<Label Key="{9 - n}" Red="1"><![CDATA[liver_segment_{n}]]></Label>\n' for n in range(1, 9))
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, f"<LabelTable>{table}</LabelTable>".encode()))
    nibabel.save(image, path / "named.nii.gz")
    return path / "named.nii.gz"


def beside_the_liver(path):
    numerals = enumerate(["I", "II", "III", "IV", "V", "VI", "VII", "VIII"], 1)
    return layered(path, [LIVER, SEGMENTS], [("Liver", 0, 1, "0"), *((f"Segment {s}", 1, n, "0") for n, s in numerals)])


@pytest.mark.parametrize("write", [lambda _: image_of(SEGMENTS), as_folder, as_named_nifti, beside_the_liver])
def test_couinauds_segments_give_their_volumes_and_lsvr(write, tmp_path):
    result = measure(SCAN, write(tmp_path), segmenter=Given())
    parts = {f"liver_segment_{n}": np.count_nonzero(n == SEGMENTS) for n in range(1, 9)}
    assert voxels(result) == {"liver": LIVER.sum(), "spleen": SPLEEN.sum(), **parts}
    assert (result.measurements["lsvr"].value, result.measurements["lsvr"].sd) == (pytest.approx(LSVR), None)


def test_other_labels_are_not_taken_for_segments_and_seven_give_no_lsvr():
    resected = SEGMENTS * (SEGMENTS != 2)
    for labels in (LIVER * (9 - SEGMENTS), resected):
        with refused("mask_ambiguous"):
            read_mask(image_of(labels), SCAN)
    result = measure(SCAN, image_of(resected), segment="couinaud", segmenter=Given())
    assert voxels(result)["liver"] == np.count_nonzero(resected) and result.measurements["lsvr"] is None
    names = ["Segment_1", "S4", "Couinaud hepatic segment VII", "liver-seg-4a", "Caudate lobe", "vein", "IVC"]
    assert [couinaud_number(name) for name in names] == [None, None, "7", "4a", "1", None, None]


@pytest.mark.parametrize(("path", "is_whole"), [("011", True), ("133", False), ("255", True)])
def test_real_segments_are_told_by_their_places(shared_data, path, is_whole):
    labels = Scan.of(sitk.ReadImage(shared_data / f"msd8_couinaud/{path}.nii.gz")).voxels.astype(np.uint8)
    assert lie_as_couinaud(labels) == is_whole and not lie_as_couinaud(labels[:, :, ::-1])


def dicom_seg(folder, masks, kind="BINARY"):
    """Write `masks`, which are by their label and coded type, for a new study in `folder`."""
    blank = dict.fromkeys(["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyTime"], "")
    sources = [pydicom.dcmread(path) for path in save_dicom(VOXELS, folder / "study", **blank)]
    described = [
        hd.seg.SegmentDescription(number, label, codes.SCT.Tissue, code, "MANUAL")
        for number, (label, code, _) in enumerate(masks, 1)
    ]
    pixels = np.stack([mask for *_, mask in masks], axis=-1).astype(np.float32 if kind == "FRACTIONAL" else np.uint8)
    hd.seg.Segmentation(sources, pixels, kind, described, hd.UID(), 9, hd.UID(), 1, "a", "b", "1", "2").save_as(
        folder / "seg"
    )
    return folder / "study", folder / "seg"


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_dicom_seg_is_read_by_code_or_label_and_its_free_text_goes_nowhere(tmp_path, kind):
    tumour = KIDNEY if kind == "LABELMAP" else TUMOUR
    masks = [
        (NAME, codes.SCT.Neoplasm, tumour),
        ("Leber", codes.SCT.Liver, LIVER),
        ("Spleen", codes.SCT.Tissue, SPLEEN),
    ]
    study, seg = dicom_seg(tmp_path, masks, kind)
    result = measure(study, seg)
    assert voxels(result) == {"liver": LIVER.sum(), "spleen": SPLEEN.sum(), "neoplasm": tumour.sum()}
    assert np.array_equal(result.images.segmentation.labels, LABELS) and "ller" not in result.model_dump_json()
    assert np.array_equal(read_mask(seg, SCAN, "leber").labels, LABELS)


def test_a_dicom_file_that_is_not_this_scans_seg_is_refused(tmp_path):
    study, seg = dicom_seg(tmp_path, [(NAME, codes.SCT.Tissue, LIVER), ("b", codes.SCT.Tissue, SPLEEN)])
    scan = read_scan(study)
    with refused("mask_ambiguous", "holds 1, 2[.]"):
        read_mask(seg, scan)
    assert np.array_equal(read_mask(seg, scan, "1,2").labels, LABELS)
    with refused("mask_format", "no segmentation"):
        read_mask(next(study.iterdir()), scan)
    rewrite([seg], StudyInstanceUID=b"1.2.34", FrameOfReferenceUID=b"1.2.35")
    with refused("mask_mismatch", "another study"):
        read_mask(seg, scan)
    seg.write_bytes(seg.read_bytes()[:-2000])
    with refused("mask_damaged"):
        read_mask(seg, SCAN, "1")


def test_our_own_dicom_seg_comes_back(tmp_path):
    save_dicom(abdomen()[0], tmp_path / "study")
    run_into(tmp_path / "out", lambda: measure(tmp_path / "study", image_of(LABELS)), dicom=True)
    assert np.array_equal(read_mask(tmp_path / "out/segmentation.dcm", SCAN).labels, LABELS)
