"""Makes a searched tree easier to read: fewer splits, shorter formulas and round thresholds.

No step changes the prediction for a real training row.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evogrove.components.surrogates.labelled_rows import LabelledRows, predict_encoded
from evogrove.components.surrogates.tree import ABOVE_ALL, Among, Below, Leaf, Split, Tree, leaves
from evogrove.components.tables.expressions import (
    Arithmetic,
    Expression,
    Value,
    WeightedSum,
    evaluate,
    occurrences,
    parts,
    with_part,
)
from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.targets.target import Target

_MAX_SYNTHETIC_MOVED = 0.005
"""The share of a node's synthetic rows that may change sides when its threshold is rounded."""


def simplify(tree: Tree, X: np.ndarray, target: Target, inside: np.ndarray | None = None) -> Tree:
    """Replace a split by one of its subtrees wherever that changes no prediction for `X`.

    That removes dead branches, twin leaves and repeated conditions alike. `inside` masks the rows
    that reach this subtree.
    """
    if isinstance(tree, Leaf):
        return tree
    inside = np.ones(len(X), bool) if inside is None else inside
    branches = tree.test.branches(X)
    children = tuple(
        simplify(child, X, target, inside & (branches == branch))
        for branch, child in enumerate(tree.children)
    )
    by_child = np.array([predict_encoded(child, X, target)[inside] for child in children])
    predictions = by_child[branches[inside], np.arange(by_child.shape[1])]
    for branch in np.argsort([len(leaves(child)) for child in children], kind="stable"):
        if (by_child[branch] == predictions).all():
            return children[int(branch)]
    return Split(tree.test, children)


def tidy_tests(tree: Tree, rows: LabelledRows, inside: np.ndarray | None = None) -> Tree:
    """Round the thresholds, and list the smaller group of categories in each test.

    At a node where no row has a missing value, future ones are sent to the larger side. `inside`
    masks the rows that reach this subtree.
    """
    if isinstance(tree, Leaf):
        return tree
    inside = np.ones(len(rows.X), bool) if inside is None else inside
    test, children = tidy_split(tree, rows, inside)
    branches = test.branches(rows.X)
    tidied = (tidy_tests(child, rows, inside & (branches == n)) for n, child in enumerate(children))
    return Split(test, tuple(tidied))


def tidy_split(split: Split, rows: LabelledRows, inside: np.ndarray) -> Split:
    """Tidy one split's test, and leave its subtrees as they are."""
    test, children = split
    if isinstance(test, Below | Among):
        expression = test.expression if isinstance(test, Below) else Value(test.feature)
        values = evaluate(expression, rows.X)[inside]
        if isinstance(test, Below) and test.threshold < ABOVE_ALL:
            threshold = _short_threshold(test.threshold, values, rows.real[inside])
            test = replace(test, threshold=threshold)
        if len(values) and not np.isnan(values).any():
            test = replace(test, missing=int(test.branches(rows.X)[inside].mean() > 0.5))
        if isinstance(test, Among):
            others = np.setdiff1d(values[~np.isnan(values)], test.codes).astype(int).tolist()
            if 0 < len(others) < len(test.codes) and OTHER not in others:
                test = Among(test.feature, tuple(others), 1 - test.missing)
                children = children[::-1]
    return Split(test, children)


def _short_threshold(threshold: float, values: np.ndarray, real: np.ndarray) -> float:
    """Return the shortest threshold that moves no real row, and hardly any synthetic one."""
    below, above = values < threshold, values >= threshold
    if not below.any() or not above.any():
        return threshold
    slack = int(_MAX_SYNTHETIC_MOVED * np.count_nonzero(~real))
    low = max(
        np.sort(values[below])[::-1][min(slack, below.sum() - 1)],
        values[below & real].max(initial=-np.inf),
    )
    high = min(
        np.sort(values[above])[min(slack, above.sum() - 1)],
        values[above & real].min(initial=np.inf),
    )
    return shortest_between(float(low), float(high), threshold)


def shortest_between(low: float, high: float, near: float) -> float:
    """Return the number in (`low`, `high`] with the fewest digits, and closest to `near`."""
    if not math.isfinite(high - low):
        return near
    if low < 0 <= high:
        return 0.0
    magnitude = math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(-magnitude, 17 - magnitude):
        nearest = round(near, digits)
        candidates = (round(nearest + step * 10.0**-digits, digits) for step in (0, -1, 1))
        if in_range := [number for number in candidates if low < number <= high]:
            return min(in_range, key=lambda number: abs(number - near))
    return near


def shorten_formulas(tree: Tree, X: np.ndarray) -> Tree:
    """Shorten each formula as far as no row of `X` changes sides: `a + a < 0` becomes `a < 0`."""
    if isinstance(tree, Leaf):
        return tree
    test, children = tree
    branches = test.branches(X)
    if isinstance(test, Below):
        for expression in _shorter_expressions(test.expression):
            if shorter := _test_with_branches(expression, X, branches):
                return shorten_formulas(Split(shorter, children), X)
            if shorter := _test_with_branches(expression, X, 1 - branches):
                return shorten_formulas(Split(shorter, children[::-1]), X)
    shortened = (shorten_formulas(child, X[branches == n]) for n, child in enumerate(children))
    return Split(test, tuple(shortened))


def _shorter_expressions(expression: Expression) -> Iterator[Expression]:
    """Yield the expression without one of its parts, or with its repeated features collected."""
    if isinstance(expression, WeightedSum):
        for n in range(len(expression.terms)):
            weights = expression.weights[:n] + expression.weights[n + 1 :]
            terms = expression.terms[:n] + expression.terms[n + 1 :]
            if len(terms) > 1:
                yield WeightedSum(weights, terms)
            elif isinstance(terms[0], Value):
                yield terms[0]
    elif isinstance(expression, Arithmetic):
        features = list(occurrences(expression))
        yield from map(Value, dict.fromkeys(features))
        for path, part in parts(expression):
            for _, operand in list(parts(part))[1:]:
                yield with_part(expression, path, operand)
        coefficients = _coefficients(expression) or Counter()
        nonzero = {term: float(weight) for term, weight in coefficients.items() if weight}
        if 1 < len(nonzero) < len(features):
            yield WeightedSum(tuple(nonzero.values()), tuple(nonzero))


def _coefficients(expression: Expression) -> Counter[Value] | None:
    """Return each feature's coefficient, or None unless the expression only adds and subtracts."""
    if isinstance(expression, Value):
        return Counter([expression])
    if not isinstance(expression, Arithmetic) or expression.operator not in ("+", "-"):
        return None
    left, right = _coefficients(expression.left), _coefficients(expression.right)
    if left is None or right is None:
        return None
    if expression.operator == "+":
        left.update(right)
    else:
        left.subtract(right)
    return left


def _test_with_branches(
    expression: Expression, X: np.ndarray, branches: np.ndarray
) -> Below | None:
    """Return a test of `expression` that sends the rows down these `branches`, if there is one."""
    values = evaluate(expression, X)
    missing = np.isnan(values)
    above = values[(branches == 1) & ~missing]
    if not len(above) or not np.isfinite(above.min()):
        return None
    test = Below(expression, float(above.min()), int(branches[missing].all()))
    return test if (test.branches(X) == branches).all() else None
