import numpy as np
import pytest

from merit_staging import MeritError, load_model, stage
from merit_staging.core.records import Measurement
from merit_staging.report.table import read_csv, write_csv
from merit_training import calibrate, train
from merit_training.evaluate.run import evaluate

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
