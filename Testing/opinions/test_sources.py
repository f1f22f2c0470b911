from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opinions.sources import card_of, cohort, seen
from scipy.stats import mannwhitneyu

from merit_staging import MeritError
from merit_staging.calibration.fit import Rates
from merit_staging.calibration.ordinal import above
from merit_staging.core.records import Flag
from merit_staging.inference.decision import at_prevalence, decide
from merit_staging.inference.sources import SourceFusion
from merit_staging.report.wording import headline, reliability, source_answer
from merit_staging.result import Result

GHOSTED = Flag(code="ghost", message="It is ghosted.", review=True)
fresh = cache(cohort)


@cache
def model(*names, count=600, sensitivity=0.9):
    return card_of(names, *fresh(count, 0, 1 / 3), Rates(sensitivity=sensitivity))


def cirrhosis_auc(card, missing):
    """A case without any of the card's sources gets the prevalence."""
    classes, cases = fresh(1500, 1, missing)
    names = [{*case} & {*card.image_sources} for case in cases]
    scores = np.array(
        [SourceFusion(card.calibration, case).probabilities(own)[0, 3] for case, own in zip(cases, names, strict=True)]
    )
    return mannwhitneyu(scores[classes == 3], scores[classes < 3]).statistic / (sum(classes == 3) * sum(classes < 3))


def test_with_a_third_missing_all_sources_beat_the_best_one_even_where_that_is_never_missing():
    assert cirrhosis_auc(model("a", "b", "c"), 1 / 3) > cirrhosis_auc(model("a"), 1 / 3) + 0.03
    assert cirrhosis_auc(model("a", "b", "c"), 0) > cirrhosis_auc(model("a"), 0) + 0.02


def test_a_useless_source_costs_under_a_hundredth():
    assert cirrhosis_auc(model("a", "b", "noise"), 1 / 3) > cirrhosis_auc(model("a", "b"), 1 / 3) - 0.01


def test_a_repeated_source_is_not_counted_twice():
    calibration, twice = model("a", "twin").calibration, {"a": seen(2.5), "twin": seen(2.5)}
    alone, both = (SourceFusion(calibration, twice).probabilities(names)[0] for names in (["a"], ["a", "twin"]))
    assert both == pytest.approx(alone, abs=0.05)
    other = SourceFusion(model("a", "b").calibration, {"a": seen(2.5), "b": seen(2.5)}).probabilities(["a", "b"])[0]
    assert other[0] < alone[0] / 3


def test_each_pattern_is_calibrated_and_covers_each_stage_and_fewer_sources_give_wider_sets():
    calibration, (classes, cases), widths = model("a", "b", "c", count=1500).calibration, fresh(1500, 1, 0), {}
    for pattern in calibration.patterns:
        fusions = [SourceFusion(calibration, case) for case in cases[:900]]
        low, high = np.transpose([fusion.interval(pattern.sources) for fusion in fusions])
        positive = above(np.array([fusion.probabilities(pattern.sources)[0] for fusion in fusions]))[:, 1]
        for k in range(4):
            assert np.mean(((low <= k) & (k <= high))[classes[:900] == k]) > 0.83  # 0.9 less 2.5 standard errors
        for third in np.array_split(np.argsort(positive), 3):
            assert positive[third].mean() == pytest.approx(np.mean(classes[third] > 1), abs=0.08)
        widths["".join(pattern.sources)] = np.mean(high - low)
    assert widths["abc"] < widths["ab"] < widths["a"] < widths["c"]


