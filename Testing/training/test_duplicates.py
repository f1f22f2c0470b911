"""Copies of a scan stay with their original, and other people stay apart."""

import numpy as np
import pytest
import SimpleITK as sitk
from training.tiny import table

from merit_staging.data.cohort import Case
from merit_staging.data.scan import Scan
from merit_staging.read.cohort import read_cohort
from merit_training import duplicates
from merit_training.duplicates import join_patients, near_duplicates, thumbnail
from merit_training.segmenter.examples import survey, with_copies_joined
from merit_training.segmenter.plan import split
from merit_training.simulate.patient import simulate_patient
from merit_training.staging.prepare import prepare
from merit_training.staging.settings import resolve_settings


@pytest.fixture(scope="module")
def people():
    patients = [simulate_patient(11, index, index) for index in range(4)]
    return [(p.grid.to_image(p.voxels.astype("f4")), p.grid.to_image((p.labels == 1).astype("u1"))) for p in patients]


def copy_of(image, mask):
    """Cropped, resampled, rescaled and noisier, with a mask that lies a little aside."""
    cropped, spacing = image[9:-14, 12:-5], (1.9, 1.9, 0.8 * image.GetSpacing()[2])
    size = (np.multiply(cropped.GetSize(), cropped.GetSpacing()) / spacing).astype(int).tolist()
    copy = sitk.Resample(
        cropped, size, outputOrigin=cropped.GetOrigin(), outputSpacing=spacing, outputDirection=image.GetDirection()
    )
    copy = 3 * sitk.AdditiveGaussianNoise(copy, 0.02 * float(sitk.GetArrayViewFromImage(image).max()), seed=1) + 50
    return copy, sitk.Resample(mask, copy, sitk.TranslationTransform(3, (7, -6, 0)), sitk.sitkNearestNeighbor)


def read(image, mask):
    scan = Scan.of(image)
    return scan, scan.grid.to_canonical(mask)


def central_slice(image, mask):
    index = int(sitk.GetArrayViewFromImage(mask).sum((1, 2)).argmax())
    return image[:, :, index : index + 1], mask[:, :, index : index + 1]


@pytest.mark.parametrize("alignments", [2000, 0])
@pytest.mark.parametrize("cut", [lambda *pair: pair, central_slice])
def test_copies_are_found_in_any_of_a_cases_scans(people, cut, alignments, monkeypatch):
    monkeypatch.setattr(duplicates, "_ALIGNMENTS", alignments)
    monkeypatch.setattr(duplicates, "_LEAST_CANDIDATES", 1)
    scans = [cut(*pair) for pair in people]
    a, b, c, d, of_a, of_d = (thumbnail(*read(*pair)) for pair in (*scans, copy_of(*scans[0]), copy_of(*scans[3])))
    assert near_duplicates([[a], [b], [], [c, of_a], [d], [of_d]]) == [[0, 3], [4, 5]]


def test_real_people_stay_apart(shared_data):
    folders = sorted((shared_data / "chaos_mr" / "t2spir").iterdir())[:8]
    scans = [
        (sitk.ReadImage(f / "image.nii.gz", sitk.sitkFloat32), sitk.ReadImage(f / "organs.nii.gz") == 1)
        for f in folders
    ]
    assert near_duplicates([[thumbnail(*read(*pair))] for pair in (*scans, copy_of(*scans[2]))]) == [[2, 8]]


def test_joining_takes_a_patients_other_cases_along_and_says_so():
    cases, steps = [Case(name, None, patient) for name, patient in zip("abcde", "PQQRR", strict=True)], []
    joined = join_patients(cases, [[0, 1], [3, 4]], steps.append)
    assert [case.patient for case in joined] == list("PPPRR")
    assert [step.details for step in steps] == [{"copies": ["a", "b"]}]


def test_training_gives_a_copy_its_originals_patient(people, tmp_path):
    rows = []
    for name, pair in zip("abc", (*people[:2], copy_of(*people[0])), strict=True):
        rows.append({"case": name, "image": f"{name}.nrrd", "mask": f"{name}_mask.nrrd", "stage": "S1"})
        for image, column in zip(pair, ("image", "mask"), strict=True):
            sitk.WriteImage(image, tmp_path / rows[-1][column])
    cohort = read_cohort(table(tmp_path / "cohort.csv", rows))
    for _ in ("cut", "cached"):
        data = prepare(cohort, resolve_settings(), tmp_path / "cache")
        assert [case.patient for case in (*data.cases, *data.of("hbp").cases)] == list("abaaba")


def test_the_segmenter_holds_out_no_copy_of_what_it_learns(people):
    scans = [read(*pair) for pair in (*people[:2], copy_of(*people[0]))]
    surveys = [survey(Case(n, None, n), scan, {"mask": mask}) for n, (scan, mask) in zip("abc", scans, strict=True)]
    joined = with_copies_joined(surveys, lambda step: None)
    held_out = {"".join(each.case.name for each in split(joined, 0.3, seed)[1]) for seed in range(8)}
    assert held_out == {"ac", "b"}
