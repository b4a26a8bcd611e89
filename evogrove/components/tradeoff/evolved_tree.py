"""The explainer's search, fitted to true labels."""

import json
from collections.abc import Sequence
from typing import Self

import numpy as np

from evogrove.components.surrogates.model import node_from_dict, node_to_dict
from evogrove.components.surrogates.tree import Tree, complexity, leaf_positions, leaves
from evogrove.components.target import Classes
from evogrove.components.tradeoff.white_box import WhiteBox, smoothed

_SEARCHED_ROWS = 10_000


class EvolvedTree(WhiteBox):
    def __init__(
        self,
        max_size: int = 7,
        constructed: bool = True,
        generations: int = 4,
        category_counts: Sequence[int] = (),
        random_state: int = 0,
    ) -> None:
        self.max_size = max_size
        self.constructed = constructed
        self.generations = generations
        self.category_counts = category_counts
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        # Imported here so that a served model needs none of the search's libraries.
        from evogrove.components.budget import Budget
        from evogrove.components.surrogates.labelled_rows import LabelledRows, with_leaves
        from evogrove.components.surrogates.search.presets import SearchOptions, default_search
        from evogrove.components.tables.splitting import stratified_sample

        self.classes_ = np.unique(y)
        rows = LabelledRows(X.astype(float), y, Classes(self.classes_), np.ones(len(y), bool))
        # Names that no two features share, since only their counts are known here.
        categories = [
            [f"{n}.{code}" for code in range(count)] for n, count in enumerate(self.category_counts)
        ]
        options = SearchOptions(
            categories, [1] * X.shape[1], [], self.constructed, self.max_size, population=16
        )
        sample = rows.take(stratified_sample(y, _SEARCHED_ROWS, self.random_state))
        best = default_search(
            sample, options, Budget(generations=self.generations), self.random_state, []
        )[-1]
        self.root_ = json.dumps(node_to_dict(with_leaves(best, rows)))
        self.size_ = int(complexity(best))
        return self

    @property
    def tree(self) -> Tree:
        return node_from_dict(json.loads(self.root_))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        tree = self.tree
        counts = np.array([leaf.value for leaf in leaves(tree)])
        probabilities: np.ndarray = smoothed(counts, counts.sum(axis=0) / counts.sum())[
            leaf_positions(tree, X.astype(float))
        ]
        return probabilities
