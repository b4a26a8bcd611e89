"""Turns a searched tree into one to read: fewer splits and short thresholds."""

import math
from dataclasses import replace

import numpy as np

from evogrove.components.surrogates.expressions import Value, evaluate
from evogrove.components.surrogates.labelled_rows import LabelledRows, predictions
from evogrove.components.surrogates.tree import ABOVE_ALL, Among, Below, Leaf, Split, Tree, leaves
from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.targets.target import Target

_SYNTHETIC_MOVED = 0.005


def simplify(tree: Tree, X: np.ndarray, target: Target, inside: np.ndarray | None = None) -> Tree:
    """Replace a split by one of its subtrees wherever that changes no prediction for `X`.

    That removes dead branches, twin leaves and repeated conditions alike.
    """
    if isinstance(tree, Leaf):
        return tree
    inside = np.ones(len(X), bool) if inside is None else inside
    taken = tree.test.branches(X)
    children = tuple(
        simplify(child, X, target, inside & (taken == n)) for n, child in enumerate(tree.children)
    )
    predicted = np.array([predictions(child, X, target)[inside] for child in children])
    own = predicted[taken[inside], np.arange(predicted.shape[1])]
    for position in np.argsort([len(leaves(child)) for child in children], kind="stable"):
        if (predicted[position] == own).all():
            return children[int(position)]
    return Split(tree.test, children)


def tidy_tests(tree: Tree, rows: LabelledRows, inside: np.ndarray | None = None) -> Tree:
    """Shorten thresholds and groups. If no value was missing, one would join the larger side."""
    if isinstance(tree, Leaf):
        return tree
    inside = np.ones(len(rows.X), bool) if inside is None else inside
    test = tree.test
    if isinstance(test, Below | Among):
        values = evaluate(
            test.expression if isinstance(test, Below) else Value(test.feature), rows.X
        )[inside]
        if isinstance(test, Below) and test.threshold < ABOVE_ALL:
            test = replace(
                test, threshold=_short_threshold(test.threshold, values, rows.real[inside])
            )
        if len(values) and not np.isnan(values).any():
            test = replace(test, missing=int(test.branches(rows.X)[inside].mean() > 0.5))
    if isinstance(test, Among) and (others := _fewer_categories(test, rows.X, inside)):
        test = Among(test.feature, others, 1 - test.missing)
        tree = Split(test, tree.children[::-1])
    taken = test.branches(rows.X)
    return Split(
        test,
        tuple(
            tidy_tests(child, rows, inside & (taken == n)) for n, child in enumerate(tree.children)
        ),
    )


def _fewer_categories(test: Among, X: np.ndarray, inside: np.ndarray) -> tuple[int, ...]:
    """The other side's categories, if naming them is shorter."""
    values = X[inside, test.feature]
    others = np.setdiff1d(values[~np.isnan(values)], test.codes).astype(int).tolist()
    return tuple(others) if len(others) < len(test.codes) and OTHER not in others else ()


def _short_threshold(threshold: float, values: np.ndarray, real: np.ndarray) -> float:
    """The shortest number that splits the real rows alike, and nearly all synthetic ones."""
    below, above = values < threshold, values >= threshold
    if not below.any() or not above.any():
        return threshold
    slack = int(_SYNTHETIC_MOVED * np.count_nonzero(~real))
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
    """The number above `low` and at most `high` with the fewest digits; of several, the nearest."""
    if not math.isfinite(high - low):
        return near
    if low < 0 <= high:
        return 0.0
    magnitude = math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(-magnitude, 17 - magnitude):
        nearest = round(near, digits)
        steps = (round(nearest + step * 10.0**-digits, digits) for step in (0, -1, 1))
        if fitting := [number for number in steps if low < number <= high]:
            return min(fitting, key=lambda number: abs(number - near))
    return near
