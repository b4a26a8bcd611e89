"""The thesis's fitness in plain Python: the reference for the bitset kernel's results and speed."""

import math
import operator
from collections import Counter

from evogrove.components.surrogates.tree import EachCategory, Split
from evogrove.components.tables.expressions import Value

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if b else 1.0,
}


def value(expression, row) -> float:
    if isinstance(expression, Value):
        return row[expression.feature]
    return _OPERATORS[expression.operator](
        value(expression.left, row), value(expression.right, row)
    )


def leaf_path(tree, row) -> tuple[int, ...]:
    path = ()
    while isinstance(tree, Split):
        test = tree.test
        if isinstance(test, EachCategory):
            branch = int(row[test.feature]) if row[test.feature] >= 0 else 0
        else:
            number = value(test.expression, row)
            branch = test.missing if math.isnan(number) else int(number >= test.threshold)
        tree, path = tree.children[branch], (*path, branch)
    return path


class RowByRowFidelity:
    """For each fold, label the leaves on the other folds' rows, then predict its own."""

    def __init__(self, X, y, n_classes, folds) -> None:
        self._classes = range(n_classes)
        self._folds = [list(zip(X[fold].tolist(), y[fold].tolist(), strict=True)) for fold in folds]

    def __call__(self, tree) -> float:
        total = 0.0
        for fold in self._folds:
            counts = Counter(
                (leaf_path(tree, row), label)
                for other in self._folds
                if other is not fold
                for row, label in other
            )
            labels = {
                path: max(self._classes, key=lambda label: counts[path, label])
                for path, _ in list(counts)
            }
            pairs = [(label, labels.get(leaf_path(tree, row), 0)) for row, label in fold]
            actual, predicted = (Counter(side) for side in zip(*pairs, strict=True))
            right = Counter(label for label, guess in pairs if label == guess)
            total += sum(
                2 * right[c] * actual[c] / (actual[c] + predicted[c]) for c in actual
            ) / len(fold)
        return total / len(self._folds)
