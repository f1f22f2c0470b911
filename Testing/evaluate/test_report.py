import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from evaluate.made_up import TASKS, case, cohort, comparators, result
from sklearn import metrics as sk

from merit_staging.core.errors import MeritError
from merit_staging.report.table import read_csv
from merit_staging.result import Result
from merit_training.evaluate.comparison import backwards, comparison
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.report import write_evaluation

SYSTEM = TASKS["four-stage"]
REFUSED = Result.refused(MeritError("no_liver", "No liver was found.", "Give a mask."))
ODD_CENTRE = "=<b>$x_$ 北京"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def rows(folder, name, **where):
    return [row for row in read_csv(folder / f"{name}.csv") if where.items() <= row.items()]


def page(folder):
    return (folder / "evaluation.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of 80 cases, two are refused, one has no stage, two were trained on, and three make a one-class centre."""
    folder, (cases, results) = tmp_path_factory.mktemp("report"), cohort(80)
    results[0] = results[1] = REFUSED
    cases[2] = replace(cases[2], stage=None)
    for n in 3, 7, 11:
        cases[n] = replace(cases[n], centre=ODD_CENTRE)
    figures = write_evaluation(
        cases,
        results,
        folder,
        title="<i>Trial</i>",
        simulated=True,
        training_fingerprints=["scan5", "scan6", "elsewhere"],
        system=SYSTEM,
        comparators=comparators(cases, "FIB4", "reader"),
    )
    return folder, figures, cases, results


def test_every_case_is_accounted_for(report):
    folder, _, _, results = report
    flagged = sum(answer.status == "review" for answer in results[3:])
    assert {(row["step"], row["reason"]): int(row["cases"]) for row in rows(folder, "flow")} == {
        ("In the cohort", ""): 80,
        ("Excluded", ""): 3,
        ("Excluded", "refused: no liver"): 2,
        ("Excluded", "no reference stage"): 1,
        ("Scored", ""): 77,
        ("Flagged for review", ""): flagged,
        ("Flagged for review", "high uncertainty"): flagged,
        ("Not flagged", ""): 77 - flagged,
    }
    assert len(rows(folder, "predictions")) == 80
    assert "2 of 77 scored cases were in the model&#39;s training set" in page(folder)
    new = [row for row in rows(folder, "predictions") if row["reference"] and row["in_training_set"] == "False"]
    assert len(new) == report[1]["headline_cases"] == 75
    assert report[1]["accuracy"] == pytest.approx(np.mean([row["predicted"] == row["reference"] for row in new]))


@pytest.mark.parametrize(("group", "statuses"), [("All scored", {"ok", "review"}), ("Not flagged", {"ok"})])
def test_the_tables_follow_from_predictions_csv(report, group, statuses):
    folder = report[0]
    scored = [row for row in rows(folder, "predictions") if row["reference"] and row["status"] in statuses]
    reference, predicted = (np.array([row[key] for row in scored]) for key in ("reference", "predicted"))
    truth, probability = reference >= "S3", np.array([float(row["p_>=S3"]) for row in scored])
    called, wrong = probability > 0.5, reference != predicted
    (row,) = rows(folder, "endpoints", group=group, endpoint=">=S3")
    for column, expected in {
        "auc": sk.roc_auc_score(truth, probability),
        "accuracy": sk.accuracy_score(truth, called),
        "sensitivity": sk.recall_score(truth, called),
        "specificity": sk.recall_score(~truth, ~called),
        "ppv": sk.precision_score(truth, called),
        "npv": sk.precision_score(~truth, ~called),
        "brier_score": sk.brier_score_loss(truth, probability),
    }.items():
        assert float(row[column]) == pytest.approx(expected)
        assert float(row[f"{column}_low"]) < expected <= float(row[f"{column}_high"])

    def cell(table, column, **where):
        return float(rows(folder, table, group=group, **where)[0][column])

    assert cell("agreement", "quadratic_kappa") == pytest.approx(
        sk.cohen_kappa_score(reference, predicted, weights="quadratic")
    )
    assert cell("confusion", "predicted_s1", reference="S2") == np.sum((reference == "S2") & (predicted == "S1"))
    assert cell("conformal", "coverage") == pytest.approx(
        np.mean([r["reference"] in r["conformal_set"] for r in scored])
    )
    assert cell("rulings", "rule_out_sensitivity", endpoint=">=S3") == pytest.approx(np.mean(probability[truth] >= 0.2))
    doubts = {"uncertainty": [float(r["uncertainty"]) for r in scored]}
    doubts["confidence"] = [-float(r[f"p_{r['predicted']}"]) for r in scored]
    for name, doubt in doubts.items():
        assert cell("uncertainty", f"auc_{name}", answer="Stage") == pytest.approx(sk.roc_auc_score(wrong, doubt))


def test_a_comparison_is_paired(report):
    folder, _, cases, results = report
    both = [(c, r) for c, r in zip(cases[3:], results[3:], strict=True) if c.columns["fib4"]]
    truth = [c.stage == 4 for c, _ in both]
    row = rows(folder, "comparison", against="FIB-4", endpoint="S4")[0]
    assert (row["cases"], row["missing"]) == ("69", "8")
    assert float(row["auc_model"]) == pytest.approx(sk.roc_auc_score(truth, [r.endpoints["S4"] for _, r in both]))
    assert float(row["auc_other"]) == pytest.approx(
        sk.roc_auc_score(truth, [float(c.columns["fib4"]) for c, _ in both])
    )
    reader = np.mean([(c.columns["reader"] == "S4") == (c.stage == 4) for c in cases[3:]])
    model = float(rows(folder, "endpoints", endpoint="S4")[0]["accuracy"])
    row = rows(folder, "comparison", against="reader", endpoint="S4")[0]
    assert float(row["accuracy_difference"]) == pytest.approx(model - reader)


def test_a_one_class_centre_is_not_defined_and_its_name_stays_text(report):
    folder = report[0]
    row = rows(folder, "endpoints_by_centre", centre=ODD_CENTRE, endpoint="S4")[0]
    assert (row["cases"], row["auc"], row["specificity"]) == ("3", "not defined", "not defined")
    assert ODD_CENTRE in ElementTree.parse(folder / "roc_by_centre.svg").getroot().itertext()
    assert not re.search("<b>\\$|<i>Trial|\\bnan\\b", re.sub('src="data:[^"]*"', "", page(folder)))


def test_everything_says_simulated_and_the_page_stands_alone(report):
    folder = report[0]
    for path in set(folder.iterdir()) - {folder / "contents-evaluation.json"}:
        assert "simulated" in path.read_text(encoding="utf-8").lower(), path.name
    assert {link[0] for link in re.findall('(?:src|href)="([^"]*)"', page(folder))} == {"#", "d"}


def test_eight_flagged_cases_of_a_binary_model_replace_an_earlier_report(tmp_path):
    for name in "evaluation.html", "comparison.csv", "notes.csv":
        (tmp_path / name).write_text("This report was not finished.")  # as a kill left it in format 1
    cases = [case(n, n % 4) for n in range(8)]
    results = [result([1 - p, p], flagged=True, task="cirrhosis") for p in (0.1, 0.2, 0.6, 0.9, 0.1, 0.2, 0.3, 0.4)]
    figures = write_evaluation(cases, results, tmp_path, title="Tiny", system=TASKS["cirrhosis"], simulated=False)
    assert (figures["auc_S4"], figures["accuracy"], figures["flagged"]) == (11 / 12, 6 / 8, 8)
    assert [row["accuracy"] for row in rows(tmp_path, "endpoints")] == ["0.75", "not defined"]
    assert "Every scored case was flagged" in page(tmp_path)
    assert "simulated" not in (page(tmp_path) + (tmp_path / "roc.svg").read_text(encoding="utf-8")).lower()
    assert not (tmp_path / "comparison.csv").exists()
    assert (tmp_path / "notes.csv").exists()


def test_a_cohort_that_is_all_refused_still_gets_its_flow(tmp_path):
    figures = write_evaluation(
        [case(1, 0), case(2, 3)], [REFUSED] * 2, tmp_path, title="None", system=SYSTEM, simulated=False
    )
    assert (figures["cases"], figures["refused"], "accuracy" in figures) == (0, 2, False)
    assert rows(tmp_path, "flow", reason="refused: no liver")[0]["cases"] == "2"


def column(cells, name="x"):
    return comparators([case(n, 0, x=cell) for n, cell in enumerate(cells)], name)[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,45", " 3.25", "#DIV/0!", "N/A", "12", "1e1"], [1.45, 3.25, np.nan, np.nan, 12, 10]),
        (["S2", "f0", "Stage 4", "3", "-"], [2, 0, 4, 3, np.nan]),
    ],
)
def test_columns_as_people_type_them(cells, values):
    np.testing.assert_array_equal(column(cells).scores["S4"], values)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1", "75 kPa"], 'Case 1.*"75 kpa"'),
        (["1,250", "980"], "thousands"),
        (["S2", "7.5"], "7.5"),
        (["", "NA"], "empty"),
    ],
)
def test_an_ambiguous_column_is_refused(cells, cause):
    with pytest.raises(MeritError, match=cause):
        column(cells)


def test_a_bound_ranks_just_beyond_its_number():
    assert column([">75", "75", "5", "<5", "75.1", "4.9"]).scores["S4"].argsort().tolist() == [5, 3, 2, 1, 0, 4]


def test_a_falling_score_is_noticed_and_can_be_turned():
    cases, results = cohort(40)
    cells, scored = (
        [str(250 - 30 * c.stage - n * 7 % 50) for n, c in enumerate(cases)],
        Predictions.of(cases, results, SYSTEM),
    )
    plain, turned = (comparison(scored, [column(cells, name)]) for name in ("x", "-x"))
    assert (len(backwards(plain)), backwards(turned)) == (1, [])
    assert turned.rows[0]["AUC other"].value == pytest.approx(1 - plain.rows[0]["AUC other"].value)
