"""The short rules of an answer cover exactly its leaves, in plain conditions."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import conditions, rules_of_rows
from evogrove.components.surrogates.short_rules import short_paths, who_gets_what
from evogrove.components.surrogates.tree import Among, Below, Leaf, Split
from evogrove.components.tables.expressions import Value, WeightedSum
from evogrove.components.tables.schema import Column, Schema
from evogrove.components.targets.target import Classes

SCHEMA = Schema(
    (
        Column("age", "number"),
        Column("debt", "number", incomplete=True),
        Column("plan", "category", categories=("a", "b", "c"), incomplete=True),
        Column("owns", "category", categories=("No", "Yes")),
    )
)
GRID = np.array(np.meshgrid(range(4), [0, 1, 2, 3, np.nan], [0, 1, 2, np.nan], [0, 1]))
X = GRID.reshape(4, -1).T
NO, YES = Leaf((9, 0), 9), Leaf((0, 1), 1)
SIDES = st.integers(0, 1)
TESTS = st.one_of(
    st.builds(Below, st.builds(Value, SIDES), st.sampled_from([0.5, 1.5, 2.5]), SIDES),
    st.builds(Among, st.integers(2, 3), st.sampled_from([(0,), (1,), (0, 1)]), SIDES),
)
TREES = st.recursive(st.sampled_from([NO, YES]), lambda t: st.builds(Split, TESTS, st.tuples(t, t)))


def model(tree):
    return Surrogate(SCHEMA, Classes(np.array(["no", "yes"])), tree)


@given(TREES)
def test_short_rules_change_no_answer(tree):
    surrogate, covered = model(tree), np.zeros(len(X), bool)
    for path in short_paths(surrogate, surrogate.leaf_predictions == "yes"):
        covered |= np.all([test.branches(X) == way for test, way in path], axis=0)
    assert (covered == (surrogate.answers(X)["prediction"] == "yes")).all()


def test_needless_conditions_go():
    tree = Split(Below(Value(0), 30), (YES, Split(Among(3, (0,)), (NO, YES))))
    assert who_gets_what(model(tree))[0] == ("yes", [("age < 30",), ("owns is Yes",)], [0, 2])


def test_conditions_are_plain_and_still_true_of_each_row():
    assert conditions([(Among(2, (0, 1), 0), 1)], SCHEMA) == ("plan is c",)
    total = Below(WeightedSum((1, 1), (Value(0), Value(1))), 5, missing=0)
    assert "missing" in conditions([(total, 0)], SCHEMA)[0]
    assert "missing" not in "".join(conditions([(Below(Value(1), 2), 0), (total, 0)], SCHEMA))
    rows = pd.DataFrame({"age": 1, "debt": 1, "plan": "a", "owns": ["Yes", "Shared"]})
    found = rules_of_rows(model(Split(Among(3, (0,)), (NO, YES))), rows)
    assert [rule.condition for rule in found] == ["owns is Yes", "owns is not No"]
