import pytest

from merit_staging import MeritError, measure
from merit_staging.batch.run import run_batch
from merit_staging.read.values import Value, parse_value
from merit_staging.report.table import write_csv

BLOOD = {"Age": 50, "AST": "80", "ALT": 64, "Platelets": 100}


def test_fib4_and_apri_by_hand():
    found = measure(values=BLOOD).measurements
    assert found["fib4"].value == pytest.approx(50 * 80 / (100 * 8)) and found["apri"].value == pytest.approx(2)
    assert measure(values=BLOOD | {"ast_uln": 32}).measurements["apri"].value == pytest.approx(2.5)


def test_platelets_per_microlitre_give_the_same_score_and_an_impossible_value_none():
    assert measure(values=BLOOD | {"Platelets": 100_000}).measurements == measure(values=BLOOD).measurements
    result = measure(values=BLOOD | {"Age": 18_250})
    assert result.measurements["fib4"] is None and "age" in result.flags[0].message


@pytest.mark.parametrize(
    "values",
    [
        {"Age (years)": 50, "AST (GOT), U/L": 80, "ALT [IU/l]": 64, "PLT (×10⁹/L)": 100},
        BLOOD | {"Platelets": "100,000", "fib4": "", "plt": "NA"},
        {"FIB-4": "5,0", "APRI score": 2},
    ],
)
def test_the_scores_come_from_a_table_as_hospitals_head_and_fill_it(values):
    result = measure(values=values)
    assert [taken.value for taken in result.measurements.values()] == pytest.approx([5, 2])
    assert {flag.code for flag in result.flags} <= {"ast_limit_assumed"}


@pytest.mark.parametrize("other_units", [{"AST": 2.4, "ALT": 2.1}, {"Platelets": 2.5}])
def test_microkatals_and_lakhs_give_no_score(other_units):
    assert measure(values=BLOOD | other_units).measurements == {"fib4": None, "apri": None}


def test_a_batch_of_values_alone_shows_their_scores_and_no_broken_picture(tmp_path):
    write_csv(tmp_path / "cohort.csv", [{"case": "a"} | BLOOD])
    run_batch(tmp_path / "cohort.csv", tmp_path / "out", workers=1)
    index = (tmp_path / "out/index.html").read_text("utf-8")
    assert "FIB-4" in index and "5.00" in index and "<img" not in index


def test_a_score_from_a_bound_says_so():
    assert [flag.code for flag in measure(values=BLOOD | {"ALT": "<5", "ast_uln": 40}).flags] == ["fib4_from_bound"]


@pytest.mark.parametrize("values", [{"age": 50}, {"ast": 40, "plt": ""}, {"AST (µkat/L)": 6, "plt": 100}])
def test_nothing_to_measure_is_refused(values):
    with pytest.raises(MeritError, match="nothing that can be used"):
        measure(values=values)


@pytest.mark.parametrize(
    ("text", "value"),
    [(">75", Value(75, 1)), ("< 5", Value(5, -1)), ("≥1.5", Value(1.5, 1)), (" NA", None), ("", None)],
)
def test_values_as_laboratories_write_them(text, value):
    assert parse_value("x", text) == value
