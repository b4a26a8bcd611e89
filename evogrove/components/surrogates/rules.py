"""Puts splits and rules into words, with the user's own column names, categories and units."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, cast

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text, significant_digits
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
from evogrove.components.tables.expression_text import expression_text, sign_text
from evogrove.components.tables.expressions import Expression, Same, Value, WeightedSum
from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.tables.parsing.dates import day_text
from evogrove.components.tables.schema import Column, Feature, Schema

Turn = tuple[Test, int]
"""A test, and the branch taken at it."""
ScoreNames = Mapping[Expression, str]
"""Short names, such as "score 1", for weighted sums whose terms are listed elsewhere."""


@dataclass(frozen=True)
class Rule:
    """The path to one leaf, as an IF-THEN rule.

    `number` counts from 1, and `outcome` is the prediction in words.
    """

    number: int
    conditions: tuple[str, ...]
    prediction: object
    leaf: Leaf
    outcome: str

    @cached_property
    def condition(self) -> str:
        return " and ".join(self.conditions) or "always"

    def __str__(self) -> str:
        return f"IF {self.condition} THEN {self.outcome}"


class Condition(NamedTuple):
    """A condition in words.

    `asks` tells a comparison of values from "x is missing" and "x is known". `or_missing` names
    the features whose missing values also meet the condition.
    """

    clause: str
    asks: Literal["value", "missing", "known"] = "value"
    or_missing: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        if not self.or_missing:
            return self.clause
        return f"{self.clause} or {' or '.join(self.or_missing)} is missing"


def rules(surrogate: Surrogate, scores: ScoreNames | None = None) -> list[Rule]:
    """Return one rule for each leaf, in order."""
    pairs = zip(paths_to_leaves(surrogate.tree), surrogate.leaf_predictions.tolist(), strict=True)
    return [
        Rule(
            number,
            conditions(path, surrogate.schema, scores),
            prediction,
            leaf,
            _outcome(surrogate, prediction),
        )
        for number, ((path, leaf), prediction) in enumerate(pairs, start=1)
    ]


def leaf_conditions(tree: Tree, schema: Schema) -> list[str]:
    """Return the whole condition of each leaf, in order."""
    paths = [path for path, _ in paths_to_leaves(tree)]
    return [" and ".join(conditions(path, schema)) or "always" for path in paths]


def rules_of_rows(surrogate: Surrogate, frame: pd.DataFrame) -> list[Rule]:
    """Return the rule that each row falls under.

    If the row lacks a value or has a new category, its rule is worded to hold for that too.
    """
    schema, X = surrogate.schema, surrogate.schema.encode(frame)
    features = [(n, schema.features[n]) for n in surrogate.used_features]

    @cache
    def rules_for(missing: frozenset[str], unseen: frozenset[str]) -> list[Rule]:
        def widened(column: Column) -> Column:
            incomplete = column.incomplete or column.name in missing
            unlisted = 1.0 if column.name in unseen else column.unlisted
            return replace(column, incomplete=incomplete, unlisted=unlisted)

        return rules(replace(surrogate, schema=Schema(tuple(map(widened, schema.columns)))))

    def rule_of(row: np.ndarray, leaf: int) -> Rule:
        missing = frozenset(f.column.name for n, f in features if np.isnan(row[n]))
        unseen = frozenset(f.column.name for n, f in features if f.categories and row[n] == OTHER)
        return rules_for(missing, unseen)[leaf]

    return list(map(rule_of, X, leaf_positions(surrogate.tree, X)))


def _outcome(surrogate: Surrogate, prediction: object) -> str:
    subject = surrogate.subject
    if subject.is_probability:
        probability = number_text(cast(float, prediction), 3)
        return f"the probability of {subject.named(subject.of_class)} is {probability}"
    if surrogate.classes is None:
        predictions = surrogate.leaf_predictions
        digits = significant_digits(np.abs(predictions).max(), np.ptp(predictions) / 4)
        return subject.named(number_text(cast(float, prediction), digits))
    return subject.named(value_text(prediction))


def conditions(
    path: Sequence[Turn], schema: Schema, scores: ScoreNames | None = None
) -> tuple[str, ...]:
    """Put a path into words, with one condition for each feature or formula that it tests."""
    known = known_columns(path, schema)
    merged = [merged_condition(group, schema, scores or {}, known) for group in by_subject(path)]
    return tuple(f"({each.text})" if each.or_missing else each.text for each in merged)


def by_subject(path: Sequence[Turn]) -> list[list[Turn]]:
    """Group a path's turns by the feature or the formula that they test."""
    groups: dict[Expression | int, list[Turn]] = {}
    for test, branch in path:
        tested = test.expression if isinstance(test, Below) else test.feature
        groups.setdefault(tested, []).append((test, branch))
    return list(groups.values())


