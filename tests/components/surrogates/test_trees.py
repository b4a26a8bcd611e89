import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.methods.row_by_row import RowByRowFidelity
from evogrove import InputError
from evogrove.components.base.number_text import number_text
from evogrove.components.drawing.diagram import Card
from evogrove.components.surrogates.labelled_rows import predict_encoded
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.picture import tree_card
from evogrove.components.surrogates.rules import (
    conditions,
    points_lines,
    score_names,
)
from evogrove.components.surrogates.search.bitsets import FoldFidelity
from evogrove.components.surrogates.search.finishing import (
    shorten_formulas,
    shortest_between,
    simplify,
    tidy_tests,
)
from evogrove.components.surrogates.search.kernels import PREDICTION_COST
from evogrove.components.surrogates.search.rows import SearchRows
from evogrove.components.surrogates.search.splitter import Splitter
from evogrove.components.surrogates.search.thesis_breeding import ThesisBreeder
from evogrove.components.surrogates.tree import (
    ABOVE_ALL,
    Among,
    Below,
    EachCategory,
    Leaf,
    Split,
    complexity,
    leaves,
)
from evogrove.components.tables.expression_text import expression_text
from evogrove.components.tables.expressions import Arithmetic, Indicator, Value, WeightedSum
from evogrove.components.targets.target import Numbers
from tests.surrogate_trees import FRAME, ROWS, SCHEMA, surrogates, trees


def assert_same_predictions(tree, other):
    np.testing.assert_array_equal(
        predict_encoded(tree, ROWS.X, ROWS.target), predict_encoded(other, ROWS.X, ROWS.target)
    )


def test_bitsets_score_as_row_by_row_python_does():
    arguments = (ROWS.X, ROWS.y, 3, np.array_split(np.random.default_rng(0).permutation(200), 3))
    fast, plain = FoldFidelity(*arguments), RowByRowFidelity(*arguments)
    breeder = ThesisBreeder(
        ROWS.X, SCHEMA.category_counts, fast, [1] * 6, True, np.inf, random.Random(0)
    )
    for tree in breeder.first_trees(80):
        assert fast(tree) == pytest.approx(plain(tree))


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_split_kernel_finds_what_trying_every_split_finds(seed, regression):
    y = np.random.default_rng(seed).integers(3, size=200)
    rows = replace(ROWS, y=y * 1.0, target=Numbers()) if regression else replace(ROWS, y=y)
    data = SearchRows(rows, SCHEMA.category_counts, [1] * 6)
    children = (Split(Among(3, (0,)), (Leaf(), Leaf())), Leaf())

    def score(tree):
        counts = data.statistics(tree)
        if regression:
            return (counts[:, 0] ** 2 / np.maximum(counts[:, 1], 1)).sum()
        rewards = counts - PREDICTION_COST * counts.sum(axis=1)[:, None]
        return (data.class_weights * rewards).max(axis=1).sum()

    tests = [
        Below(Value(f), t, m)
        for f in (0, 1)
        for t in (0, 0.1, 0.5, 1, 2, 3, ABOVE_ALL)
        for m in (0, 1)
    ]
    tests += [Among(4, codes, m) for codes in ((0,), (1,), (0, 1)) for m in (0, 1)]
    best = max(
        score(Split(test, order))
        for test, order in itertools.product(tests, (children, children[::-1]))
    )
    splitter = Splitter(data, np.arange(200), children, smoothing=0.0)
    scored = splitter.best_feature(np.array([0, 1, 4]))
    assert scored.score == pytest.approx(best)
    assert score(scored.split) == pytest.approx(best)


@given(trees)
def test_simplifying_and_rounding_keep_predictions(tree):
    simple = simplify(tidy_tests(tree, ROWS), ROWS.X, ROWS.target)
    assert_same_predictions(simple, tree)
    assert complexity(simple) <= complexity(tree)


def test_dead_branches_twin_leaves_and_repeats_go():
    a, b = Leaf((1, 0, 0)), Leaf((0, 1, 0))

    def below(threshold, *children):
        return Split(Below(Value(1), threshold), children)

    for bloated in (
        below(2, below(3, a, b), b),
        below(2, below(0, a, a), b),
        below(1, a, below(2, a, b)),
    ):
        assert simplify(bloated, ROWS.X, ROWS.target) == below(2, a, b)


