"""Edits an earlier tree for a changed model, from the smallest edit to the largest."""

import random
from collections.abc import Callable, Iterator

import numpy as np

from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.search.finishing import simplify, tidy_split
from evogrove.components.surrogates.search.moves import Moves
from evogrove.components.surrogates.search.presets import SearchOptions
from evogrove.components.surrogates.search.rows import SearchRows
from evogrove.components.surrogates.search.splitter import ScoredSplit
from evogrove.components.surrogates.tree import (
    EMPTY_LEAF,
    Below,
    NodePath,
    Tree,
    cost_of,
    nodes,
    split_at,
    split_paths,
    with_node,
)

_MAX_MOVES = 3
_MAX_NEW_SPLITS = 3


class Editor:
    """Makes each edit greedily, by the fitness on the training `rows`."""

    def __init__(self, rows: LabelledRows, options: SearchOptions, seed: int) -> None:
        self._rows = rows.take(np.random.default_rng(seed).permutation(len(rows.y)))
        self._data = SearchRows(self._rows, options.category_counts, options.costs)
        self._moves = Moves(self._data, None, lambda tree: 0.0, random.Random(seed))

    def edits(self, tree: Tree) -> Iterator[Tree]:
        """Yield the tree with new answers, then with moved thresholds, then with new splits.

        For each number of new splits, the tree first comes with its thresholds where they were.
        """
        yield self._finished(tree)
        for splits in range(1 + _MAX_NEW_SPLITS):
            if splits:
                tree = self._best(tree, self._with_a_new_split)
                yield self._finished(tree)
            moved = tree
            for _ in range(_MAX_MOVES):
                moved = self._best(moved, self._with_a_moved_threshold)
                yield self._finished(moved)

    def _finished(self, tree: Tree) -> Tree:
        return simplify(self._data.labelled(tree), self._rows.X, self._rows.target)

    def _best(self, tree: Tree, variants: Callable[[Tree], Iterator[Tree]]) -> Tree:
        with np.errstate(all="ignore"):
            return max([tree, *variants(tree)], key=self._data.fitness)

    def _with_a_moved_threshold(self, tree: Tree) -> Iterator[Tree]:
        """Yield the tree with each split in turn cut anew on the same column or formula."""
        for path in split_paths(tree):
            test, children = split_at(tree, path)
            if not (splitter := self._moves.splitter(tree, path, children)):
                continue
            if isinstance(test, Below):
                best = splitter.best_expression([test.expression])
            else:
                best = splitter.best_feature(np.array([test.feature]), round(cost_of(test)))
            if best:
                yield self._with_split(tree, path, best)

    def _with_a_new_split(self, tree: Tree) -> Iterator[Tree]:
        """Yield the tree with the best split put above each node in turn, beside a new leaf."""
        for path, node in nodes(tree):
            splitter = self._moves.splitter(tree, path, (EMPTY_LEAF, node))
            if splitter and (best := splitter.best_feature(self._moves.features())):
                yield self._with_split(tree, path, best)

    def _with_split(self, tree: Tree, path: NodePath, scored: ScoredSplit) -> Tree:
        inside = np.isin(np.arange(len(self._rows.y)), self._data.reaching(tree, path))
        return with_node(tree, path, tidy_split(scored.split, self._rows, inside))
