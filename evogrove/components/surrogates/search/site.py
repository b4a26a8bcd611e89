"""One node of a tree under local search: which test best shares its rows between two subtrees?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evogrove.components.surrogates.expressions import Expression, Same, Value, evaluate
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
from evogrove.components.tables.parsing.cells import OTHER

_SCREENED_ROWS = 1500
_CUT_ROWS = 8000
_FINALISTS = 3


class Option(NamedTuple):
    worth: float
    split: Split


class Columns:
    """Stands in for `X[rows]`, gathering only the columns that are asked for."""

    def __init__(self, X: np.ndarray, rows: np.ndarray) -> None:
        self._X, self._rows, self._gathered = X, rows, dict[int, np.ndarray]()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: tuple[slice, int]) -> np.ndarray:
        if key[1] not in self._gathered:
            self._gathered[key[1]] = self._X[:, key[1]][self._rows]
        return self._gathered[key[1]]


class Site:
    """Candidates are screened on the node's first rows; the best few are cut on more of them."""

    def __init__(
        self, data: SearchRows, rows: np.ndarray, children: Sequence[Tree], smooth: float
    ) -> None:
        self._all_rows, rows = len(rows), rows[:_CUT_ROWS]
        self.data = data
        self.rows = rows
        self._children = tuple(children)
        self._smooth = smooth
        (first, before), (second, after) = map(data.leaf_positions, children)
        channel, self._value, self._weight = data.channel[rows], data.value[rows], data.weight[rows]
        self._first = first[rows].astype(np.int32) * data.width + channel
        self._second = (second[rows].astype(np.int32) + before) * data.width + channel
        self._boundary, self._slots = before * data.width, (before + after) * data.width

    def best_feature(self, features: np.ndarray, units: int = 1) -> Option | None:
        """The best test of one feature; a group of categories may cost `units`."""
        data = self.data

        def cuts(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            named = np.minimum(data.category_counts[features], units * CATEGORIES_PER_UNIT)
            return self._cuts(
                data.bins, features, data.bin_counts[features], named, self.rows[:count]
            )

        if len(features) > _FINALISTS and len(self.rows) > _SCREENED_ROWS:
            features = features[
                np.argsort(-cuts(features, _SCREENED_ROWS)[0], kind="stable")[:_FINALISTS]
            ]
        if not len(features):
            return None
        worths, chosen, swapped = cuts(features, len(self.rows))
        best = int(worths.argmax())
        feature = int(features[best])
        missing = int(not chosen[best, kernels.MISSING_BIN])
        taken = np.flatnonzero(chosen[best, : kernels.MISSING_BIN])
        if not len(taken):
            return None
        if data.category_counts[feature]:
            return self._option(
                Among(feature, tuple((taken + OTHER).tolist()), missing),
                worths[best],
                swapped[best],
            )
        return self._option(
            Below(Value(feature), _edge(data.edges[feature], taken), missing),
            worths[best],
            swapped[best],
        )

    def best_expression(self, expressions: Sequence[Expression]) -> Option | None:
        """The best of the expressions, each with its best threshold."""
        if len(expressions) > 1:
            worths = self._expression_cuts(expressions, _SCREENED_ROWS, 32)[0]
            expressions = [expressions[int(worths.argmax())]]
        if not expressions:
            return None
        [worth], [chosen], [swapped], [edges] = self._expression_cuts(
            expressions, len(self.rows), 128
        )
        taken = np.flatnonzero(chosen[: kernels.MISSING_BIN])
        if not len(taken):
            return None
        threshold = 1.0 if isinstance(expressions[0], Same) else _edge(edges, taken)
        return self._option(
            Below(expressions[0], threshold, int(not chosen[kernels.MISSING_BIN])), worth, swapped
        )

    def gain(self, option: Option) -> float:
        """The purity that a split into two leaves adds, scaled to all the node's rows."""
        unsplit = self.data.purities(self._statistics(self._first)).sum()
        return float(option.worth - unsplit) * self._all_rows / len(self.rows)

    def preferences(self, test: Test | None) -> np.ndarray:
        """Per row, how much better the second subtree serves it than the first, with the leaves
        labelled as under `test`. Without one: whether it differs from the node's prediction."""
        data = self.data
        slot = (
            self._first
            if test is None
            else np.where(data.branches(test)[self.rows], self._second, self._first)
        )
        counts = self._statistics(slot)
        if data.regression:
            y, means = self._value / self._weight, counts[:, 0] / (counts[:, 1] + 1e-9)
            first, second = y - means[self._first // 2], y - means[self._second // 2]
            return self._weight * (first if test is None else first**2 - second**2)
        shares = (counts + 1e-9) / (counts + 1e-9).sum(axis=1, keepdims=True)
        said = (data.stakes * (shares - kernels.CLAIM_COST)).argmax(axis=1)
        if test is None:
            return (
                self._weight
                * np.where(self._first == said[0], -1.0, 1.0)
                * data.stakes[self._first]
            )
        sharp = data.stakes[said, None] * (np.eye(data.width)[said] - kernels.CLAIM_COST)
        soft = data.stakes * shares - (shares**2 @ data.stakes)[:, None] / 2
        reward = ((1 - self._smooth) * sharp + self._smooth * soft).ravel()
        return self._weight * (reward[self._second] - reward[self._first])

    def _statistics(self, slot: np.ndarray) -> np.ndarray:
        counts = np.bincount(slot, self._value, self._slots)
        if self.data.regression:
            counts += np.bincount(slot + 1, self._weight, self._slots)
        return counts.reshape(-1, self.data.width)

    def _expression_cuts(
        self, expressions: Sequence[Expression], count: int, bins: int
    ) -> tuple[np.ndarray, ...]:
        columns = Columns(self.data.X, self.rows[:count])
        values = np.array([evaluate(expression, columns) for expression in expressions])  # type: ignore[arg-type]
        edges, each = quantile_edges(values, bins), np.arange(len(expressions))
        cuts = self._cuts(
            kernels.to_bins(values, edges),
            each,
            np.full(len(each), bins),
            0 * each,
            np.arange(len(columns)),
        )
        return (*cuts, edges)

    def _cuts(
        self,
        bins: np.ndarray,
        candidates: np.ndarray,
        bin_counts: np.ndarray,
        named: np.ndarray,
        rows: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        data = self.data
        return kernels.best_cuts(
            bins, candidates, bin_counts, named, rows, self._first, self._second, self._value,
            self._weight, self._boundary, self._slots, data.stakes, self._smooth, data.regression,
        )  # fmt: skip

    def _option(self, test: Test, worth: float, swapped: bool) -> Option:
        return Option(
            float(worth), Split(test, self._children[::-1] if swapped else self._children)
        )


def _edge(edges: np.ndarray, taken: np.ndarray) -> float:
    return float(edges[taken[-1]]) if taken[-1] < len(edges) else ABOVE_ALL
