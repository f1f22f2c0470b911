from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from merit_staging.fusion.explain import conflicts, view_shares
from merit_staging.fusion.operators import averaging, constraint, cumulative
from merit_staging.fusion.opinion import base_rate_of, belief, concentration, probability, uncertainty
from merit_staging.views.layout import grid_layout, view_fusion

HYBRID = view_fusion(grid_layout(), "hybrid")
RULES = ("hybrid", "cumulative", "constraint")
PAPER_RATE = np.array([155, 91, 76, 381]) / 703


def evidence(*shape):
    return arrays(float, shape, elements=st.floats(0, 200))


def opinion(e):
    return np.append(belief(e), uncertainty(e))


def evidence_of(belief, uncertainty):
    """Eq. 21."""
    return belief * len(belief) / uncertainty


def behind(opinion):
    return evidence_of(np.array(opinion[:-1]), opinion[-1])


def equation_8(m, n):
    (*bm, um), (*bn, un) = m, n
    return np.append(np.multiply(bm, un) + np.multiply(bn, um), um * un) / (um + un - um * un)


def equation_9(m, n):
    (*bm, um), (*bn, un) = m, n
    c = 1 - sum(bm[i] * bn[j] for i, j in permutations(range(len(bm)), 2))
    return np.append([a * b + a * un + b * um for a, b in zip(bm, bn, strict=True)], um * un) / c


@pytest.mark.parametrize(
    ("first", "second", "operator", "combined"),
    [
        ((0.2, 0.4, 0.4), (0.3, 0.1, 0.6), cumulative, (0.3158, 0.3684, 0.3158)),
        ((0.1, 0.5, 0.4), (0.4, 0.2, 0.4), constraint, (0.3077, 0.4872, 0.2051)),
        ((0.2, 0.7, 0.1), (0.3, 0.1, 0.6), constraint, (0.2727, 0.6494, 0.0779)),
        ((0.1, 0.2, 0.7), (0.2, 0.1, 0.7), constraint, (0.2421, 0.2421, 0.5158)),
    ],
)
def test_table_5(first, second, operator, combined):
    assert opinion(operator(behind(first), behind(second))) == pytest.approx(combined, abs=5e-5)


def test_opinion_by_hand():
    e, rate = np.array([6.0, 2.0]), base_rate_of(np.array([30, 10]))
    assert concentration(e, rate) == pytest.approx([7.5, 2.5])
    assert opinion(e) == pytest.approx([0.6, 0.2, 0.2])
    assert probability(e, np.array([0.5, 0.5])) == pytest.approx([0.7, 0.3])


@given(evidence(4))
def test_equations_5_and_17(e):
    assert opinion(e).sum() == pytest.approx(1)
    assert probability(e, PAPER_RATE) == pytest.approx(belief(e) + PAPER_RATE * uncertainty(e))


@given(evidence(4), evidence(4))
def test_operators_are_equations_8_and_9(m, n):
    assert opinion(cumulative(m, n)) == pytest.approx(equation_8(opinion(m), opinion(n)))
    assert opinion(constraint(m, n)) == pytest.approx(equation_9(opinion(m), opinion(n)))


@given(evidence(2, 3))
def test_averaging_is_josangs_operator(pair):
    (*bm, um), (*bn, un) = map(opinion, pair)
    expected = np.append(np.multiply(bm, un) + np.multiply(bn, um), 2 * um * un) / (um + un)
    assert opinion(averaging(pair)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rule", "among", "last"),
    [
        ("hybrid", equation_8, equation_9),
        ("cumulative", equation_8, equation_8),
        ("constraint", equation_9, equation_9),
    ],
)
def test_equation_7_and_either_operator_alone(rule, among, last):
    views = np.random.default_rng(0).uniform(0, 3, (10, 4))
    fused = opinion(views[0])
    for view in views[1:9]:
        fused = among(fused, opinion(view))
    assert opinion(view_fusion(grid_layout(), rule).views(views)) == pytest.approx(last(fused, opinion(views[9])))
    assert np.array_equal(
        view_fusion(grid_layout(), rule).slices(views[None]), view_fusion(grid_layout(), rule).views(views)
    )


def test_proposition_1():
    rng, tried = np.random.default_rng(1), 0
    for _ in range(500):
        u = rng.uniform(0.01, 0.4)
        m, n = (1 - u) * rng.dirichlet(np.ones(4), 2)
        agreed = (m * n).argmax()
        others = np.arange(4) != agreed
        if (u * np.abs(m + n - (m + n)[agreed]) < (m * n)[agreed] - m * n)[others].all():
            tried += 1
            assert constraint(evidence_of(m, u), evidence_of(n, u)).argmax() == agreed
    assert tried > 100


@given(evidence(4), evidence(4))
def test_proposition_2(m, n):
    assume(n.sum() > 1e-3)
    for scale in (1, 0.1, 1e-3, 1e-9):
        um, un = uncertainty(m), uncertainty(n * scale)
        loss = belief(m) - belief(constraint(m, n * scale))
        assert (loss <= belief(m) * (1 + um) / (1 / (1 - un) + um) + 1e-12).all()  # Eq. 25
    assert loss == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [0, 1e-30, 1e20])
def test_finite_from_no_evidence_to_total_conflict_with_an_empty_class(rule, size):
    views = size * np.eye(4)[np.arange(10) % 2]
    rate = base_rate_of(np.array([5, 0, 3, 9]))
    fused = view_fusion(grid_layout(), rule).views(views)
    assert (concentration(fused, rate) > 0).all()
    assert probability(fused, rate).sum() == pytest.approx(1)


@pytest.mark.parametrize("rule", RULES)
def test_shapley_is_the_mean_gain_over_all_orders(rule):
    views = np.random.default_rng(2).uniform(0, 5, (2, 5, 4))
    gains = np.zeros((5, 4))
    for order in permutations(range(5)):
        seen, before = np.zeros_like(views), PAPER_RATE
        for view in order:
            seen[:, view] = views[:, view]
            after = probability(view_fusion(grid_layout(2), rule).slices(seen), PAPER_RATE)
            gains[view] += (after - before) / 120
            before = after
    assert view_shares(views, PAPER_RATE, view_fusion(grid_layout(2), rule)) == pytest.approx(gains)


@given(evidence(3, 10, 4))
def test_shares_add_up_to_the_answer_and_a_silent_view_has_none(views):
    views[:, 4] = 0
    shares = view_shares(views, PAPER_RATE, HYBRID)
    assert PAPER_RATE + shares.sum(0) == pytest.approx(probability(HYBRID.slices(views), PAPER_RATE))
    assert shares[4] == pytest.approx(0, abs=1e-12)


def test_conflict_by_hand():
    # Probabilities (0.9, 0.1) and (0.1, 0.9), each with certainty 0.8: 0.8 * 0.8 * 0.8. The third view says nothing.
    views = np.array([[8.0, 0], [0, 8], [0, 0]])
    assert conflicts(views, np.array([0.5, 0.5])) == pytest.approx([0.256, 0.256, 0])
