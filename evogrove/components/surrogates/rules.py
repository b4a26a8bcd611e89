"""Splits and rules in the user's own column names, categories and units."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text, significant_digits
from evogrove.components.surrogates.expressions import (
    Arithmetic,
    Expression,
    Indicator,
    Same,
    Value,
    WeightedSum,
    occurrences,
)
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import (
    ABOVE_ALL,
    Among,
    Below,
    EachCategory,
    Leaf,
    Split,
    Test,
    Tree,
    features_of,
    leaf_positions,
    nodes,
)
from evogrove.components.tables.parsing.dates import day_text
from evogrove.components.tables.schema import Schema

Turn = tuple[Test, int]
"""A test, and the branch taken at it."""
ScoreNames = Mapping[Expression, str]
"""What to call weighted sums whose points are shown elsewhere."""
_SIGNS = {"+": "+", "-": "−", "*": "×", "/": "÷"}


@dataclass(frozen=True)
class Rule:
    """The way to one leaf. `number` counts from 1; `outcome` is the prediction in words."""

    number: int
    conditions: tuple[str, ...]
    prediction: object
    leaf: Leaf
    outcome: str = ""

    @cached_property
    def condition(self) -> str:
        return " and ".join(self.conditions) or "always"

    def __str__(self) -> str:
        return f"IF {self.condition} THEN {self.outcome or value_text(self.prediction)}"


def rules(surrogate: Surrogate, scores: ScoreNames | None = None) -> list[Rule]:
    pairs = zip(_ways(surrogate.tree, ()), surrogate.leaf_predictions.tolist(), strict=True)
    return [
        Rule(
            number,
            conditions(turns, surrogate.schema, scores),
            prediction,
            leaf,
            _outcome(surrogate, prediction),
        )
        for number, ((turns, leaf), prediction) in enumerate(pairs, start=1)
    ]


def leaf_conditions(tree: Tree, schema: Schema) -> list[str]:
    return [" and ".join(conditions(turns, schema)) or "always" for turns, _ in _ways(tree, ())]


def rules_of_rows(surrogate: Surrogate, frame: pd.DataFrame) -> list[Rule]:
    """Each row's rule, which also names a gap in a column that had none in training."""
    schema, used = surrogate.schema, surrogate.used_features
    X = schema.encode(frame)

    @cache
    def worded(gaps: tuple[bool, ...]) -> list[Rule]:
        names = {schema.features[n].column.name for n in compress(used, gaps)}
        columns = (replace(c, incomplete=c.incomplete or c.name in names) for c in schema.columns)
        return rules(replace(surrogate, schema=Schema(tuple(columns))))

    pairs = zip(np.isnan(X[:, used]).tolist(), leaf_positions(surrogate.tree, X), strict=True)
    return [worded(tuple(gaps))[leaf] for gaps, leaf in pairs]


def _outcome(surrogate: Surrogate, prediction: Any) -> str:
    subject = surrogate.subject
    if subject.is_probability:
        return (
            f"the probability of {subject.named(subject.of_class)} is {number_text(prediction, 3)}"
        )
    if surrogate.classes is None:
        said = surrogate.leaf_predictions
        digits = significant_digits(np.abs(said).max(), np.ptp(said) / 4)
        return subject.named(number_text(prediction, digits))
    return subject.named(value_text(prediction))


def conditions(
    turns: Sequence[Turn], schema: Schema, scores: ScoreNames | None = None
) -> tuple[str, ...]:
    """One condition per thing tested: repeated tests of it become a range or a set."""
    grouped: dict[object, list[Turn]] = {}
    for test, branch in turns:
        grouped.setdefault(test.expression if isinstance(test, Below) else test.feature, []).append(
            (test, branch)
        )
    texts = []
    for group in grouped.values():
        test = group[0][0]
        text = (
            _range_text(group, schema, scores or {})
            if isinstance(test, Below)
            else _set_text(group, schema)
        )
        takes_missing = all(getattr(test, "missing", 0) == branch for test, branch in group)
        if (
            takes_missing
            and (gaps := _with_gaps(test, schema))
            and not text.endswith(" is missing")
        ):
            text = f"({text} or {' or '.join(gaps)} is missing)"
        texts.append(text)
    return tuple(texts)


def _with_gaps(test: Test, schema: Schema) -> list[str]:
    """The test's features for which the training rows had a missing value to place."""
    features = (schema.features[feature] for feature in dict.fromkeys(features_of(test)))
    return [
        feature.name
        for feature in features
        if feature.column.incomplete
        and not feature.word
        and not (isinstance(test, Below) and feature.categories)
    ]


def value_text(value: object) -> str:
    """For a table's cell. Whole numbers keep all digits, so that no two classes look alike."""
    if not isinstance(value, float):
        return str(value)
    return number_text(value, None if value.is_integer() else 6, commas=False)


def score_names(tree: Tree) -> dict[Expression, str]:
    tests = (node.test for _, node in nodes(tree) if isinstance(node, Split))
    found = dict.fromkeys(test.expression for test in tests if isinstance(test, Below))
    sums = (expression for expression in found if isinstance(expression, WeightedSum))
    return {expression: f"score {number}" for number, expression in enumerate(sums, start=1)}