def takes_missing(turn: Turn) -> bool:
    test, branch = turn
    return branch == (0 if isinstance(test, EachCategory) else test.missing)


def known_columns(path: Sequence[Turn], schema: Schema) -> set[str]:
    """Name the columns that cannot be missing in a row that takes this path."""
    turns = (turn for turn in path if not takes_missing(turn))
    return {each.column.name for test, _ in turns for each in incomplete_features(test, schema)}


def merged_condition(
    group: Sequence[Turn], schema: Schema, scores: ScoreNames, known: Collection[str] = ()
) -> Condition:
    """Merge tests of the same feature or formula into one range, or one set of categories.

    The `known` columns cannot be missing here.
    """
    first_test = group[0][0]
    if isinstance(first_test, Below):
        condition = _range_condition(group, schema, scores)
    else:
        condition = _set_condition(group, schema)
    if not all(map(takes_missing, group)) or condition.asks == "missing":
        return condition
    found = incomplete_features(first_test, schema)
    return condition._replace(or_missing=tuple(f.name for f in found if f.column.name not in known))


def incomplete_features(test: Test, schema: Schema) -> tuple[Feature, ...]:
    """List the test's features that had missing values in training.

    Words, and categories inside a formula, are left out: there a missing value counts as 0.
    """
    features = (schema.features[feature] for feature in dict.fromkeys(features_of(test)))
    return tuple(
        feature
        for feature in features
        if feature.column.incomplete
        and not feature.word
        and not (isinstance(test, Below) and feature.categories)
    )


def value_text(value: object) -> str:
    """Format a label or a number. Whole numbers keep all digits, so no two classes look alike."""
    if not isinstance(value, float):
        return str(value)
    return number_text(value, None if value.is_integer() else 6, commas=False)


def score_names(tree: Tree) -> dict[Expression, str]:
    """Name the tree's weighted sums "score 1", "score 2" and so on."""
    tests = (node.test for _, node in nodes(tree) if isinstance(node, Split))
    expressions = dict.fromkeys(test.expression for test in tests if isinstance(test, Below))
    sums = (expression for expression in expressions if isinstance(expression, WeightedSum))
    return {expression: f"score {number}" for number, expression in enumerate(sums, start=1)}


def points(score: Expression, schema: Schema) -> list[tuple[str, str]]:
    """Return a weighted sum as a scorecard, with entries such as ("per unit of age", "+2")."""
    assert isinstance(score, WeightedSum)
    entries = []
    for weight, term in zip(score.weights, score.terms, strict=True):
        feature = schema.features[term.feature]
        if isinstance(term, Value):
            text = f"per unit of {feature.name}"
        else:
            text = f"if {feature.name} is {feature.categories[term.code]}"
        entries.append((text, sign_text(weight) + number_text(abs(weight))))
    return entries


def points_lines(tree: Tree, schema: Schema) -> Iterator[str]:
    """Yield the scorecards of all the tree's weighted sums, as lines of text."""
    for score, name in score_names(tree).items():
        yield f"The points of {name}:"
        yield from (f"  {amount} {term}" for term, amount in points(score, schema))


