import numpy as np
import pytest

from merit_staging import MeritError, load_model, stage
from merit_staging.batch.run import run_batch
from merit_staging.core.records import Measurement
from merit_staging.read.cohort import read_cohort
from merit_staging.report.table import read_csv, write_csv
from merit_training import calibrate, train
from merit_training.evaluate.run import evaluate
from merit_training.staging.variables import describe_variable

PBC = "age,bili,albumin,ast,platelet,protime,alk.phos"


def rows(count=240, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "case": f"{seed}-{n}",
            "stage": f"F{n % 4 + 1}",
            "Platelets": round(rng.lognormal(5.6 - 0.25 * (n % 4), 0.25)) if rng.random() > 0.2 else "",
            "stiffness": round(rng.lognormal(1.6 + 0.4 * (n % 4), 0.35), 1) if rng.random() > 0.2 else "NA",
            "sex": rng.choice(["f", "m"]),
        }
        for n in range(count)
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")
    write_csv(folder / "cohort.csv", rows())
    about = {"author": "A lab", "licence": "CC BY 4.0", "citation": "A paper", "protocol": "Fasting"}
    return load_model(train(folder / "cohort.csv", folder / "run", variables="platelets, stiffness,sex", **about))


def codes(result):
    return {flag.code for flag in result.flags}


def test_values_alone_train_stage_and_report(model, tmp_path):
    assert model.card.validation["auc_F4"] > 0.87 and "Author: A lab" in model.card.describe()
    ill, well = (
        stage(None, model, values={"platelets": p, "Stiffness": s, "sex": "F"}) for p, s in ((95, 22), (330, 3.5))
    )
    assert (ill.stage, well.stage, ill.flags) == ("F4", "F1", [])
    assert "F4" in ill.save(tmp_path).read_text()


def test_fewer_values_give_a_less_certain_answer(model):
    whole, part = (stage(None, model, values={"platelets": 110} | more) for more in ({"stiffness": 18, "sex": "m"}, {}))
    assert set(whole.conformal_set.classes) < set(part.conformal_set.classes) and codes(part) == {"values_missing"}


def test_a_bound_lies_beyond_its_number(model):
    below, at, beyond = (stage(None, model, values={"stiffness": s}).endpoints[">=F3"] for s in ("<9", "9", ">9"))
    assert below < at - 0.1 < at + 0.1 < beyond


def test_other_units_are_left_out_and_a_rare_value_is_flagged(model):
    alone, other = (stage(None, model, values={"stiffness": 8} | more) for more in ({}, {"platelets": 150_000}))
    assert other.probabilities == alone.probabilities and "value_in_other_units" in codes(other)
    assert "value_out_of_range" in codes(stage(None, model, values={"platelets": 30}))
    with pytest.raises(MeritError, match="Check its unit"):
        stage(None, model, values={"platelets": 150_000})


def test_a_measurements_error_bar_reaches_the_probabilities(model):
    source = model.card.variable_source
    sure, unsure = (
        source.observe({"stiffness": Measurement(value=12, sd=sd, samples=[11, 12, 12, 13])})[0] for sd in (0.1, 4)
    )
    assert len(unsure.evidence) == 5 and unsure.spread > sure.spread
    assert np.ptp(unsure.log_odds()[1:, 0]) > 10 * np.ptp(sure.log_odds()[1:, 0])


def test_an_error_bar_without_samples_reaches_them_too(model):
    observe = model.card.variable_source.observe
    sure, unsure = (observe({"stiffness": Measurement(value=12, sd=sd)})[0] for sd in (0.1, 4))
    assert unsure.spread > 1.1 * sure.spread


def test_a_value_is_found_under_another_of_its_names(model):
    assert stage(None, model, values={"PLT (10^9/L)": 95}) == stage(None, model, values={"platelets": 95})


def test_a_scan_or_a_mask_that_has_no_part_in_the_answer_is_not_passed_over(model, tmp_path):
    assert "source_dropped" in codes(stage(tmp_path / "lost.nii.gz", model, values={"platelets": 95}))
    with pytest.raises(MeritError, match="no main scan"):
        stage(None, model, tmp_path / "mask.nii.gz", values={"platelets": 95})


