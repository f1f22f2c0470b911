import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from merit_staging import MeritError
from merit_staging.read.case import read_case
from merit_staging.read.cohort import read_cohort
from merit_staging.read.mask import read_labels
from merit_training.simulate.cohort import simulate_cohort
from merit_training.simulate.patient import simulate_patient

FIRST_IMAGE = "images/sim-5-0000.nii.gz"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return simulate_cohort(2, tmp_path_factory.mktemp("cohort") / "Größe 1", seed=5).parent


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_readers_get_back_the_patient_marked_as_simulated(folder):
    header = (folder / "cohort.csv").read_text(encoding="utf-8").splitlines()[0]
    assert header == "case,image,mask,stage,patient,centre,signs,usable_fraction,corruption,simulated"
    cohort, patient = read_cohort(folder / "cohort.csv"), simulate_patient(5, 1)
    case = cohort.cases[1]
    scan, segmentation = read_case(case)
    assert cohort.simulated
    assert [flag.code for flag in scan.flags] == ["simulated_scan"]
    assert (case.stage, case.centre) == (patient.stage + 1, patient.centre)
    assert sitk.ReadImage(case.image).GetPixelID() == sitk.sitkInt16
    assert scan.spacing_mm == pytest.approx(patient.scan.spacing_mm)
    assert np.array_equal(scan.voxels, patient.voxels)
    assert np.array_equal(segmentation.labels, patient.labels)
    assert np.array_equal(read_labels(folder / case.columns["signs"], scan), patient.signs)


def test_a_patient_does_not_depend_on_the_cohorts_size(folder, tmp_path):
    simulate_cohort(1, tmp_path, seed=5)
    assert (tmp_path / FIRST_IMAGE).read_bytes() == (folder / FIRST_IMAGE).read_bytes()


def test_workers_write_the_same_bytes(folder, tmp_path):
    simulate_cohort(2, tmp_path, seed=5, workers=2)
    assert contents(tmp_path) == contents(folder)


def test_the_command_gives_other_patients_for_another_seed(folder, tmp_path):
    command = ["simulate", "--cases", "1", "--seed", "6", "--masses", "1", "--out", tmp_path]
    subprocess.run([sys.executable, "-m", "merit_training", *command], check=True)
    (case,) = read_cohort(tmp_path / "cohort.csv").cases
    assert case.columns["corruption"] == "mass"
    assert float(case.columns["usable_fraction"]) < 0.93
    for other in read_cohort(folder / "cohort.csv").cases:
        assert case.name != other.name
        assert case.patient != other.patient
        assert case.mask.read_bytes() != other.mask.read_bytes()


def test_the_same_command_completes_a_broken_run(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / FIRST_IMAGE).unlink()
    simulate_cohort(2, tmp_path, seed=5)
    assert contents(tmp_path) == contents(folder)


@pytest.mark.parametrize("name", ["cohort.csv", FIRST_IMAGE, "masks/sim-5-0000.nii.gz"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"case,image\nM\xfcller,1.nii\n")
    before = contents(tmp_path)
    with pytest.raises(MeritError, match="Choose another --out"):
        simulate_cohort(1, tmp_path, seed=5)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"cases": 0}, "bad_cases"),
        ({"cases": 10**9}, "bad_cases"),
        ({"seed": -1}, "bad_seed"),
        ({"masses": 20}, "bad_shares"),
        ({"masses": float("nan")}, "bad_shares"),
        ({"masses": -0.1}, "bad_shares"),
        ({"artefacts": 0.6, "resections": 0.6}, "bad_shares"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(tmp_path, request_, code):
    with pytest.raises(MeritError) as error:
        simulate_cohort(**{"cases": 1, "out": tmp_path} | request_)
    assert error.value.code == code
    assert not list(tmp_path.iterdir())