@given(st.floats(-1e9, 1e9), st.floats(1e-6, 1e6))
def test_a_short_threshold_stays_in_its_gap(low, gap):
    assert low < shortest_between(low, low + gap, low + gap) <= low + gap


def test_thresholds_are_as_short_as_can_be():
    assert [
        shortest_between(*gap, gap[1])
        for gap in ((0.4371, 0.52), (126, 131), (-3, 2), (1.231, 1.239))
    ] == [0.5, 130, 0, 1.239]


@given(surrogates)
def test_a_surrogate_survives_json(model):
    loaded = Surrogate.from_json(model.to_json())
    assert loaded.tree == model.tree
    assert loaded.predict(FRAME).tolist() == model.predict(FRAME).tolist()
    for bad, version in [
        (model.to_json()[:-40], 4),
        (model.to_json().replace('"version": 4', '"version": 5'), 5),
    ]:
        with pytest.raises(InputError, match=f"version {version}"):
            Surrogate.from_json(bad)


def test_complexity_is_counted_strictly():
    product = Arithmetic("*", Value(0), Value(0))
    tests = [
        Below(Value(0), 1),
        Below(product, 0),
        Below(WeightedSum((1, 2), (Value(0), Value(1))), 0),
        Among(2, (0, 1, 2, 3)),
        Among(2, (0, 1, 2, 3, 4)),
    ]
    assert [complexity(Split(test, (Leaf(), Leaf()))) for test in tests] == [1, 2, 2, 1, 2]
    many_way = Split(EachCategory(2, 3), (Leaf(),) * 3)
    assert (complexity(many_way), len(leaves(many_way))) == (1, 3)


def test_rules_merge_conditions_and_bracket_only_where_needed():
    steps = [(Below(Value(1), 3), 0), (Below(Value(0), 2, missing=0), 0), (Below(Value(1), 1), 1)]
    assert conditions(steps, SCHEMA) == ("1 ≤ a[0] < 3", '(p,"q" < 2 or p,"q" is missing)')
    a, difference = Value(1), Arithmetic("-", Value(1), Value(1))
    assert (
        expression_text(Arithmetic("-", difference, Arithmetic("/", a, difference)), SCHEMA)
        == "a[0] − a[0] − a[0] ÷ (a[0] − a[0])"
    )


@pytest.mark.parametrize(
    ("test", "lines"),
    [
        (Below(Value(0), 2, missing=1), ["if missing: no"]),
        (Below(Value(1), 2, missing=0), ["if missing: yes"]),
        (Below(Value(0), 2, missing=0), []),
        (Below(Value(0), ABOVE_ALL), []),
    ],
)
def test_a_diagram_places_missing_values_unless_its_question_does(test, lines):
    tree = Split(test, (Leaf(), Leaf()))
    card = tree_card(tree, SCHEMA, itertools.repeat(Card("leaf")), all_gaps=True)
    assert card.details == lines


@pytest.mark.parametrize(
    ("number", "digits", "text"),
    [
        (59980.0, None, "59,980"),
        (59984.2, 4, "59,980"),
        (2024, None, "2024"),
        (0.00001234, 2, "0.000012"),
        (-1234567.5, None, "-1,234,567.5"),
        (-0.0, None, "0"),
    ],
)
def test_numbers_are_written_as_people_do(number, digits, text):
    assert number_text(number, digits) == text


@given(st.floats(allow_nan=False))
def test_a_threshold_as_written_is_exact(number):
    assert float(number_text(number).replace(",", "")) == number


def test_a_formula_that_repeats_a_column_becomes_plain():
    doubled = Split(Below(Arithmetic("+", Value(1), Value(1)), 0), (Leaf(says=0), Leaf(says=1)))
    assert conditions([(shorten_formulas(doubled, ROWS.X).test, 0)], SCHEMA) == ("a[0] < 0",)


@given(trees)
def test_shortening_formulas_keeps_predictions(tree):
    assert_same_predictions(shorten_formulas(tree, ROWS.X), tree)


def test_a_weighted_sum_is_a_points_table():
    test = Below(WeightedSum((1.0, -9.8), (Value(0), Indicator(4, 1))), -3, missing=0)
    tree = Split(test, (Leaf(), Leaf()))
    assert conditions([(test, 0)], SCHEMA, score_names(tree)) == (
        '(score 1 < -3 or p,"q" is missing)',
    )
    assert list(points_lines(tree, SCHEMA))[1:] == [
        '  +1 per unit of p,"q"',
        "  −9.8 if flag is true",
    ]
