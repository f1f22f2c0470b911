"""Further sequences, blood values and gaps; and relative enhancement against what was painted."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from merit_staging import MeritError, measure
from merit_staging.data.cohort import Case, ScanFiles
from merit_staging.read.cohort import read_cohort
from merit_staging.read.scan import read_scan
from merit_staging.report.table import read_csv
from merit_training.simulate.cohort import draw_sources, simulate_cohort, write_patient
from merit_training.simulate.disease import draw_disease, seen_in
from merit_training.simulate.patient import draw_stage, simulate_patient, simulate_values, true_enhancement
from merit_training.simulate.sequences import FURTHER_SEQUENCES


def test_a_t2_shows_the_same_body_in_its_own_contrast_voxels_and_place():
    hbp, t2 = (simulate_patient(3, 1, sequence=name) for name in ("hbp", "t2"))
    assert t2.grid.spacing_mm != hbp.grid.spacing_mm
    for label in (1, 2):
        volumes = [(scan.labels == label).sum() * np.prod(scan.grid.spacing_mm) for scan in (hbp, t2)]
        assert volumes[0] == pytest.approx(volumes[1], rel=0.03)
    centres = [scan.grid.affine @ (*ndimage.center_of_mass(scan.labels == 1), 1) for scan in (hbp, t2)]
    assert 2 < np.linalg.norm(centres[0] - centres[1]) < 25
    ratios = [np.median(s.voxels[s.labels == 1]) / np.median(s.voxels[s.labels == 2]) for s in (hbp, t2)]
    assert ratios[0] > 1.2
    assert ratios[1] < 0.7


def enhancement(after, before, masked):
    masks = [scan.grid.to_image(scan.labels) if masked else None for scan in (after, before)]
    result = measure(after.scan, masks[0], scans={"t1": before.scan}, masks={"t1": masks[1]} if masked else None)
    return result.measurements["relative_liver_enhancement"], [flag.code for flag in result.flags]


def test_relative_enhancement_is_what_was_painted_within_its_error_bar():
    errors_in_sd = []
    for index in range(3):  # the first by the segmenter's masks
        after, before = (simulate_patient(32, index, sequence=name) for name in ("hbp", "t1"))
        found, truth = enhancement(after, before, masked=index > 0)[0], true_enhancement(after, before)
        assert found.value == pytest.approx(truth, abs=0.06)
        assert found.low < found.value < found.high < found.low + 0.2
        errors_in_sd.append((found.value - truth) / found.sd)
    assert np.sqrt(np.mean(np.square(errors_in_sd))) < 3
    found, flags = enhancement(after, simulate_patient(32, index, sequence="dwi"), masked=True)
    assert found is None and "no_enhancement" in flags


def test_a_cohorts_hepatobiliary_phase_is_measured_whichever_column_comes_first(tmp_path):
    files = {name: ScanFiles(tmp_path / f"{name}.nii.gz", tmp_path / f"{name}_mask.nii.gz") for name in ("t1", "hbp")}
    for name, own in files.items():
        write_patient(simulate_patient(32, 1, sequence=name), own.image, own.mask)
    assert measure(Case("a", None, "a", scans=files)).measurements["relative_liver_enhancement"].value > 0
    unmarked = replace(read_scan(files["hbp"].image), flags=())
    assert "(simulated)" in repr(measure(unmarked, files["hbp"].mask, scans={"t1": files["t1"].image}))


def test_textures_are_correlated_between_sequences_but_not_the_same():
    rng = np.random.default_rng(0)
    diseases = [draw_disease(rng, draw_stage(0, index)) for index in range(300)]
    for sequence in FURTHER_SEQUENCES.values():
        pairs = [(disease.reticulation, abs(seen_in(rng, disease, sequence).reticulation)) for disease in diseases]
        assert 0.7 < np.corrcoef(pairs, rowvar=False)[0, 1] < 0.95


def test_blood_values_tell_of_cirrhosis_but_overlap_and_some_are_bounds():
    rows = [simulate_values(1, index) for index in range(400)]
    cirrhosis = [draw_stage(1, index) == 3 for index in range(400)]
    for name, sign in {"age": 1, "ast": 1, "platelets": -1, "albumin": -1, "bilirubin": 1}.items():
        assert 0.55 < roc_auc_score(cirrhosis, [sign * float(row[name].lstrip("<>")) for row in rows]) < 0.87
    assert {">75", "<5", "<10"} == {cell for row in rows for cell in row.values() if cell[0] in "<>"}


def test_each_source_is_missing_by_itself_and_one_is_always_kept():
    sources = ["hbp", "t1", "t2", "values"]
    drawn = [draw_sources(1, index, sources, 1 / 3) for index in range(600)]
    assert len({frozenset(present) for present in drawn} - {frozenset()}) == 15
    assert all(drawn)
    for name in sources:
        assert np.mean([name not in present for present in drawn]) == pytest.approx(1 / 3, abs=0.06)


def test_a_cohort_with_gaps_lists_what_it_wrote_all_marked_as_simulated(tmp_path):
    table = simulate_cohort(3, tmp_path, seed=2, sequences="DWI, hbp", values=True, missing=0.5)
    cases = read_cohort(table).cases
    for index, (case, row) in enumerate(zip(cases, read_csv(table), strict=True)):
        has = {"hbp": case.image, "dwi": case.scans.get("dwi"), "values": row["platelets"]}
        assert case.problem is None
        assert {name for name in has if has[name]} == draw_sources(2, index, list(has), 0.5)
    written = {*tmp_path.glob("images/*"), *tmp_path.glob("masks/*")}
    assert written == {path for case in cases for path in case.paths}
    assert 0 < len(written) < 12
    assert all("simulated_scan" in [flag.code for flag in read_scan(path).flags] for path in tmp_path.glob("images/*"))


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"sequences": "hbp,flair"}, "bad_sequences"),
        ({"sequences": ""}, "bad_sequences"),
        ({"values": True, "missing": 33}, "bad_missing"),
        ({"missing": 0.3}, "bad_missing"),
    ],
)
def test_bad_sources_are_refused(tmp_path, options, code):
    with pytest.raises(MeritError) as error:
        simulate_cohort(1, tmp_path, **options)
    assert error.value.code == code
    assert not list(tmp_path.iterdir())
