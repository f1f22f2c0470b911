"""A mask that is corrected in a case's folder is what the next run uses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from batch.cohorts import read_rows
from batch.test_output_folders import cohort, corrections, files, merit, run_case  # noqa: F401
from read.samples import VOXEL_ML, abdomen, refused, save

from merit_staging import Result, measure
from merit_staging.batch.run import run_batch
from merit_staging.data.segmentation import Segmentation
from merit_staging.report.folder import MASKS, NIFTI, SEGMENTATION

LIVER = np.count_nonzero(abdomen()[1] == 1)


def erase(path, voxels=20):
    """Take some voxels off the liver's top and save in place, as an editor does."""
    image = sitk.ReadImage(path)
    for z, y, x in np.argwhere(sitk.GetArrayFromImage(image) == 1)[-voxels:].tolist():
        image[x, y, z] = 0
    sitk.WriteImage(image, path)
    return Path(path).read_bytes()


def outcome(folder="out"):
    """Whose mask was measured, and how many voxels its liver lacks."""
    result = Result.load(folder)
    return result.provenance.mask_source, LIVER - round(result.measurements["liver_volume_ml"].value / VOXEL_ML)


def codes(folder="out"):
    return [flag.code for flag in Result.load(folder).flags]


@pytest.mark.parametrize("name", MASKS)
def test_every_later_run_uses_the_correction_and_leaves_its_bytes(name, capsys):
    run_case(0)
    corrected = erase(f"out/{name}")
    for command in ("measure 0.nii --mask 0_mask.nii", "measure 0.nii", "stage 0.nii --model demo --mask 0_mask.nii"):
        merit(f"{command} --out out")
        assert outcome() == ("corrected", 20) and files("out")[name] == corrected
        assert "corrected by the user" in capsys.readouterr().out
        assert "corrected by the user" in files("out")["report.html"].decode()
    assert np.count_nonzero(sitk.GetArrayFromImage(Result.load("out").mask) == 1) == LIVER - 20
    erase(f"out/{next(other for other in MASKS if other != name)}", 5)
    run_case(0)
    assert outcome() == ("corrected", 25)
    assert corrected in [
        path.read_bytes() for path in Path("out").glob(f"edited-*{'/*' * (name == NIFTI)}") if path.is_file()
    ]


def test_a_batch_redoes_just_the_corrected_case():
    run_batch("cohort.csv", "results")
    erase(f"results/b/{SEGMENTATION}")
    assert [run_batch("cohort.csv", "results").reused for _ in range(2)] == [1, 2]
    assert [row["mask_source"] for row in read_rows(Path("results/results.csv"))] == ["mask", "corrected"]
    shutil.copytree("results", "copy", copy_function=shutil.copyfile)
    assert run_batch("cohort.csv", "copy", "demo").reused == 0
    assert outcome("copy/b") == ("corrected", 20)


def test_a_correction_outlasts_refusals_and_ends_when_it_is_deleted():
    run_case(0)
    corrected = erase(f"out/{SEGMENTATION}")
    for _ in range(2):
        for _ in range(2):
            with refused("scan_missing"):
                run_case("slip")
        run_case(0)
        assert outcome() == ("corrected", 20)
    Path("out", SEGMENTATION).unlink()
    run_case(0)
    assert outcome() == ("mask", 0) and corrections("out") == [corrected]


@pytest.mark.parametrize("command", ["1.nii --mask 1_mask.nii", "0.nii --mask new.nii"])
def test_another_scan_or_a_new_mask_puts_the_correction_aside_and_says_so(command):
    save(abdomen()[1] * (abdomen()[1] == 1) + 2 * np.roll(abdomen()[1] == 2, 1).astype(np.uint8), Path("new.nii"))
    run_case(0)
    corrected = erase(f"out/{SEGMENTATION}")
    run_case(0)
    next(Path("out").glob("edited-*")).unlink()  # it looked like a duplicate
    merit(f"measure {command} --out out")
    assert outcome() == ("mask", 0) and "correction_not_used" in codes() and corrections("out") == [corrected]


def test_a_mask_that_was_cropped_and_saved_again_is_no_correction():
    run_case(0)
    sitk.WriteImage(sitk.ReadImage(f"out/{NIFTI}")[3:70, 4:45, 1:], f"out/{NIFTI}")
    run_case(0)
    assert outcome() == ("mask", 0) and "correction_not_used" not in codes()


def test_a_correction_that_cannot_be_used_is_refused_and_stays_to_be_mended():
    run_case(0)
    corrected = erase(f"out/{SEGMENTATION}")
    Path("out", SEGMENTATION).write_bytes(corrected[:3000])
    with refused("mask_damaged", "The corrected segmentation.seg.nrrd"):
        run_case(0)
    assert files("out")[SEGMENTATION] == corrected[:3000]
    Path("out", SEGMENTATION).write_bytes(corrected)
    run_case(0)
    assert outcome() == ("corrected", 20)
    erase(f"out/{SEGMENTATION}", 1), erase(f"out/{NIFTI}", 2)
    with refused("mask_ambiguous", "Both"):
        run_case(0)


@pytest.mark.parametrize(("voxels", "source"), [(0, "mask"), (1, "corrected")])
def test_a_folder_without_hashes_is_told_by_its_volumes(voxels, source):
    run_case(0)
    stored = json.loads(files("out")["result.json"])
    for key in ("structures", "mask_fingerprint", "given_mask_fingerprint"):
        del stored["provenance"][key]
    Path("out/result.json").write_text(json.dumps(stored))
    for name in ("contents-case.json", NIFTI):
        Path("out", name).unlink()
    if voxels:
        erase(f"out/{SEGMENTATION}", voxels)
    run_case(0)
    assert outcome() == (source, voxels)


def test_the_structures_of_any_segmenter_can_be_corrected():
    class Plaque:
        info = None

        def segment(self, scan):
            return Segmentation(abdomen()[1], ("plaque", "lumen"))

    measure("0.nii", segmenter=Plaque()).save("out")
    erase(f"out/{SEGMENTATION}")
    again = measure("0.nii", segmenter=Plaque(), case_folder="out")
    assert again.measurements["plaque_volume_ml"].value == pytest.approx((LIVER - 20) * VOXEL_ML)
