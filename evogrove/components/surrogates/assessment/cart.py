"""The CART baseline for an explanation, and the conversion of scikit-learn's trees to ours."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.base import clone
from sklearn.tree import BaseDecisionTree, DecisionTreeRegressor

from evogrove.components.base.autologging import without_autologging
from evogrove.components.ensembles.members.preprocessing import fit_preprocessing
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import ABOVE_ALL, Among, Below, Leaf, Split, Tree
from evogrove.components.tables.expressions import Value
from evogrove.components.tables.schema import Schema


class Cart:
    """CART trees of every size up to `max_splits`, fitted on first use.

    One tree is grown best-first, so its first n splits are the CART of size n. With `balanced`,
    a second tree is grown with balanced class weights.
    """

    def __init__(self, rows: LabelledRows, schema: Schema, max_splits: int, balanced: bool) -> None:
        self._rows = rows
        self._schema = schema
        self._max_leaves = max(2, max_splits + 1)
        self._centre, self._scale = 0.0, 1.0
        if rows.target.labels is None:  # scikit-learn makes no split where the variance is tiny
            self._centre = float(rows.y.mean())
            self._scale = float(rows.y.std()) or 1.0
        self._weightings = [rows.weight]
        if balanced and rows.target.width > 1:
            self._weightings.append(rows.weight / np.bincount(rows.y, rows.weight)[rows.y])

    def of_size(self, splits: float) -> list[Surrogate]:
        """Return each weighting's tree, cut back to this many splits."""
        fitted_trees, preprocessing = self._fitted
        trees = [from_scikit_learn(fitted, preprocessing, int(splits)) for fitted in fitted_trees]
        return [Surrogate(self._schema, self._rows.target, self._unscaled(tree)) for tree in trees]

    @cached_property
    def _fitted(self) -> tuple[list[DecisionTreeRegressor], Preprocessing]:
        X = (self._rows.X - self._schema.origins).astype(np.float32)
        preprocessing = fit_preprocessing(X, self._schema.category_counts, "median", None)
        X = preprocessing.apply(X)
        # On one-hot classes, a regression tree makes the splits that Gini impurity does.
        y = (self._rows.target.truth(self._rows.y) - self._centre) / self._scale
        tree = DecisionTreeRegressor(max_leaf_nodes=self._max_leaves, random_state=0)
        with without_autologging():
            return [clone(tree).fit(X, y, weights) for weights in self._weightings], preprocessing

    def _unscaled(self, tree: Tree) -> Tree:
        """Undo the shift of the features and the scaling of the target that `_fitted` applies."""
        if isinstance(tree, Leaf):
            return tree._replace(value=tuple(self._centre + self._scale * v for v in tree.value))
        test = tree.test
        if isinstance(test, Below) and isinstance(test.expression, Value):
            origin = self._schema.origins[test.expression.feature]
            test = replace(test, threshold=test.threshold + origin)
        return Split(test, tuple(map(self._unscaled, tree.children)))


def from_scikit_learn(
    fitted: BaseDecisionTree,
    preprocessing: Preprocessing,
    splits: int | None = None,
    numbered: bool = False,
) -> Tree:
    """Convert a scikit-learn tree over preprocessed columns to a tree over the schema's features.

    The leaves hold scikit-learn's class shares or means or, if `numbered`, its node ids. `splits`
    keeps only the first so many splits of a tree that was grown best-first.
    """
    arrays = fitted.tree_
    # The preprocessed columns are the numbers, then one-hot categories, then missing-value flags.
    first_indicator = len(preprocessing.numbers)
    first_flag = first_indicator + len(preprocessing.indicator_features)

    def convert(node: int) -> Tree:
        left, right = arrays.children_left[node], arrays.children_right[node]
        # Best-first growth numbers the children of the nth split 2n - 1 and 2n.
        if left < 0 or (splits is not None and right > 2 * splits):
            value = np.array([node]) if numbered else arrays.value[node].ravel()
            return Leaf(tuple(value.tolist()), int(arrays.n_node_samples[node]))
        children = (convert(left), convert(right))
        column = int(arrays.feature[node])
        if preprocessing.kept.size:
            column = int(preprocessing.kept[column])
        if column < first_indicator:
            cut = float(arrays.threshold[node])
            return Split(_numeric_test(preprocessing, column, cut), children)
        if column < first_flag:
            feature = int(preprocessing.indicator_features[column - first_indicator])
            code = int(preprocessing.indicator_codes[column - first_indicator])
            return Split(Among(feature, (code,)), children[::-1])
        feature = int(preprocessing.flagged[column - first_flag])
        return Split(Below(Value(feature), ABOVE_ALL), children)

    return convert(0)


def _numeric_test(preprocessing: Preprocessing, column: int, cut: float) -> Below:
    """Express `column <= cut` on a scaled and imputed column as a test of the raw feature."""
    feature = int(preprocessing.numbers[column])
    centre, scale = preprocessing.centre[column], preprocessing.scale[column]
    threshold = float(f"{cut * float(scale) + float(centre):.7g}")
    raw = np.array([threshold, preprocessing.fills[feature]], np.float32)
    scaled_threshold, scaled_fill = ((raw - centre) / scale).tolist()
    if scaled_threshold <= cut:  # scikit-learn sends this very value left, and `Below` would not
        threshold = math.nextafter(threshold, math.inf)
    return Below(Value(feature), threshold, missing=int(scaled_fill > cut))
