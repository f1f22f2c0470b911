"""A reader's decisions: in results.csv, after another run, and in the table to train on."""

import pytest
import SimpleITK as sitk
from read import samples

from merit_staging import MeritError
from merit_staging.batch import review
from merit_staging.batch.destination import BATCH
from merit_staging.batch.run import run_batch
from merit_staging.core.output import claim
from merit_staging.read.cohort import read_cohort
from merit_staging.report.table import read_csv


@pytest.fixture
def out(tmp_path):
    """A finished batch of the cases a, b and c, and one whose scan is lost."""
    lines = ["case,image,mask,stage,age,review_reason", "lost,gone.nrrd,,F1,50,"]
    for seed, name in enumerate("abc"):
        for kind, array in zip(("scan", "mask"), samples.abdomen(seed), strict=True):
            samples.save(array, tmp_path / f"{name}-{kind}.nrrd")
        lines.append(f"{name},{name}-scan.nrrd,{name}-mask.nrrd,F{seed},6{seed},theirs")
    (tmp_path / "cohort.csv").write_text("\n".join(lines), encoding="utf-8")
    return rerun(tmp_path / "out")


def rerun(out):
    run_batch(out.with_name("cohort.csv"), out, workers=1)
    return out


def rows(out):
    return {row["case"]: row for row in read_csv(out / "results.csv")}


def decisions(out):
    return {name: row["review_decision"] for name, row in rows(out).items() if row["review_decision"]}


def without_a_slice(mask, path):
    image = sitk.ReadImage(mask)
    middle = image.GetDepth() // 2
    image[: image.GetWidth() // 4, :, middle] = 0
    sitk.WriteImage(image, path)
    return (sitk.GetArrayFromImage(image) == 1).sum() * samples.VOXEL_ML


def test_decisions_outlast_a_run_but_not_another_scan_or_mask(out, tmp_path):
    before = rows(out)
    assert "review_decision" not in before["a"]
    review.accept(out, "a")
    review.accept(out, "b")
    review.reject(out, "c", "=motion,\nbadly")
    review.reject(out, "lost", "never scanned")
    made = rows(out)
    assert made["c"] == before["c"] | {"review_decision": "rejected", "review_reason": "=motion, badly"}
    assert rows(rerun(out)) == made and made["a"]["cohort_review_reason"] == "theirs"
    assert not [*out.glob("earlier*"), *out.glob("edited*")], "its own change was taken for the user's"

    samples.save(samples.abdomen(9)[0], tmp_path / "a-scan.nrrd")
    for name in "bc":
        without_a_slice(tmp_path / f"{name}-mask.nrrd", tmp_path / f"{name}-mask.nrrd")
    assert decisions(rerun(out)) == {"c": "rejected", "lost": "rejected"}


def test_a_correction_withdraws_the_old_numbers_and_reaches_training(out, tmp_path):
    millilitres = without_a_slice(out / "a" / "segmentation.seg.nrrd", tmp_path / "new.seg.nrrd")
    review.correct(out, "a", tmp_path / "new.seg.nrrd")
    review.accept(out, "a")
    review.reject(out, "b", "motion")
    row = rows(out)["a"]
    assert (row["status"], row["liver_volume_ml"], row["review_decision"]) == ("review", "", "corrected")
    table = review.write_reviewed_cohort(out)
    cohort = read_cohort(table)
    assert [(case.name, cohort.stage_name(case), case.columns["age"]) for case in cohort.cases] == [
        ("a", "F0", "60"),
        ("c", "F2", "62"),
    ]
    assert cohort.cases[0].mask.read_bytes() == (tmp_path / "new.seg.nrrd").read_bytes()
    assert cohort.cases[1].mask == tmp_path / "c-mask.nrrd"
    assert table.parent == tmp_path and review.write_reviewed_cohort(out) == table
    row = rows(rerun(out))["a"]
    assert (row["mask_source"], row["review_decision"]) == ("corrected", "corrected")
    assert float(row["liver_volume_ml"]) == pytest.approx(millilitres)


def test_what_cannot_be_decided_changes_nothing(out):
    before = (out / "results.csv").read_bytes()
    for decide, code in (
        (lambda: review.accept(out, "lost"), "case_refused"),
        (lambda: review.accept(out, "nobody"), "no_such_case"),
        (lambda: review.reject(out, "a", " "), "no_reason"),
    ):
        with pytest.raises(MeritError) as raised:
            decide()
        assert raised.value.code == code
    with claim(out, BATCH), pytest.raises(MeritError, match="Wait"):
        review.accept(out, "a")
    (out / "decisions.json").write_text("{", encoding="utf-8")
    with pytest.raises(MeritError, match="damaged"):
        rerun(out)
    assert (out / "results.csv").read_bytes() == before
