"""Comparisons, subgroups, folds and sources, through training and evaluation."""

from dataclasses import replace

import numpy as np
import pytest
from evaluate.made_up import TASKS, case, cohort, comparators
from sklearn.metrics import roc_auc_score

from merit_staging import MeritError, load_model
from merit_staging.data.results import SourceSummary
from merit_staging.data.staging_system import SYSTEMS
from merit_staging.report.table import read_csv, write_csv
from merit_training import calibrate, train
from merit_training.evaluate.analyses import Analyses
from merit_training.evaluate.groups import by_pattern
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.report import summary
from merit_training.evaluate.run import evaluate
from merit_training.evaluate.sources import contributions
from merit_training.evaluate.subgroups import pattern_tables

SYSTEM = TASKS["four-stage"]


def patients(count=120):
    """The first has no stage, so that training's rows are not the table's."""
    rng = np.random.default_rng(0)
    return [
        {
            "case": f"c{n}",
            "stage": f"F{n % 2 + 3}" if n else "",
            "Age": rng.integers(30, 80),
            "AST": round(rng.lognormal(3.6 + 0.4 * (n % 2), 0.4)),
            "ALT": round(rng.lognormal(3.6, 0.4)) if n % 7 else "",
            "PLT": round(rng.lognormal(5.5 - 0.3 * (n % 2), 0.3)),
            "sex": rng.choice(["f", "m"]),
        }
        for n in range(count)
    ]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analyses")
    write_csv(folder / "cohort.csv", patients())
    train(folder / "cohort.csv", folder / "run", variables="ast,plt", compare="-plt", by=["sex"])
    return folder


def table(run, name):
    return read_csv(run / "run" / "evaluation" / f"{name}.csv")


def auc(rows, score=lambda row: row["p_F4"]):
    return pytest.approx(roc_auc_score([row["stage"] == "F4" for row in rows], [float(score(row)) for row in rows]))


@pytest.fixture(scope="module")
def held_out(run):
    answers = {row["case"]: row for row in table(run, "predictions")}
    return [row | answers[row["case"]] for row in patients()[1:]]


def test_training_compares_out_of_fold_and_with_the_serum_scores_unasked(run, held_out):
    rows = {row["against"]: row for row in table(run, "comparison")}
    assert list(rows) == ["-plt", "FIB-4", "APRI"]
    with_alt = [row for row in held_out if row["ALT"]]
    assert float(rows["FIB-4"]["auc_other"]) == auc(
        with_alt, lambda r: r["Age"] * r["AST"] / r["PLT"] / r["ALT"] ** 0.5
    )
    assert float(rows["FIB-4"]["auc_model"]) == auc(with_alt)
    assert float(rows["APRI"]["auc_other"]) == auc(held_out, lambda r: 100 * (r["AST"] / r["PLT"]) / 40)
    assert float(rows["-plt"]["auc_other"]) == auc(held_out, lambda r: -r["PLT"])


def test_each_fold_and_subgroup_is_scored_on_its_own_cases(run, held_out):
    folds = {row["case"]: row["held_out_in_fold"] for row in read_csv(run / "run" / "splits.csv")}
    assert all(row["fold"] == folds[row["case"]] for row in held_out)
    assert {row["fold"]: float(row["auc_f4"]) for row in table(run, "folds")} == {
        fold: auc([row for row in held_out if row["fold"] == fold]) for fold in "1234"
    }
    expected = {sex: auc([row for row in held_out if row["sex"] == sex]) for sex in "fm"}
    assert {row["subgroup"]: float(row["auc_f4"]) for row in table(run, "groups_by_sex")} == expected
    assert {row["subgroup"]: float(row["auc"]) for row in table(run, "endpoints_by_sex")} == expected
    assert [row["cases"] for row in table(run, "flow") if row["reason"] == "no reference stage"] == ["1"]


def test_a_single_hold_out_has_no_folds_and_is_compared_with_another_model(run, tmp_path):
    train(run / "cohort.csv", tmp_path / "run", variables="age", folds=1, compare=[run / "run"])
    assert not (tmp_path / "run" / "evaluation" / "folds.csv").exists()
    other = table(tmp_path, "comparison")[0]
    assert int(other["cases"]) == len(table(tmp_path, "predictions")) - 1 < 40
    assert float(other["auc_other"]) > float(other["auc_model"])
    assert "no scan can tell" in (tmp_path / "run" / "evaluation" / "evaluation.html").read_text(encoding="utf-8")