def test_a_cohort_in_another_unit_is_refused_where_its_values_pass_and_else_counted(model, tmp_path):
    def site(column, times):
        scaled = [row | {column: row[column] * times} for row in rows(40, 1) if row[column] not in ("", "NA")]
        write_csv(tmp_path / "site.csv", [row | {"sex": ""} for row in scaled[:20]])
        return tmp_path / "site.csv"

    with pytest.raises(MeritError, match="`stiffness` seems to be in another unit"):
        run_batch(site("stiffness", 8), tmp_path / "batch", model)
    counted, lacking = model.card.check_cohort(read_cohort(site("Platelets", 1000)))
    assert counted.startswith("20 value(s) of `platelets`") and lacking.startswith("No case has `sex`")
    assert len(model.card.check_cohort(read_cohort(site("stiffness", 2)))) == 1


def test_none_is_a_category_and_one_patient_on_dialysis_is_no_second_unit():
    ascites = describe_variable("ascites", dict(enumerate(["None", "mild", "NA", "none"])))
    assert ascites.levels == ["mild", "none"] and ascites.parse("None").number == 1
    with pytest.raises(MeritError, match="3 different words"):
        describe_variable("ascites", dict(enumerate(["none", "mild", "severe"])))
    assert describe_variable("creatinine", dict(enumerate([*np.linspace(0.7, 1.2, 40), 1.9, 8.4]))).high == 8.4


def test_a_columns_other_cells_tell_what_a_comma_marks(tmp_path):
    table = "case;inr;count;segments;de;us\na;1,125;1,250;5,6;1.250;1,250\nb;0,9;980;7;2.310,5;2,310.5\n"
    (tmp_path / "cohort.csv").write_text(table)
    first = read_cohort(tmp_path / "cohort.csv").cases[0]
    assert first.columns == {"inr": "1.125", "count": "1,250", "segments": "5,6", "de": "1250", "us": "1250"}


def test_it_is_evaluated_and_calibrated_elsewhere(model, tmp_path):
    write_csv(tmp_path / "site.csv", rows(120, 1))
    assert evaluate(tmp_path / "site.csv", model, tmp_path / "evaluation", workers=1)["auc_F4"] > 0.85
    assert (
        load_model(calibrate(tmp_path / "site.csv", model, tmp_path / "run")).card.calibration.class_counts == [30] * 4
    )


@pytest.mark.parametrize(
    ("variables", "change", "message"),
    [
        ("platelets,albumin", {}, "`albumin` is missing"),
        ("platelets", {"Platelets": "180000"}, "two units"),
        ("platelets", {"Platelets": "clotted"}, "Case 0-0"),
        (None, {}, "nothing to learn from"),
    ],
)
def test_an_unusable_variable_stops_the_run(variables, change, message, tmp_path):
    first, *others = rows(60)
    write_csv(tmp_path / "cohort.csv", [first | change, *others])
    with pytest.raises(MeritError, match=message):
        train(tmp_path / "cohort.csv", tmp_path / "run", variables=variables)


def test_real_biopsies_reach_logistic_regressions_auc_and_are_covered(shared_data, tmp_path):
    """Logistic regression reaches 0.76 on the 308 patients who have all seven values."""
    whole = [row for row in read_csv(shared_data / "mayo_pbc/mayo_pbc.csv") if all(map(row.get, PBC.split(",")))]
    write_csv(tmp_path / "pbc.csv", whole)
    card = load_model(train(tmp_path / "pbc.csv", tmp_path / "run", columns={"case": "id"}, variables=PBC)).card
    assert card.validation["cases"] == 308 and card.validation["auc_S4"] >= 0.76
    scored = [row for row in read_csv(tmp_path / "run/evaluation/predictions.csv") if row["conformal_set"]]
    assert np.mean([row["reference"] in row["conformal_set"] for row in scored]) >= 0.9
