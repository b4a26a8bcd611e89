"""Random surrogate trees of every kind of split, and rows that sit on their thresholds."""

from functools import cache

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from evogrove.components.surrogates.labelled_rows import LabelledRows, with_leaf_statistics
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import ABOVE_ALL, Among, Below, EachCategory, Leaf, Split
from evogrove.components.tables.expressions import (
    OPERATORS,
    Arithmetic,
    Indicator,
    Same,
    Value,
    WeightedSum,
)
from evogrove.components.tables.inference import infer_schema
from evogrove.components.targets.target import Classes, Numbers

_RNG = np.random.default_rng(0)
_GRID = [-1, 0, 0.1, 0.5, 1, 2, 3]
FRAME = pd.DataFrame(
    {
        'p,"q"': _RNG.choice([*_GRID, np.nan], 200),
        "a[0]": _RNG.integers(-1, 4, 200),
        "it's": _RNG.choice(["it's", "=1+1", "größe", None], 200),
        "label": _RNG.choice(["it's", "=1+1", "größe"], 200),
        "flag": _RNG.choice([True, False, None], 200),
        "code": _RNG.choice([1, 2.5, 7, np.nan], 200),
    }
)
SCHEMA = infer_schema(FRAME, categorical=["code"])
FRAME.loc[::17, "it's"] = "unseen"
ROWS = LabelledRows(
    SCHEMA.encode(FRAME), _RNG.integers(3, size=200), Classes(np.arange(3)), np.ones(200, bool)
)
_PAIRS = tuple(
    (a, SCHEMA.features[3].categories.index(name))
    for a, name in enumerate(SCHEMA.features[2].categories)
)

_values = st.sampled_from([Value(0), Value(1)])
_side = st.integers(0, 1)
_indicators = st.builds(Indicator, st.integers(2, 5), _side)
_arithmetic = st.recursive(
    _values,
    lambda parts: st.builds(Arithmetic, st.sampled_from(OPERATORS), parts, parts),
    max_leaves=4,
)
_sums = st.builds(
    WeightedSum,
    st.sampled_from([(1.0, -0.5), (1.0, 0.1)]),
    st.tuples(_values, _values | _indicators),
)
_tests = (
    st.builds(Below, _arithmetic | _sums, st.sampled_from([*map(float, _GRID), ABOVE_ALL]), _side)
    | st.just(Below(Same(2, 3, _PAIRS), 1.0))
    | st.builds(Among, st.integers(2, 5), st.sampled_from([(0,), (1,), (0, 1)]), _side)
)


def _splits(children):
    return st.builds(Split, _tests, st.tuples(children, children)) | st.builds(
        Split, st.just(EachCategory(2, 3)), st.tuples(*[children] * 3)
    )


_leaves = st.builds(Leaf, says=st.sampled_from([None, 0, 1, 2]))
trees = st.recursive(_leaves, _splits, max_leaves=12).map(
    lambda tree: with_leaf_statistics(tree, ROWS)
)
surrogates = st.builds(
    Surrogate,
    st.just(SCHEMA),
    st.sampled_from([np.array(["<b>x</b>", "it's", "=1+1"], object), np.array([3, 5, 8])]).map(
        Classes
    ),
    trees,
)


@cache
def dated_tree():
    """A regression tree on every part of a date, and its rows, which start before 1970."""
    days = pd.date_range("1969-07-01", periods=300, freq="29h")
    rows = pd.DataFrame({"day": days.strftime("%d.%m.%Y %H:%M")})
    rows.loc[::40, "day"] = None
    schema = infer_schema(rows)
    cuts = {"date": 10.3, "month": 5.5, "weekday": 6.5, "hour": 11.5}
    assert {feature.date_part for feature in schema.features} == set(cuts)
    tree = Leaf()
    for position, feature in enumerate(schema.features):
        tree = Split(Below(Value(position), cuts[feature.date_part], position % 2), (tree, tree))
    labelled = LabelledRows(schema.encode(rows), _RNG.random(300), Numbers(), np.ones(300, bool))
    return Surrogate(schema, labelled.target, with_leaf_statistics(tree, labelled)), rows
