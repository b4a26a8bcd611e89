"""Makes formulas as short as they can be without moving a row."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from evogrove.components.surrogates.expressions import (
    Arithmetic,
    Expression,
    Value,
    WeightedSum,
    evaluate,
    occurrences,
    parts,
    with_part,
)
from evogrove.components.surrogates.tree import Below, Leaf, Split, Tree


def shorten_formulas(tree: Tree, X: np.ndarray) -> Tree:
    """`a + a < 0` becomes `a < 0`, and a term that decides no row of `X` goes."""
    if isinstance(tree, Leaf):
        return tree
    taken = tree.test.branches(X)
    if isinstance(tree.test, Below):
        for expression in _shorter(tree.test.expression):
            for swapped in (0, 1):
                if test := _same_split(expression, X, taken ^ swapped):
                    children = tree.children[::-1] if swapped else tree.children
                    return shorten_formulas(Split(test, children), X)
    return Split(
        tree.test,
        tuple(shorten_formulas(child, X[taken == n]) for n, child in enumerate(tree.children)),
    )


def _shorter(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, WeightedSum):
        pairs = list(zip(expression.weights, expression.terms, strict=True))
        for left_out in range(len(pairs)):
            weights, terms = zip(*pairs[:left_out], *pairs[left_out + 1 :], strict=True)
            if len(terms) > 1 or isinstance(terms[0], Value):
                yield WeightedSum(weights, terms) if len(terms) > 1 else terms[0]
    elif isinstance(expression, Arithmetic):
        features = list(occurrences(expression))
        yield from map(Value, dict.fromkeys(features))
        for path, part in parts(expression):
            if isinstance(part, Arithmetic):
                for _, inner in list(parts(part))[1:]:
                    yield with_part(expression, path, inner)
        counted = {value: float(n) for value, n in (_counts(expression) or {}).items() if n}
        if 1 < len(counted) < len(features):
            yield WeightedSum(tuple(counted.values()), tuple(counted))


def _counts(expression: Expression) -> Counter[Value] | None:
    """How often each feature is added; None if there is more to it than adding and subtracting."""
    if isinstance(expression, Value):
        return Counter([expression])
    if not isinstance(expression, Arithmetic) or expression.operator not in "+-":
        return None
    left, right = _counts(expression.left), _counts(expression.right)
    if left is not None and right is not None:
        (left.update if expression.operator == "+" else left.subtract)(right)
    return None if right is None else left


def _same_split(expression: Expression, X: np.ndarray, taken: np.ndarray) -> Below | None:
    values = evaluate(expression, X)
    missing = np.isnan(values)
    above = values[(taken == 1) & ~missing]
    if not len(above) or not np.isfinite(above.min()):
        return None
    test = Below(expression, float(above.min()), int(taken[missing].all()))
    return test if (test.branches(X) == taken).all() else None
