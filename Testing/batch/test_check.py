import json

import SimpleITK as sitk
from batch.cohorts import cases_on_disk, merit, write_table
from read.samples import abdomen, image_of, save, save_dicom


def test_check_counts_a_table_and_finds_its_faults(tmp_path):
    rows = cases_on_disk(tmp_path, "abcde")
    for row, stage, centre in zip(rows, ["S1", "S4", "", "S7", "S2"], "XXYYY", strict=True):
        row |= {"stage": stage, "centre": centre}
    save(sitk.DICOMOrient(image_of(abdomen(0)[0]), "RAS"), tmp_path / "twin.nrrd")
    rows[1] |= {"image": "twin.nrrd", "patient": "a"}
    save(0 * abdomen()[1], tmp_path / "4_mask.nii")
    done = merit("check", write_table(tmp_path / "cohort.csv", rows), "--json", tmp_path / "check.json")
    found = json.loads((tmp_path / "check.json").read_bytes())
    assert [found[key] for key in ("cases", "usable", "patients", "staging_system")] == [5, 3, 2, "Scheuer"]
    assert found["by_stage"] == {"S1": 1, "S2": 0, "S3": 0, "S4": 1, "unstaged": 1}
    assert found["by_centre"]["X"] == found["by_stage"] | {"unstaged": 0}
    assert [(p["case"], p["code"]) for p in found["problems"]] == [("d", "stage_unknown"), ("e", "mask_empty")]
    assert found["same_image"] == [["a", "b"]]
    assert done.returncode == 1
    assert "refused  e: The mask is empty" in done.stdout


def test_check_of_a_folder_writes_nothing_and_shows_paths_only_when_asked(tmp_path):
    voxels, labels = abdomen()
    save_dicom(voxels, tmp_path / "Müller", Modality="CT")
    save(labels, tmp_path / "lost_mask.nii")
    before = sorted(tmp_path.rglob("*"))
    done = merit("check", tmp_path)
    assert (done.returncode, sorted(tmp_path.rglob("*"))) == (0, before)
    assert all(words in done.stdout for words in ("76 x 50 x 12", "The scan is CT", "Skipped 1 image"))
    assert "Müller" not in done.stdout
    assert all(name in merit("check", tmp_path, "--paths").stdout for name in ("Müller", "lost_mask.nii"))