@given(
    st.dictionaries(st.sampled_from("abc"), st.floats(-3, 6), min_size=1),
    st.none() | st.lists(st.floats(0.002, 1), min_size=4, max_size=4),
    st.sampled_from(["label-shift", "base-rate"]),
    st.sampled_from([0.8, 0.9, 0.97]),
)
def test_no_two_statements_disagree_at_any_prevalence(severities, weights, correction, sensitivity):
    shares = weights and list(np.divide(weights, sum(weights)))
    card, case = model("a", "b", "c", sensitivity=sensitivity), {name: seen(each) for name, each in severities.items()}
    answer = decide(case, card, None, shares, correction)[0]
    chosen = [answer.classes.index(name) for name in answer.conformal_set.classes]
    assert answer.stage in answer.conformal_set.classes and chosen == list(range(chosen[0], chosen[-1] + 1))
    for k, (name, ruling) in enumerate(answer.rulings.endpoints.items()):
        assert (ruling == "rule-in") == (chosen[0] > k) and (ruling == "rule-out") == (chosen[-1] <= k)
        assert answer.endpoints[name] == pytest.approx(sum(list(answer.probabilities.values())[k + 1 :]))
        assert {"rule-in": answer.endpoints[name] >= 0.75, "rule-out": answer.endpoints[name] <= 0.25}.get(ruling, True)
    if correction == "label-shift":
        assert at_prevalence(decide(case, card)[0], "ok", shares) == answer


def test_every_stage_stays_covered_at_a_far_prevalence():
    card, shares = model("a", "b"), [0.85, 0.05, 0.05, 0.05]
    classes, cases = fresh(1500, 1, 0)
    sets = [decide(case, card, None, shares)[0].conformal_set.classes for case in cases[:500]]
    covered = np.array([card.classes[k] in chosen for k, chosen in zip(classes, sets, strict=False)])
    assert all(covered[classes[:500] == k].mean() > 0.85 for k in range(4))


def test_a_corrupt_source_is_dropped_and_named_and_the_rest_answer():
    card, lost = model("a", "b", "c"), {"c": MeritError("damaged", "The file is cut short.", "Copy it again.")}
    answer, flags = decide({"a": seen(3, [GHOSTED]), "b": seen(0)}, card, lost)
    assert answer.probabilities == decide({"b": seen(0)}, card)[0].probabilities and answer.stage == "S1"
    assert [source.status for source in answer.sources] == ["dropped", "used", "dropped"]
    assert sorted(flag.message for flag in flags) == [
        "a was not used. It is ghosted.",
        "c was not used. The file is cut short. Copy it again.",
    ]
    alone, flags = decide({"a": seen(3, [GHOSTED])}, card)
    assert (alone.stage, alone.conformal_set, alone.rulings) == (None,) * 3 and flags[0].review


def test_shares_add_up_to_the_answer_and_show_conflict():
    card = model("a", "b", "c")
    apart, alike = (decide({"a": seen(3.5), "b": seen(b), "c": seen(3)}, card)[0] for b in (-1, 3))
    added = np.sum([source.shapley for source in apart.sources], 0) + card.calibration.prevalence
    assert added == pytest.approx(list(apart.probabilities.values()))
    assert apart.sources[1].shapley[3] < 0 < apart.sources[0].shapley[3]
    assert apart.sources[1].conflict > 3 * alike.sources[1].conflict


@pytest.mark.parametrize("correction", ["label-shift", "base-rate"])
def test_the_only_source_alone_answers_as_the_headline_does_at_any_prevalence(correction):
    decision, flags = decide({"a": seen(2.5)}, model("a", "b"), None, [0.85, 0.05, 0.05, 0.05], correction)
    result = Result.of(flags, decision=decision)
    assert source_answer(result, result.sources[0]) == headline(result).replace("probability ", "")


def test_a_model_that_has_not_converged_never_calls_its_answer_clear():
    card = model("a", "b")
    unfinished = card.model_copy(update={"training": card.training.model_copy(update={"not_converged": ["a"]})})
    answers = (decide({"a": seen(6), "b": seen(6)}, each) for each in (card, unfinished))
    sure, unsure = (" ".join(reliability(Result.of(flags, decision=decision))) for decision, flags in answers)
    assert "is clear" in sure and "is clear" not in unsure and "not converged" in unsure


def test_flagged_cases_do_not_enter_the_calibration():
    classes, cases = fresh(600, 0, 0)
    corrupt = [{"a": seen(severity, [GHOSTED])} for severity in np.random.default_rng(0).normal(1.5, 2, 130)]
    mixed = card_of(["a"], np.append(classes, np.arange(130) % 4), cases + corrupt)
    assert mixed.calibration.patterns == card_of(["a"], classes, cases).calibration.patterns
