"""Models of other staging systems and other views, from the cohort to the report."""

import pytest
from training.tiny import TINY, table

from merit_staging import MeritError, load_model, stage
from merit_staging.batch.run import run_batch
from merit_staging.report.table import read_csv
from merit_training import calibrate, train
from merit_training.evaluate.run import evaluate

QUICK = {**TINY, "epochs": 1, "folds": 1, "device": "cpu"}
F0_TO_F4 = ["F0", "F1", "F2", "F3", "F4"]


def relabelled(path, rows, stages, **columns):
    return table(path, [row | {"stage": stages[n % len(stages)]} | columns for n, row in enumerate(rows)])


@pytest.fixture(scope="module")
def metavir(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("metavir")
    return train(relabelled(folder / "cohort.csv", rows[:15], F0_TO_F4), out=folder / "run", views_per_side=2, **QUICK)


def test_a_metavir_model_answers_in_its_own_words(metavir, rows, tmp_path):
    result = stage(rows[21]["image"], metavir, rows[21]["mask"])
    assert (list(result.probabilities), list(result.endpoints)) == (F0_TO_F4, [">=F1", ">=F2", ">=F3", "F4"])
    assert [view.scope for view in result.views] == ["local"] * 4 + ["global"]
    page = result.save(tmp_path / "case").read_text("utf-8")
    assert "METAVIR" in page and ">S2<" not in page
    run_batch(relabelled(tmp_path / "cohort.csv", rows[21:23], ["F0"]), tmp_path / "out", metavir, workers=1)
    row = read_csv(tmp_path / "out/results.csv")[0]
    assert list(row)[4:9] == [f"p_{name}" for name in F0_TO_F4] and row["known_stage"] == "F0"
    assert float(row["p_ge_F1"]) == pytest.approx(1 - result.probabilities["F0"])


def test_a_real_scan_gets_probabilities_for_f0_to_f4(metavir, shared_data):
    result = stage(shared_data / "tcga_lihc_mr/TCGA-DD-A4NJ.nii.gz", metavir)
    assert list(result.probabilities) == F0_TO_F4 and sum(result.probabilities.values()) == pytest.approx(1)


def test_another_system_is_scored_on_the_shared_endpoints_alone(metavir, rows, tmp_path):
    cohort = relabelled(tmp_path / "ishak.csv", rows[15:22], range(7), staging_system="ishak")
    evaluate(cohort, metavir, tmp_path / "out", workers=1)
    endpoints = [row for row in read_csv(tmp_path / "out/endpoints.csv") if row["group"] == "All scored"]
    assert {row["endpoint"]: row["positives"] for row in endpoints} == {
        ">=F1": "6",
        ">=F2": "4",
        ">=F3": "3",
        "F4": "2",
    }
    assert "Cirrhosis (F4) against ≥ Ishak 5" in (tmp_path / "out/evaluation.html").read_text("utf-8")
    recalibrated = load_model(calibrate(cohort, metavir, tmp_path / "site", name="Site B")).card
    assert recalibrated.name == "Site B"
    assert recalibrated.classes == ("Ishak 0", "Ishak 1-2", "Ishak 3", "Ishak 4", "Ishak 5-6")


def test_a_rare_stage_is_joined_and_the_card_and_the_answer_say_so(rows, tmp_path):
    cohort = relabelled(tmp_path / "cohort.csv", rows[:13], [0, *[1, 2, 3, 4, 5, 6] * 2], staging_system="ishak")
    model = load_model(train(cohort, out=tmp_path / "run", **QUICK))
    assert "Ishak 1 or lower" in model.card.describe() and "Ishak 0 and Ishak 1" in model.card.describe()
    result = stage(rows[21]["image"], model, rows[21]["mask"])
    assert list(result.row())[3:5] == ["p_Ishak_0-1", "p_Ishak_2"]
    assert "answers Ishak 0 and Ishak 1 as one class" in result.save(tmp_path / "case").read_text("utf-8")
    other = relabelled(tmp_path / "other.csv", rows[16:], F0_TO_F4)
    with pytest.raises(MeritError, match="cannot tell the model's Ishak endpoint >=Ishak 2, Ishak 6"):
        calibrate(other, model, tmp_path / "site")
