import pytest

from merit_staging import MeritError, measure
from merit_staging.read.values import Value, parse_value

BLOOD = {"Age": 50, "AST": "80", "ALT": 64, "Platelets": 100}


def test_fib4_and_apri_by_hand():
    found = measure(values=BLOOD).measurements
    assert found["fib4"].value == pytest.approx(50 * 80 / (100 * 8)) and found["apri"].value == pytest.approx(2)
    assert measure(values=BLOOD | {"ast_uln": 32}).measurements["apri"].value == pytest.approx(2.5)


def test_platelets_per_microlitre_give_the_same_score_and_an_impossible_value_none():
    assert measure(values=BLOOD | {"Platelets": 100_000}).measurements == measure(values=BLOOD).measurements
    result = measure(values=BLOOD | {"Age": 18_250})
    assert result.measurements["fib4"] is None and "age" in result.flags[0].message


def test_nothing_to_measure_is_refused():
    with pytest.raises(MeritError, match="nothing that can be used"):
        measure(values={"age": 50})


@pytest.mark.parametrize(
    ("text", "value"),
    [(">75", Value(75, 1)), ("< 5", Value(5, -1)), ("≥1.5", Value(1.5, 1)), (" NA", None), ("", None)],
)
def test_values_as_laboratories_write_them(text, value):
    assert parse_value("x", text) == value