def paths_to_leaves(
    tree: Tree, path: tuple[Turn, ...] = ()
) -> Iterator[tuple[tuple[Turn, ...], Leaf]]:
    if isinstance(tree, Leaf):
        yield path, tree
    else:
        for branch, child in enumerate(tree.children):
            yield from paths_to_leaves(child, (*path, (tree.test, branch)))


def _range_condition(group: Sequence[Turn], schema: Schema, scores: ScoreNames) -> Condition:
    tests = [(test, branch) for test, branch in group if isinstance(test, Below)]
    expression = tests[0][0].expression
    high = min((test.threshold for test, branch in tests if branch == 0), default=math.inf)
    low = max((test.threshold for test, branch in tests if branch == 1), default=-math.inf)
    features = schema.features
    if isinstance(expression, Same):
        left, right = features[expression.left].name, features[expression.right].name
        return Condition(f"{left} {'=' if low > 0 else '≠'} {right}")
    name = scores.get(expression) or expression_text(expression, schema)
    if low >= high or low >= ABOVE_ALL:
        return Condition(f"{name} is missing", asks="missing")
    has_low, has_high = low > -math.inf, high < ABOVE_ALL
    if not has_low and not has_high:
        return Condition(f"{name} is known", asks="known")

    is_date = isinstance(expression, Value) and features[expression.feature].date_part == "date"
    show = day_text if is_date else number_text
    lower, upper = _round_bound(low), _round_bound(high)
    if not has_high:
        return Condition(f"{name} {'≥' if lower == low else '>'} {show(lower)}")
    below = f"{name} {'<' if upper == high else '≤'} {show(upper)}"
    if not has_low:
        return Condition(below)
    return Condition(f"{show(lower)} {'≤' if lower == low else '<'} {below}")


def _round_bound(threshold: float) -> float:
    """Return the float just below a threshold if it is much shorter, and else the threshold.

    That lets "x < 0.5000000000000001" be written as "x ≤ 0.5".
    """
    previous = math.nextafter(threshold, -math.inf)
    return previous if len(repr(previous)) < len(repr(threshold)) - 4 else threshold


def _set_condition(group: Sequence[Turn], schema: Schema) -> Condition:
    included: set[int] | None = None  # None if the tests only rule categories out
    excluded: set[int] = set()
    for test, branch in group:
        assert isinstance(test, Among | EachCategory)
        feature = schema.features[test.feature]
        if isinstance(test, Among) and branch == 1:
            excluded |= set(test.codes)
        else:
            codes = set(test.codes) if isinstance(test, Among) else {branch}
            included = codes if included is None else included & codes

    if feature.word:  # its code is 1 where the text contains the word
        contains = 1 not in excluded if included is None else 1 in included
        if contains:
            return Condition(feature.name)
        return Condition(f'{feature.column.shown} does not contain "{feature.word}"')

    codes = excluded if included is None else included - excluded
    rest = set(range(len(feature.categories))) - codes
    is_shorter = len(rest) < len(codes) or (len(rest) == len(codes) and included is None)
    if rest and is_shorter and not feature.column.unlisted:  # so "is not No" becomes "is Yes"
        codes, included = rest, rest if included is None else None
    names = [feature.categories[code] for code in sorted(codes)]
    if included is None and not names:
        return Condition(f"{feature.name} is known", asks="known")
    # A category that is called "missing" reads the same, and needs no "or x is missing" after it.
    if included is not None and names in ([], ["missing"]):
        return Condition(f"{feature.name} is missing", asks="missing")
    verb = "is not" if included is None else "is"
    if len(names) == 1:
        return Condition(f"{feature.name} {verb} {names[0]}")
    listed = ", ".join(f'"{name}"' if "," in name else name for name in names)
    return Condition(f"{feature.name} {verb} in {{{listed}}}")
