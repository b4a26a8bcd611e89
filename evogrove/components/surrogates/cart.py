"""CART trees of every size, as the yardstick for an explanation."""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from evogrove.components.ensembles.members.preparation import Preparation, fit_preparation
from evogrove.components.surrogates.expressions import Value
from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import ABOVE_ALL, Among, Below, Leaf, Split, Tree
from evogrove.components.tables.schema import Schema


class Cart:
    """Grown once, best-first, so that its first n splits are the CART of size n."""

    def __init__(
        self, rows: LabelledRows, schema: Schema, classes: np.ndarray | None, max_splits: int
    ) -> None:
        X = rows.X.astype(np.float32)
        self._preparation = fit_preparation(X, schema.category_counts, "median", None)
        learner = DecisionTreeRegressor if classes is None else DecisionTreeClassifier
        grown = learner(max_leaf_nodes=max(2, max_splits + 1), random_state=0).fit(
            self._preparation.apply(X), rows.y
        )
        self._grown, self._schema, self._classes = grown, schema, classes

    def of_size(self, splits: float) -> Surrogate:
        return Surrogate(
            self._schema,
            self._classes,
            from_scikit_learn(
                self._grown,
                self._preparation,
                0 if self._classes is None else len(self._classes),
                int(splits),
            ),
        )


def from_scikit_learn(
    grown: Any, preparation: Preparation, n_classes: int, splits: int | None = None
) -> Tree:
    """A scikit-learn tree over unscaled prepared columns, as a tree over the schema's features."""
    arrays = grown.tree_

    def node(position: int) -> Tree:
        left, right = arrays.children_left[position], arrays.children_right[position]
        # Best-first growth numbers the children of the nth split 2n - 1 and 2n.
        if left < 0 or (splits is not None and right > 2 * splits):
            value = arrays.value[position, 0]
            rows = int(arrays.n_node_samples[position])
            if not n_classes:
                return Leaf((float(value[0]),), rows)
            counts = np.bincount(grown.classes_, value * rows, n_classes)
            return Leaf(tuple(counts.tolist()), rows, float(1 - value.max()))
        column = int(arrays.feature[position])
        column = int(preparation.kept[column]) if preparation.kept.size else column
        numbers = len(preparation.numbers)
        indicators = len(preparation.indicator_features)
        if column < numbers:
            feature = int(preparation.numbers[column])
            cut = float(arrays.threshold[position])
            threshold = float(f"{cut:.7g}")
            return Split(
                Below(Value(feature), threshold, int(preparation.fills[feature] > cut)),
                (node(left), node(right)),
            )
        if column < numbers + indicators:
            feature, code = (
                int(array[column - numbers])
                for array in (preparation.indicator_features, preparation.indicator_codes)
            )
            return Split(Among(feature, (code,)), (node(right), node(left)))
        feature = int(preparation.flagged[column - numbers - indicators])
        return Split(Below(Value(feature), ABOVE_ALL), (node(left), node(right)))

    return node(0)
