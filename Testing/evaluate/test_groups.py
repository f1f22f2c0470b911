"""Subgroups, and the table of characteristics."""

from collections import Counter

import numpy as np
import pytest
from evaluate.made_up import TASKS, case, result
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from merit_staging.core.errors import MeritError
from merit_training.evaluate.characteristics import characteristics, suppressed
from merit_training.evaluate.groups import by_column
from merit_training.evaluate.predictions import Predictions


def groups(cells, request="x"):
    grouping = by_column(request, [case(n, 0, x=str(cell)) for n, cell in enumerate(cells)])
    return [(name, Counter(grouping.labels)[name]) for name in grouping.names]


@pytest.mark.parametrize(
    ("cells", "request_", "expected"),
    [
        (np.arange(20, 80) + 0.123, "X", [("<40", 20), ("40 to <59", 19), ("≥59", 21)]),
        (["24,9", "25", ">30", "<25", "NA"], "x:30,25", [("<25", 2), ("25 to <30", 1), ("≥30", 1), ("(missing)", 1)]),
        ([3, "1.5", "3.0", "1,5", 10, ""], "x", [("1.5", 2), ("3", 2), ("10", 1), ("(missing)", 1)]),
        ([0] * 30 + [*range(1, 11)], "x", [("<1", 30), ("≥1", 10)]),
        (["F", "f", "F ", "m", "m", "Jo Bloggs"], "x", [("F", 3), ("m", 2), ("(other)", 1)]),
        (["None", "none", "None", "mild", "mild", "n/a"], "x", [("mild", 2), ("None", 3), ("(missing)", 1)]),
    ],
)
def test_groups(cells, request_, expected):
    assert groups(cells, request_) == expected


@pytest.mark.parametrize(
    ("cells", "request_", "message"),
    [
        (["Ann", "Bo", "Cy"], "x", "identifiers"),
        (["2020-01-31", "2021-02-01"] * 3, "x", "dates"),
        (["f", "F"], "x", "one group"),
        (["", "NA"], "x", "one group"),
        ([1, 2], "x:young", "no list of numbers"),
        ([1, 2, "3 kg"], "x", "Case 2"),
        ([1, 2], "y", "no column.*are: x"),
    ],
)
def test_a_column_that_makes_no_groups_is_refused(cells, request_, message):
    with pytest.raises(MeritError, match=message):
        groups(cells, request_)


def described(**columns):
    """Of 40 patients, ten in each stage. The first has a second case, which must not count."""
    cases = [case(n, n // 10, **{name: str(cells[n]) for name, cells in columns.items()}) for n in range(40)]
    cases.append(case("again", 3, patient="0", **dict(cases[0].columns)))
    table = characteristics(cases, Predictions.of(cases, [result([0.25] * 4)] * 41, TASKS["four-stage"]))
    return {(row["Characteristic"], row["Value"]): [*map(str, row.values())][2:] for row in table.rows}, table.note


def test_characteristics_by_hand():
    sex = [*"f" * 10, *"fm" * 5, *"f" * 9, "m", *"m" * 10]
    rows, _ = described(age=[20.5 + n if n < 36 or n > 38 else "" for n in range(40)], sex=sex)
    assert rows["Patients", "n"] == ["40", "10", "10", "10", "10"]
    assert rows["age", "median"][:2] == ["38.5 (29.5 to 47.5)", "25 (22.8 to 27.2)"]
    assert rows["age", "median"][-1] == "<5"
    assert rows["sex", "m"][:5] == ["16 (40%)", "0 (0%)", "hidden", "hidden", "10 (100%)"]
    assert rows["sex", "f"][:5] == ["24 (60%)", "10 (100%)", "hidden", "hidden", "0 (0%)"]


def test_identifiers_dates_and_free_text_are_left_out_whatever_their_header():
    rng = np.random.default_rng(0)
    private = {
        "a": [f"Name{n}" for n in range(40)],
        "b": rng.integers(10**6, 10**7, 40),
        "c": range(101, 141),
        "d": ["2021-03-04", "2021-03-05"] * 20,
        "e": ["4 Mar 21", "5 Mar 21"] * 20,
        "f": [20210304, 20210305] * 20,
        "g": 44000.5 + rng.integers(300, size=40),
        "h": rng.integers(1940, 1990, 40),
        "i": ["seen by Dr Who on the ward", "lives with her son in Leeds"] * 20,
        "j": ["02139", "02140"] * 20,
        "k": ["scans/smith/t1", "scans/jones/t1"] * 20,
        "referring physician": ["Who", "No"] * 20,
        "hospital_no": rng.integers(999, size=40),
    }
    kept = {
        "platelets": rng.integers(60, 400, 40) * 1000,
        "alt": rng.integers(10, 200, 40),
        "prothrombin time": rng.normal(12, 1, 40).round(1),
        "aetiology": ["HBV"] * 20 + ["MASH"] * 19 + ["Wilson"],
    }
    rows, note = described(**private, **kept)
    assert {name for name, _ in rows} == {"Patients", *kept}
    assert note.endswith(f"{', '.join(private)}.")
    assert [value for name, value in rows if name == "aetiology"] == ["HBV", "MASH", "(other)"]
    assert set(rows["aetiology", "(other)"][:5]) <= {"hidden", "0 (0%)"}


@given(arrays(int, st.tuples(st.integers(2, 4), st.integers(2, 5)), elements=st.integers(0, 12)))
def test_no_total_gives_a_hidden_count_away(counts):
    small = (counts > 0) & (counts < 5)
    hidden = suppressed(counts, small)
    assert hidden[small].all() and hidden.any() == small.any()
    assert 1 not in [*hidden.sum(0), *hidden.sum(1)]