def test_cases_without_a_scan_are_not_said_to_be_new(run, tmp_path):
    metrics = evaluate(run / "cohort.csv", run / "run", tmp_path / "scored", workers=1)
    assert "cannot be told whether 119 of 119" in summary(metrics)
    refitted = load_model(calibrate(run / "cohort.csv", run / "run", tmp_path / "run"))
    assert (refitted.card.validation["unrecognisable"], load_model(run / "run").card.validation["unrecognisable"]) == (
        119,
        0,
    )
    for folder in tmp_path / "scored", tmp_path / "run" / "evaluation":
        assert "cannot be told whether 119" in (folder / "evaluation.html").read_text(encoding="utf-8")
        assert {row["in_training_set"] for row in read_csv(folder / "predictions.csv")} == {""}
        assert not (folder / "folds.csv").exists()


def test_only_a_scan_puts_a_case_outside_the_training_set():
    cases, results = cohort(8)
    results[1] = results[1].model_copy(update={"provenance": type(results[1].provenance)()})
    groups = Predictions.of(cases, results, SYSTEM, fingerprints={"scan0"}).groups()
    assert groups["Not in training set"].tolist() == [False] * 2 + [True] * 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": "spleen_volume"}, "no column.*spleen_volume_ml"),
        ({"compare": "fib4"}, "needs the columns age, ast, alt and platelets"),
        ({"compare": "sex"}, "Case c0"),
        ({"by": "gender"}, "no column.*sex"),
    ],
)
def test_names_are_checked_before_any_scan_is_read(options, message, tmp_path):
    write_csv(tmp_path / "cohort.csv", [row | {"ALT": "", "image": "absent.nii"} for row in patients(20)])
    with pytest.raises(MeritError, match=message):
        train(tmp_path / "cohort.csv", tmp_path / "run", **options)
    with pytest.raises(MeritError, match=message):
        evaluate(tmp_path / "cohort.csv", "demo", tmp_path / "scored", **options)


def test_a_tables_own_fib4_is_used_once_and_impossible_inputs_are_named():
    cases = [case(n, 0, ast=ast, plt="200", **{"fib-4": f"{n}.5"}) for n, ast in enumerate(["80", "0.7"])]
    fib4, apri = comparators(cases, "fib4")
    np.testing.assert_array_equal([fib4.scores["S4"], apri.scores["S4"]], [[0.5, 1.5], [1, np.nan]])
    assert "In 1 case(s): APRI is not given. `ast` is 0.7" in Analyses.of(cases, SYSTEMS["scheuer"]).warnings[0]
    broken = [replace(cases[0], columns={"fib4": "high"})]
    assert (comparators(broken), len(Analyses.of(broken, SYSTEMS["scheuer"]).warnings)) == ([], 1)


def test_what_each_source_adds_and_each_patterns_coverage():
    """hbp gives the whole answer and t2 is noise; 25 cases have hbp alone, and 5 have t2 alone."""
    (cases, results), noise = cohort(90), np.random.default_rng(1).dirichlet(np.ones(4), 90).tolist()
    for n, each in enumerate(results):
        whole = list(each.probabilities.values())
        hbp = SourceSummary(name="hbp", status="used" if n < 85 else "absent", probabilities=whole, without=noise[n])
        t2 = SourceSummary(name="t2", status="dropped" if n < 25 else "used", probabilities=noise[n], without=whole)
        results[n] = each.model_copy(update={"sources": [hbp, t2]})
    scored = Predictions.of(cases, results, SYSTEM)
    truth, whole, random = scored.truth == 3, scored.endpoints[:, 2], np.array(noise)[:, 3]
    hbp, t2 = (row for row in contributions(results, scored, SYSTEM).rows if row["Endpoint"] == "S4")
    assert (hbp["Cases"], t2["Cases"], hbp["Cases with other sources"]) == (85, 65, 60)
    assert t2["AUC alone"].value == pytest.approx(roc_auc_score(truth[25:], random[25:]))
    loss = roc_auc_score(truth[25:85], whole[25:85]) - roc_auc_score(truth[25:85], random[25:85])
    assert (hbp["Loss"].value, t2["Loss"].value) == pytest.approx((loss, 0)) and hbp["Loss"].low > 0
    calibration, coverage = pattern_tables(by_pattern(results, scored), scored)
    assert {row["Sources"]: row["Cases"] for row in calibration.rows} == {"hbp + t2": 60, "hbp": 25, "(other)": 5}
    held = [f"S{c.stage}" in r.conformal_set.classes for c, r in zip(cases[:25], results[:25], strict=True)]
    assert coverage.rows[5]["Coverage"].value == pytest.approx(np.mean(held))
