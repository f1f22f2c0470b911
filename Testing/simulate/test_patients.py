import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from merit_training.simulate.cohort import draw_corruption
from merit_training.simulate.disease import draw_disease
from merit_training.simulate.fields import smooth_noise, to_segment
from merit_training.simulate.patient import draw_stage, simulate_patient

SEED = 41
seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def patients():
    return [simulate_patient(SEED, index, stage=3 * (index % 2)) for index in range(12)]


def largest_slice(patient):
    return (patient.labels == 1).sum(axis=(1, 2)).argmax()


def roughness(patient, where):
    middle = largest_slice(patient)
    section = patient.scan.voxels[middle]
    detail = ndimage.gaussian_filter(section, 0.8) / ndimage.gaussian_filter(section, 2.5) - 1
    deep = ndimage.binary_erosion(patient.labels[middle] == 1, iterations=4)
    return np.median(np.abs(detail[deep & where[middle]]))


def test_organs_are_whole_and_of_adult_size_on_their_own_sides(patients):
    for patient in patients:
        liver_ml, spleen_ml = np.bincount(patient.labels.ravel())[1:] * np.prod(patient.grid.spacing_mm) / 1000
        assert 1000 < liver_ml < 2500
        assert 60 < spleen_ml < 700
        assert np.count_nonzero(patient.labels[1:-1, 1:-1, 1:-1]) == np.count_nonzero(patient.labels)
        liver, spleen = (patient.grid.affine @ [*np.argwhere(patient.labels == n).mean(axis=0), 1] for n in (1, 2))
        assert liver[0] < 0 < spleen[0]  # LPS: x grows to the patient's left
        assert liver[1] < spleen[1]


def test_the_liver_is_brighter_than_the_spleen(patients):
    for patient in patients:
        assert patient.voxels[patient.labels == 1].mean() > 1.1 * patient.voxels[patient.labels == 2].mean()


def test_scanners_differ_in_spacing(patients):
    assert len({p.grid.spacing_mm for p in patients}) == len({p.centre for p in patients}) == 4


def test_noise_in_air_is_rayleigh(patients):
    air = patients[0].scan.voxels[:, :10, :10]
    assert air.mean() / air.std() == pytest.approx(np.sqrt(np.pi / (4 - np.pi)), rel=0.06)


def test_texture_tells_cirrhosis_from_mild_fibrosis(patients):
    scores = [roughness(patient, patient.labels == 1) for patient in patients]
    assert roc_auc_score([patient.stage == 3 for patient in patients], scores) > 0.9


def test_signs_are_patchy_and_lie_where_the_texture_is(patients):
    for patient in patients[1::2]:
        middle = largest_slice(patient)
        assert 0.2 < (patient.signs[middle] > 0)[patient.labels[middle] == 1].mean() < 0.8
        assert roughness(patient, patient.signs == 1) > 1.4 * roughness(patient, patient.signs == 0)
    assert set(np.unique(patients[1].signs)) == {0, 1, 2, 3}


@pytest.mark.parametrize("kind", ["mass", "artefact", "resection"])
def test_a_corruption_is_local_and_leaves_a_clean_twin(patients, kind):
    clean, corrupt = patients[1], simulate_patient(SEED, 1, stage=3, corruption=kind)
    changed = clean.voxels != corrupt.voxels
    assert 0 < changed.mean() < 0.1
    assert clean.usable_fraction == 1
    assert 0.6 < corrupt.usable_fraction < 0.93
    middle = largest_slice(corrupt)
    liver = clean.labels[middle] == 1
    assert 0.9 < changed[middle][liver].mean() / (1 - corrupt.usable_fraction) < 1.6
    kept = (corrupt.labels[middle] == 1).sum() / liver.sum()
    assert kept == pytest.approx(corrupt.usable_fraction if kind == "resection" else 1)
    assert np.array_equal(clean.labels == 2, corrupt.labels == 2)
    assert np.count_nonzero(corrupt.signs) < np.count_nonzero(clean.signs)


def test_stages_overlap_even_for_an_oracle():
    rng = np.random.default_rng(0)
    stages = np.repeat(range(4), np.multiply((155, 91, 76, 381), 4))
    diseases = [draw_disease(rng, stage) for stage in stages]
    for positive in (stages >= 1, stages == 3):
        # By hand: the share-weighted mean of Phi(difference of means / sqrt 2) is 0.967 for >=S2, 0.965 for S4.
        assert roc_auc_score(positive, [d.severity for d in diseases]) == pytest.approx(0.966, abs=0.01)
        for weak_sign in ([-d.uptake for d in diseases], [d.spleen_scale for d in diseases]):
            assert 0.68 < roc_auc_score(positive, weak_sign) < 0.8


@given(seeds)
def test_any_seed_gives_the_papers_stage_shares(seed):
    counts = np.bincount([draw_stage(seed, index) for index in range(200)], minlength=4)
    assert counts == pytest.approx(np.array([155, 91, 76, 381]) * 200 / 703, abs=4)


@given(seeds)
def test_corruptions_come_in_the_shares_asked_for(seed):
    kinds = [draw_corruption(seed, index, {"mass": 0.2, "artefact": 0, "resection": 0.5}) for index in range(100)]
    assert [kinds.count(kind) for kind in ("mass", "resection", None)] == pytest.approx([20, 50, 30], abs=3)
    assert "artefact" not in kinds


def test_smooth_noise_has_unit_variance_and_its_scale_in_millimetres():
    field = smooth_noise(np.random.default_rng(0), (300, 600), (2, 1), scale_mm=10)
    assert field.std() == pytest.approx(1, abs=0.05)
    assert (field[2:] - field[:-2]).std() == pytest.approx((field[:, 4:] - field[:, :-4]).std(), rel=0.1)


def test_distance_to_a_segment():
    x, y = np.array([-3.0, 5, 16]), np.array([4.0, 2, 8])
    assert to_segment((x, y), (0, 0), (10, 0)) == pytest.approx([5, 2, 10])
