"""A small decision tree, found by the explainer's genetic search but fitted to the true labels."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evogrove.components.surrogates.model import node_from_dict, node_to_dict
from evogrove.components.surrogates.tree import (
    Leaf,
    Tree,
    complexity,
    leaf_positions,
    leaves,
    refilled,
)
from evogrove.components.targets.confusion import class_counts
from evogrove.components.targets.target import Classes
from evogrove.components.tradeoff.white_box import WhiteBox, row_weights, smoothed

_SEARCHED_ROWS = 10_000


@dataclass(eq=False, repr=False)
class EvolvedTree(WhiteBox):
    """A tree with a complexity of at most `max_size`. If `constructed`, splits may use formulas."""

    max_size: int = 7
    constructed: bool = True
    generations: int = 4
    category_counts: Sequence[int] = ()
    random_state: int = 0

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = row_weights(sample_weight, len(y))
        # Imported here so that a served model needs none of the search's libraries.
        from evogrove.components.base.budget import Budget
        from evogrove.components.surrogates.labelled_rows import LabelledRows
        from evogrove.components.surrogates.search.presets import SearchOptions, default_search
        from evogrove.components.tables.splitting import stratified_sample

        self.classes_ = np.unique(y)
        rows = LabelledRows(_as_written(X), y, Classes(self.classes_), np.ones(len(y), bool))
        # Only the categories' counts are known here, so they get names that are all different.
        categories = [
            [f"{n}.{code}" for code in range(count)] for n, count in enumerate(self.category_counts)
        ]
        options = SearchOptions(
            categories, [1] * X.shape[1], [], self.constructed, self.max_size, population=16
        )
        # The search takes no weights, so rows are resampled in proportion to theirs.
        drawn = np.searchsorted(weights.cumsum(), np.arange(len(y)) + 0.5)
        sample = rows.take(drawn[stratified_sample(y[drawn], _SEARCHED_ROWS, self.random_state)])
        budget = Budget(generations=self.generations)
        best = default_search(sample, options, budget, self.random_state, [])[-1]
        reached = leaf_positions(best, rows.X)
        count = len(leaves(best))
        counts = class_counts(reached, y, count, len(self.classes_), weights)
        sizes = np.bincount(reached, minlength=count)
        counted_leaves = map(Leaf, map(tuple, counts.tolist()), sizes.tolist())
        self.root_ = json.dumps(node_to_dict(refilled(best, counted_leaves)))
        self.size_ = int(complexity(best))
        return self

    @property
    def tree(self) -> Tree:
        return node_from_dict(json.loads(self.root_))

    @property
    def leaf_probabilities(self) -> np.ndarray:
        counts = np.array([leaf.value for leaf in leaves(self.tree)])
        return smoothed(counts, counts.sum(axis=0) / counts.sum())

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.leaf_probabilities[leaf_positions(self.tree, _as_written(X))]


def _as_written(X: np.ndarray) -> np.ndarray:
    """Convert to double precision, and raise each fraction by its largest rounding error.

    Single precision rounds 0.35 down, but that value must still reach a threshold of 0.35.
    """
    doubles = X.astype(float)
    return np.where(doubles % 1 == 0, doubles, doubles + np.abs(doubles) * 2.0**-24)
