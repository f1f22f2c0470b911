"""Models of other sequences than the hepatobiliary phase, and of several, from the cohort to the challenge's entry."""

import shutil

import pytest
from read.samples import save_dicom
from training.tiny import TINY

from merit_staging import load_model, stage
from merit_staging.batch import care
from merit_staging.calibration import limits
from merit_staging.core.archive import write_archive
from merit_staging.read.cohort import read_cohort
from merit_staging.read.scan import read_scan
from merit_staging.report.table import read_csv, write_csv
from merit_training import train
from merit_training.simulate.cohort import write_patient
from merit_training.simulate.patient import simulate_patient


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Plain `image` is a T2. Of twelve patients, the last lacks it and the one before lacks DWI."""
    folder, rows = tmp_path_factory.mktemp("sequences"), []
    for index in range(12):
        rows.append({"case": index, "stage": f"S{index % 4 + 1}", "platelets": 240 - 30 * (index % 4) - index})
        for sequence, suffix, lacking in (("t2", "", 11), ("dwi", "_dwi", 10)):
            if index != lacking:
                files = {f"{part}{suffix}": f"{index}_{part}{suffix}.nii.gz" for part in ("image", "mask")}
                patient = simulate_patient(41, index, index % 4, sequence=sequence)
                write_patient(patient, *(folder / name for name in files.values()))
                rows[-1] |= files
    write_csv(folder / "cohort.csv", rows)
    return read_cohort(folder / "cohort.csv")


@pytest.fixture(scope="module")
def model(cohort):
    options = TINY | {"epochs": 1, "folds": 1, "views_per_side": 2, "variables": ["platelets", "spleen_volume_ml"]}
    trained = load_model(train(cohort, cohort.folder / "run", sequence="t2", device="cpu", **options))
    # Three held-out cases and one epoch say nothing of what is typical, so that limit would drop scans by chance.
    fitted = trained.card.calibration.limits
    lifted = {name: limit.model_copy(update={"max_atypicality": 1e9}) for name, limit in fitted.items()}
    card = trained.card.model_copy(
        update={"calibration": trained.card.calibration.model_copy(update={"limits": lifted})}
    )
    write_archive(cohort.folder / "model.merit", card, trained.archive.graphs)
    return load_model(cohort.folder / "model.merit")


def used(result):
    return [source.name for source in result.sources if source.status == "used"]


def as_dicom(image, folder, **tags):
    scan = read_scan(image)
    origin_mm, spacing_mm = scan.grid.origin_mm, scan.grid.spacing_mm
    save_dicom(
        scan.voxels,
        folder,
        ImagePositionPatient=lambda k: [round(mm, 3) for mm in (*origin_mm[:2], origin_mm[2] + k * spacing_mm[2])],
        PixelSpacing=[round(mm, 4) for mm in spacing_mm[:2]],
        SliceThickness=round(spacing_mm[2], 3),
        **tags,
    )


def test_a_dicom_study_supplies_every_sequence(cohort, model, tmp_path):
    case, dwi = cohort.cases[0], cohort.cases[0].scans["dwi"].image
    as_dicom(case.image, tmp_path / "a", number=2, ScanningSequence="SE", EchoTime=90, RepetitionTime=2000)
    as_dicom(dwi, tmp_path / "b", number=3, ScanningSequence="EP", DiffusionBValue=800, EchoTime=60)
    as_dicom(cohort.cases[1].image, tmp_path / "c", number=4, ScanningSequence="GR")
    study, files = stage(tmp_path, model, brief=True), stage(case.image, model, scans={"dwi": dwi}, brief=True)
    assert used(study) == ["t2", "dwi", "values"]
    assert study.probabilities == pytest.approx(files.probabilities, abs=0.005)


def test_a_t2_model_calls_itself_t2_stages_an_untagged_t2_and_flags_a_dicom_t1(cohort, model, tmp_path):
    assert "Reads t2 (MR T2, 11 cases)" in model.card.describe() and "T1" not in model.card.describe()
    case = cohort.cases[0]
    result = stage(case.image, model, case.mask, brief=True)
    assert (result.status, used(result), result.provenance.sequence) == ("ok", ["t2", "values"], "t2")

    as_dicom(case.image, tmp_path, ScanningSequence="GR")
    result = stage(tmp_path, model, case.mask, brief=True)
    assert (result.status, result.stage) == ("review", None)
    assert "MR T1" in next(flag.message for flag in result.flags if flag.code == "wrong_sequence")


def test_each_source_that_is_there_is_used_and_the_sampled_masks_reach_the_answer(cohort, model):
    first, last = cohort.cases[0], cohort.cases[-1]
    assert used(stage(first, model, brief=True)) == ["t2", "dwi", "values"]
    without = stage(last, model, brief=True)
    assert used(without) == ["dwi", "values"] and without.row()["measured_on"] == "dwi"
    few, many = (stage(None, model, values={"platelets": count}).probabilities["S4"] for count in (150, 230))
    assert few > many
    result = stage(first.image, model)
    assert result.measurements["spleen_volume_ml"].sd > 0
    assert len({tuple(each) for each in result.mask_sensitivity.probabilities}) > 1


def test_a_dropped_scan_is_not_shown_as_the_answers(cohort, model, monkeypatch):
    case = cohort.cases[0]
    monkeypatch.setattr(limits, "MIN_STRUCTURE", 9)
    result = stage(case.image, model, case.mask, values={"platelets": 150})
    page = result._repr_html_()
    assert used(result) == ["values"] and "Views of t2, uncalibrated, and not used" in page
    assert "the answer came from" not in page


def test_the_challenges_entry_lists_what_was_used(cohort, model, tmp_path, monkeypatch):
    case = cohort.cases[0]
    (folder := tmp_path / "input/Vendor-A/0001-A").mkdir(parents=True)
    shutil.copy(case.image, folder / "T2.nii.gz")
    shutil.copy(case.scans["dwi"].image, folder / "DWI_800.nii.gz")
    monkeypatch.setattr(care, "map_cases", lambda job, cases, *_, **__: [(each, job(each)) for each in cases])
    care.write_entry(tmp_path / "input", model, tmp_path / "out")
    assert (tmp_path / "out/LiFS_pred.csv").read_text("utf-8").splitlines()[1].startswith('0001-A,"DWI, T2",0.')
    assert sum(map(float, list(read_csv(tmp_path / "out/LiFS_pred.csv")[0].values())[2:])) == pytest.approx(1)
    assert sorted(path.name for path in tmp_path.glob("out/*/0001-A/*")) == ["DWI_800_pred.nii.gz", "T2_pred.nii.gz"]
