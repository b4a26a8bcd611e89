"""CART trees of every size, as the yardstick for an explanation."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from evogrove.components.base.autologging import without_autologging
from evogrove.components.ensembles.members.preprocessing import Preprocessing, fit_preprocessing
from evogrove.components.surrogates.expressions import Value
from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import ABOVE_ALL, Among, Below, Leaf, Split, Tree
from evogrove.components.tables.schema import Schema


class Cart:
    """Grown once, best-first, so that its first n splits are the CART of size n.

    With `balanced` there is a second one, for which every class weighs the same.
    """

    def __init__(self, rows: LabelledRows, schema: Schema, max_splits: int, balanced: bool) -> None:
        self._rows, self._schema, self._leaves = rows, schema, max(2, max_splits + 1)
        self._weights, self._centre, self._scale = [rows.weight], 0.0, 1.0
        if rows.target.labels is None:  # scikit-learn makes no split where the variance is tiny
            self._centre, self._scale = float(rows.y.mean()), float(rows.y.std()) or 1.0
        if balanced and rows.target.width > 1:
            self._weights.append(rows.weight / np.bincount(rows.y, rows.weight)[rows.y])

    @cached_property
    def _grown(self) -> list[tuple[DecisionTreeRegressor, Preprocessing]]:
        X = (self._rows.X - self._schema.origins).astype(np.float32)
        preprocessing = fit_preprocessing(X, self._schema.category_counts, "median", None)
        # On one-hot classes, a regression tree makes the splits that Gini impurity does.
        X, y = (
            preprocessing.apply(X),
            (self._rows.target.truth(self._rows.y) - self._centre) / self._scale,
        )
        tree = DecisionTreeRegressor(max_leaf_nodes=self._leaves, random_state=0)
        with without_autologging():
            return [(clone(tree).fit(X, y, weights), preprocessing) for weights in self._weights]

    def _moved(self, tree: Tree) -> Tree:
        """Back from the origins and to the answers' unit."""
        if isinstance(tree, Leaf):
            return tree._replace(value=tuple(self._centre + self._scale * v for v in tree.value))
        test = tree.test
        if isinstance(test, Below) and isinstance(test.expression, Value):
            origin = self._schema.origins[test.expression.feature]
            test = replace(test, threshold=test.threshold + origin)
        return Split(test, tuple(map(self._moved, tree.children)))

    def of_size(self, splits: float) -> list[Surrogate]:
        return [
            Surrogate(
                self._schema, self._rows.target, self._moved(from_scikit_learn(*grown, int(splits)))
            )
            for grown in self._grown
        ]


def from_scikit_learn(
    grown: Any, preprocessing: Preprocessing, splits: int | None = None, numbered: bool = False
) -> Tree:
    """A scikit-learn tree over prepared columns, as a tree over the schema's features.

    Its leaves hold scikit-learn's class shares or means, or if `numbered` its nodes' numbers.
    """
    arrays = grown.tree_

    def node(position: int) -> Tree:
        left, right = arrays.children_left[position], arrays.children_right[position]
        # Best-first growth numbers the children of the nth split 2n - 1 and 2n.
        if left < 0 or (splits is not None and right > 2 * splits):
            value = np.array([position]) if numbered else arrays.value[position].ravel()
            return Leaf(tuple(value.tolist()), int(arrays.n_node_samples[position]))
        column = int(arrays.feature[position])
        column = int(preprocessing.kept[column]) if preprocessing.kept.size else column
        numbers = len(preprocessing.numbers)
        indicators = len(preprocessing.indicator_features)
        if column < numbers:
            feature = int(preprocessing.numbers[column])
            cut = float(arrays.threshold[position])
            centre, scale = preprocessing.centre[column], preprocessing.scale[column]
            threshold = float(f"{cut * float(scale) + float(centre):.7g}")
            at, filled = (
                np.array([threshold, preprocessing.fills[feature]], "f4") - centre
            ) / scale
            # scikit-learn sends a value at the cut to the left.
            threshold = math.nextafter(threshold, math.inf) if float(at) <= cut else threshold
            test = Below(Value(feature), threshold, int(float(filled) > cut))
            return Split(test, (node(left), node(right)))
        if column < numbers + indicators:
            feature, code = (
                int(array[column - numbers])
                for array in (preprocessing.indicator_features, preprocessing.indicator_codes)
            )
            return Split(Among(feature, (code,)), (node(right), node(left)))
        feature = int(preprocessing.flagged[column - numbers - indicators])
        return Split(Below(Value(feature), ABOVE_ALL), (node(left), node(right)))

    return node(0)
