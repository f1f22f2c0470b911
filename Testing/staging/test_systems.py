"""Staging systems: reading their stages, cutting them into classes, and what two of them share."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from merit_staging.data.staging_system import SYSTEMS
from merit_staging.read.stages import parse_stages

METAVIR, ISHAK = SYSTEMS["metavir"], SYSTEMS["ishak"]


def read(*texts, declared=()):
    stages, system = parse_stages(texts, declared)
    return [getattr(stage, "code", stage) for stage in stages], system and (system.name, system.stages[2])


@pytest.mark.parametrize(
    ("texts", "declared", "stages", "system"),
    [
        (["S3", "s0", "4", "2.0", "", "n/a"], [], [3, 0, 4, 2, None, None], ("Scheuer", "S2")),
        (["F0", "f 4", "F-2"], [], [0, 4, 2], ("METAVIR", "F2")),
        (["F1a", "F1c", "F3"], [], [1, 1, 3], ("NASH CRN", "F2")),
        (["Stage 2", "III", "stage iv", "Stage 0"], [], [2, 3, 4, 0], None),
        (["3", "1"], [], [3, 1], None),
        (["0", "3"], ["metavir"], [0, 3], ("METAVIR", "F2")),
        (["0", "II"], ["Batts & Ludwig"], [0, 2], ("Batts-Ludwig", "Stage 2")),
        (["1b", "4"], ["NASH_CRN"], [1, 4], ("NASH CRN", "F2")),
        (["0", "5", "6"], [], [0, 5, 6], ("Ishak", "Ishak 2")),
        (["Ishak 3", "ishak-1"], [], [3, 1], ("Ishak", "Ishak 2")),
        (["F3", "F6"], ["ishak"], [3, 6], ("Ishak", "F2")),
        (["F3", "F1", "S3"], [], [3, 1, 3], ("METAVIR and Scheuer", "F2")),
        (["2", "4"], ["Ludwig"], [2, 4], ("Ludwig", "Stage 2")),
    ],
)
def test_stages_as_people_write_them(texts, declared, stages, system):
    assert read(*texts, declared=declared) == (stages, system)


@pytest.mark.parametrize(
    ("texts", "declared", "codes"),
    [
        (["S2", "2-3", "F2/F3", "-1", "7", "2.5"], [], [2, *["stage_unknown"] * 5]),
        (["0", "3"], [], ["stage_ambiguous"] * 2),
        (["F3", "F5", ""], [], ["stage_ambiguous", "stage_ambiguous", None]),
        (["3", "5"], ["metavir"], [3, "stage_unknown"]),
        (["3", "3"], ["metavir", "ishak"], ["stage_systems_mixed"] * 2),
    ],
)
def test_no_stage_is_guessed(texts, declared, codes):
    assert read(*texts, declared=declared)[0] == codes


def test_every_step_is_an_endpoint():
    system = METAVIR.for_cohort("every-stage", dict.fromkeys(range(5), 10))
    assert system.classes == tuple(system.class_labels.values()) == ("F0", "F1", "F2", "F3", "F4")
    assert system.endpoint_labels == {
        ">=F1": "Any fibrosis (≥ F1)",
        ">=F2": "Substantial fibrosis (≥ F2)",
        ">=F3": "Advanced fibrosis (≥ F3)",
        "F4": "Cirrhosis (F4)",
    }


@pytest.mark.parametrize(
    ("counts", "labels"),
    [
        ([2, 20, 20, 20, 20], {"F0-F1": "F1 or lower", "F2": "F2", "F3": "F3", "F4": "F4"}),
        ([20, 2, 20, 20, 20], {"F0-F1": "F1 or lower", "F2": "F2", "F3": "F3", "F4": "F4"}),
        ([0, 20, 20, 0, 20], {"F1": "F1 or lower", "F2-F3": "F2 or F3", "F4": "F4"}),
        ([20, 20, 20, 20, 1], {"F0": "F0", "F1": "F1", "F2": "F2", "F3-F4": "F3 or higher"}),
        ([20, 20, 20, 0, 0], {"F0": "F0", "F1": "F1", "F2": "F2 or higher"}),
    ],
)
def test_a_rare_stage_joins_the_neighbour_that_keeps_the_clinical_endpoints(counts, labels):
    assert METAVIR.for_cohort("every-stage", {n: c for n, c in enumerate(counts) if c}).class_labels == labels


def test_binary_tasks_take_stage_zero_and_follow_the_system():
    patients = dict.fromkeys(range(7), 5)
    assert ISHAK.for_cohort("cirrhosis", patients).classes == ("Ishak 0-4", "Ishak 5-6")
    system = METAVIR.for_cohort("substantial-fibrosis", dict.fromkeys(range(5), 5))
    assert (system.classes, [system.class_of(stage) for stage in range(5)]) == (("F0-F1", "F2-F4"), [0, 0, 1, 1, 1])


def test_systems_share_endpoints_by_meaning_and_not_by_number():
    own, theirs = METAVIR.shared_with(ISHAK)
    assert (own.steps, theirs.steps) == ((1, 2, 3, 4), (1, 3, 4, 5))
    assert ISHAK.shared_with(ISHAK)[0] == ISHAK


@given(st.dictionaries(st.integers(0, 6), st.integers(1, 60), min_size=2))
def test_classes_cover_the_scale_in_order_and_none_is_empty(patients):
    system = ISHAK.for_cohort("every-stage", patients)
    classes = [system.class_of(stage) for stage in range(7)]
    assert classes == sorted(classes) and {classes[stage] for stage in patients} == set(range(len(system.classes)))
    assert len(system.classes) == len(system.endpoints) + 1 >= 2