def points(score: Expression, schema: Schema) -> list[tuple[str, str]]:
    """A weighted sum's terms, each with the points that it adds."""
    assert isinstance(score, WeightedSum)
    return [
        (
            f"per unit of {text}" if isinstance(term, Value) else f"if {text[1:-1]}",
            f"{'−' if weight < 0 else '+'}{number_text(abs(weight))}",
        )
        for weight, term in zip(score.weights, score.terms, strict=True)
        for text in [expression_text(term, schema)]
    ]


def points_lines(tree: Tree, schema: Schema) -> Iterator[str]:
    for score, name in score_names(tree).items():
        yield f"The points of {name}:"
        yield from (f"  {worth} {term}" for term, worth in points(score, schema))


def expression_text(expression: Expression, schema: Schema, nested: bool = False) -> str:
    features = schema.features
    match expression:
        case Value(feature):
            return features[feature].name
        case Indicator(feature, code):
            return f"[{features[feature].name} is {features[feature].categories[code]}]"
        case Same(left, right, _):
            return f"[{features[left].name} = {features[right].name}]"
        case WeightedSum(weights, terms):
            text = "".join(
                f" {'−' if weight < 0 else '+'} "
                f"{'' if abs(weight) == 1 else number_text(abs(weight)) + ' × '}"
                + expression_text(term, schema)
                for weight, term in zip(weights, terms, strict=True)
            )
            return text.removeprefix(" + ").strip()
        case Arithmetic(operator, left_side, right_side):
            a, b = (
                expression_text(side, schema, nested=not _binds_tighter(side, operator, on_left))
                for side, on_left in ((left_side, True), (right_side, False))
            )
            return f"({a} {_SIGNS[operator]} {b})" if nested else f"{a} {_SIGNS[operator]} {b}"


def _binds_tighter(operand: Expression, operator: str, on_left: bool) -> bool:
    inner = isinstance(operand, Arithmetic) and operand.operator in "*/"
    outer = operator in "*/"
    return inner > outer or (inner == outer and on_left)


def _ways(tree: Tree, turns: tuple[Turn, ...]) -> Iterator[tuple[tuple[Turn, ...], Leaf]]:
    if isinstance(tree, Leaf):
        yield turns, tree
    else:
        for branch, child in enumerate(tree.children):
            yield from _ways(child, (*turns, (tree.test, branch)))


def _range_text(turns: list[Turn], schema: Schema, scores: ScoreNames) -> str:
    tests = [(test, branch) for test, branch in turns if isinstance(test, Below)]
    expression = tests[0][0].expression
    high = min((test.threshold for test, branch in tests if branch == 0), default=math.inf)
    low = max((test.threshold for test, branch in tests if branch == 1), default=-math.inf)
    if isinstance(expression, Same):
        left, right = (schema.features[feature].name for feature in occurrences(expression))
        return f"{left} {'=' if low > 0 else '≠'} {right}"
    is_date = (
        isinstance(expression, Value) and schema.features[expression.feature].date_part == "date"
    )
    name = scores.get(expression) or expression_text(expression, schema)
    show = day_text if is_date else number_text
    if low >= high or low >= ABOVE_ALL:
        return f"{name} is missing"
    if high >= ABOVE_ALL:
        if low == -math.inf:
            return f"{name} is known"
        return f"{name} {'≥' if _bound(low) == low else '>'} {show(_bound(low))}"
    below = f"{name} {'<' if _bound(high) == high else '≤'} {show(_bound(high))}"
    if low == -math.inf:
        return below
    return f"{show(_bound(low))} {'≤' if _bound(low) == low else '<'} {below}"


def _bound(threshold: float) -> float:
    """The round number that a threshold is just above, or else the threshold."""
    under = math.nextafter(threshold, -math.inf)
    return under if len(repr(under)) < len(repr(threshold)) - 4 else threshold


def _set_text(turns: list[Turn], schema: Schema) -> str:
    included: set[int] | None = None
    excluded: set[int] = set()
    for test, branch in turns:
        assert isinstance(test, Among | EachCategory)
        feature = schema.features[test.feature]
        if isinstance(test, Among) and branch == 1:
            excluded |= set(test.codes)
        else:
            codes = set(test.codes) if isinstance(test, Among) else {branch}
            included = codes if included is None else included & codes
    if feature.word:
        holds = 1 not in excluded if included is None else 1 in included
        return feature.name if holds else f'{feature.column.name} does not contain "{feature.word}"'
    named = [
        feature.categories[code]
        for code in sorted(excluded if included is None else included - excluded)
    ]
    if not named:
        return f"{feature.name} is {'known' if included is None else 'missing'}"
    quoted = (f'"{name}"' if "," in name else name for name in named)
    listed = named[0] if len(named) == 1 else "{" + ", ".join(quoted) + "}"
    return (
        f"{feature.name} is "
        f"{'not ' if included is None else ''}{'in ' if len(named) > 1 else ''}{listed}"
    )
