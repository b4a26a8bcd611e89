"""Finds the best test for one node, given the two subtrees below it.

With two leaves below, this is CART's split search. With larger subtrees it resembles a step of tree
alternating optimisation (TAO), except that the leaves are relabelled for each cut. Candidates are
screened on a sample of the node's rows, and the best few are cut again on more rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evogrove.components.surrogates.search import kernels
from evogrove.components.surrogates.search.rows import SearchRows, quantile_edges
from evogrove.components.surrogates.tree import (
    ABOVE_ALL,
    CATEGORIES_PER_UNIT,
    Among,
    Below,
    Split,
    Test,
    Tree,
)
from evogrove.components.tables.expressions import Expression, Same, Value, evaluate
from evogrove.components.tables.parsing.cells import OTHER

_SCREENING_ROWS = 1500
_FINAL_ROWS = 8000
_FINALISTS = 3
_SCREENING_BINS = 32
_FINAL_BINS = 128


class ScoredSplit(NamedTuple):
    score: float
    split: Split


class _Cuts(NamedTuple):
    """The best cut of each candidate, as `kernels.best_cuts` returns them."""

    scores: np.ndarray
    chosen: np.ndarray
    swapped: np.ndarray

    def taken_bins(self, candidate: int) -> np.ndarray:
        return np.flatnonzero(self.chosen[candidate, : kernels.MISSING_BIN])

    def missing_branch(self, candidate: int) -> int:
        return 0 if self.chosen[candidate, kernels.MISSING_BIN] else 1


class _LazyColumns:
    """Stands in for `X[rows]`, gathering only the columns that are asked for."""

    def __init__(self, X: np.ndarray, rows: np.ndarray) -> None:
        self._X = X
        self._rows = rows
        self._gathered: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: tuple[slice, int]) -> np.ndarray:
        _, feature = key
        if feature not in self._gathered:
            self._gathered[feature] = self._X[:, feature][self._rows]
        return self._gathered[feature]


class Splitter:
    """The split search at a node that `rows` reach, and that has these two `children`.

    For classes, `smoothing` blends the criterion from F1 (at 0) to Gini purity (at 1).
    """

    def __init__(
        self, data: SearchRows, rows: np.ndarray, children: Sequence[Tree], smoothing: float
    ) -> None:
        self._data = data
        self._node_size = len(rows)
        self.rows = rows = rows[:_FINAL_ROWS]
        self._children = tuple(children)
        self._smoothing = smoothing
        self._value = data.value[rows]
        self._weight = data.weight[rows]

        # Each row's slot in the flattened statistics of all leaves, if it goes to either child.
        first, n_first = data.leaf_positions(children[0])
        second, n_second = data.leaf_positions(children[1])
        class_code = data.class_code[rows]
        self._first_slot = first[rows].astype(np.int32) * data.width + class_code
        self._second_slot = (second[rows].astype(np.int32) + n_first) * data.width + class_code
        self._boundary = n_first * data.width
        self._n_slots = (n_first + n_second) * data.width

    def best_feature(self, features: np.ndarray, units: int = 1) -> ScoredSplit | None:
        """Return the best split on one of `features`, if any divides the rows.

        A test may list as many categories as `units` of complexity pay for.
        """
        if not len(features):
            return None
        if len(features) > _FINALISTS and len(self.rows) > _SCREENING_ROWS:
            scores = self._feature_cuts(features, units, _SCREENING_ROWS).scores
            features = features[np.argsort(-scores, kind="stable")[:_FINALISTS]]
        cuts = self._feature_cuts(features, units, len(self.rows))
        best = int(cuts.scores.argmax())
        feature = int(features[best])
        taken = cuts.taken_bins(best)
        if not len(taken):
            return None
        test: Test
        if self._data.category_counts[feature]:
            test = Among(feature, tuple((taken + OTHER).tolist()), cuts.missing_branch(best))
        else:
            threshold = _threshold(self._data.edges[feature], taken)
            test = Below(Value(feature), threshold, cuts.missing_branch(best))
        return self._scored_split(test, cuts, best)

    def best_expression(self, expressions: Sequence[Expression]) -> ScoredSplit | None:
        """Return the best split on one of `expressions`, if any divides the rows."""
        if not expressions:
            return None
        expression = expressions[0]
        if len(expressions) > 1:
            screened, _ = self._expression_cuts(expressions, _SCREENING_ROWS, _SCREENING_BINS)
            expression = expressions[int(screened.scores.argmax())]
        cuts, edges = self._expression_cuts([expression], len(self.rows), _FINAL_BINS)
        taken = cuts.taken_bins(0)
        if not len(taken):
            return None
        threshold = 1.0 if isinstance(expression, Same) else _threshold(edges[0], taken)
        return self._scored_split(Below(expression, threshold, cuts.missing_branch(0)), cuts, 0)

    def gain(self, scored: ScoredSplit) -> float:
        """Return the purity that a split into two leaves adds, scaled to all the node's rows."""
        unsplit = self._data.purities(self._statistics(self._first_slot)).sum()
        return float(scored.score - unsplit) * self._node_size / len(self.rows)

    def preferences(self, test: Test | None) -> np.ndarray:
        """Return how much each row gains by going to the second child rather than the first.

        The leaves are labelled as they are under `test`. Without a test the node is still a leaf,
        and the result is each row's residual: for classes, positive if it is misclassified.
        """
        data, first, second = self._data, self._first_slot, self._second_slot
        slots = first if test is None else np.where(data.branches(test)[self.rows], second, first)
        statistics = self._statistics(slots)
        if data.regression:
            y = self._value / self._weight
            means = statistics[:, 0] / (statistics[:, 1] + 1e-9)
            first_residuals = y - means[first // data.width]
            if test is None:
                return self._weight * first_residuals
            second_residuals = y - means[second // data.width]
            return self._weight * (first_residuals**2 - second_residuals**2)

        class_weights = data.class_weights
        probabilities = (statistics + 1e-9) / (statistics + 1e-9).sum(axis=1, keepdims=True)
        labels = (class_weights * (probabilities - kernels.PREDICTION_COST)).argmax(axis=1)
        if test is None:  # the first child is a leaf, so a row's slot there is its class
            return self._weight * np.where(first == labels[0], -1.0, 1.0) * class_weights[first]
        is_correct = np.eye(data.width)[labels]
        f1_reward = class_weights[labels, None] * (is_correct - kernels.PREDICTION_COST)
        purity = probabilities**2 @ class_weights
        gini_reward = class_weights * probabilities - purity[:, None] / 2
        reward = ((1 - self._smoothing) * f1_reward + self._smoothing * gini_reward).ravel()
        return self._weight * (reward[second] - reward[first])

    def _statistics(self, slots: np.ndarray) -> np.ndarray:
        statistics = np.bincount(slots, self._value, self._n_slots)
        if self._data.regression:
            statistics += np.bincount(slots + 1, self._weight, self._n_slots)
        return statistics.reshape(-1, self._data.width)

    def _feature_cuts(self, features: np.ndarray, units: int, n_rows: int) -> _Cuts:
        data = self._data
        group_sizes = np.minimum(data.category_counts[features], units * CATEGORIES_PER_UNIT)
        rows = self.rows[:n_rows]
        return self._cuts(data.bins, features, data.bin_counts[features], group_sizes, rows)

    def _expression_cuts(
        self, expressions: Sequence[Expression], n_rows: int, n_bins: int
    ) -> tuple[_Cuts, np.ndarray]:
        """Bin the expressions on the node's first rows. Return their cuts and their bin edges."""
        columns = _LazyColumns(self._data.X, self.rows[:n_rows])
        values = np.array([evaluate(expression, columns) for expression in expressions])
        edges = quantile_edges(values, n_bins)
        cuts = self._cuts(
            kernels.to_bins(values, edges),
            candidates=np.arange(len(values)),
            bin_counts=np.full(len(values), n_bins),
            max_group_sizes=np.zeros(len(values), int),
            rows=np.arange(len(columns)),
        )
        return cuts, edges

    def _cuts(
        self,
        bins: np.ndarray,
        candidates: np.ndarray,
        bin_counts: np.ndarray,
        max_group_sizes: np.ndarray,
        rows: np.ndarray,
    ) -> _Cuts:
        arrays = kernels.best_cuts(
            bins, candidates, bin_counts, max_group_sizes, rows,
            self._first_slot, self._second_slot, self._value, self._weight,
            self._boundary, self._n_slots,
            self._data.class_weights, self._smoothing, self._data.regression,
        )  # fmt: skip
        return _Cuts(*arrays)

    def _scored_split(self, test: Test, cuts: _Cuts, candidate: int) -> ScoredSplit:
        children = self._children[::-1] if cuts.swapped[candidate] else self._children
        return ScoredSplit(float(cuts.scores[candidate]), Split(test, children))


def _threshold(edges: np.ndarray, taken_bins: np.ndarray) -> float:
    """Return the upper edge of the last bin that a cut takes."""
    return float(edges[taken_bins[-1]]) if taken_bins[-1] < len(edges) else ABOVE_ALL
