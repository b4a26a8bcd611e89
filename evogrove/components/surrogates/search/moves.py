"""The mutations and the crossover of the default search.

A mutation chooses at random where and how to change a tree, and then searches for the best test
to put there.
"""

import random
from collections.abc import Callable, Sequence

import numpy as np

from evogrove.components.base.evolution import Individual
from evogrove.components.surrogates.search.construction import Constructor
from evogrove.components.surrogates.search.rows import SearchRows
from evogrove.components.surrogates.search.splitter import ScoredSplit, Splitter
from evogrove.components.surrogates.tree import (
    EMPTY_LEAF,
    Among,
    Below,
    Leaf,
    NodePath,
    Tree,
    cost_of,
    features_of,
    height,
    leaf_paths,
    node_at,
    nodes,
    split_at,
    split_paths,
    with_node,
)

_SMOOTHING = 0.2
"""The weight of Gini purity in the criterion of a split above subtrees. F1 has the rest."""
_MIN_ROWS_TO_SPLIT = 4
_MAX_SCANNED_FEATURES = 120
_CROSSOVER_RATE = 0.08
_MANY_CATEGORIES = 10

Changed = tuple[Tree, NodePath]
"""A tree, and where it was changed."""


class Moves:
    """The variation operators. Each leaves the tree as it is if it finds no split.

    `lead` returns how far a tree's fitness is above the best so far at its complexity.
    `useful_features` are scanned even in a table that is too wide to scan whole.
    """

    def __init__(
        self,
        data: SearchRows,
        constructor: Constructor | None,
        lead: Callable[[Tree], float],
        rng: random.Random,
    ) -> None:
        self._data = data
        self._constructor = constructor
        self._lead = lead
        self._rng = rng
        self._costs = np.array(data.costs)
        self._allow_formulas = False
        self.useful_features: set[int] = set()

    def vary(
        self, tree: Tree, parents: Sequence[Individual[Tree]], allow_formulas: bool
    ) -> Changed:
        """Apply one random mutation, or cross the tree with one of the `parents`."""
        self._allow_formulas = allow_formulas
        if isinstance(tree, Leaf):
            return self._grow(tree)
        if self._rng.random() < _CROSSOVER_RATE:
            return self._cross(tree, self._rng.choice(parents).tree)
        weights: dict[Callable[[Tree], Changed], float] = {
            self._grow: 2,
            self._insert: 1.5,
            self._prune: 2,
            self._switch_feature: 1.5,
            self._widen_group: 0.2,
        }
        if allow_formulas:
            weights |= {self._extend_formula: 6, self._shrink_formula: 1.5}
        [mutation] = self._rng.choices(list(weights), list(weights.values()))
        return mutation(tree)

    def features(self, max_cost: float = np.inf, share: float = 1.0) -> np.ndarray:
        """Return a random `share` of the features that cost at most `max_cost`.

        If all are asked for but they are too many, return a sample and the useful ones.
        """
        features = np.flatnonzero(self._costs <= max_cost)
        count = max(1, min(round(share * len(features)), _MAX_SCANNED_FEATURES))
        if count >= len(features):
            return features
        sample = set(features[self._rng.sample(range(len(features)), count)].tolist())
        if share == 1:
            sample |= {f for f in self.useful_features if self._costs[f] <= max_cost}
        return np.array(sorted(sample))

    def splitter(
        self, tree: Tree, path: NodePath, children: Sequence[Tree], smoothing: float = _SMOOTHING
    ) -> Splitter | None:
        """Return the split search at `path` above `children`, or None if too few rows get there."""
        rows = self._data.reaching(tree, path)
        if len(rows) < _MIN_ROWS_TO_SPLIT:
            return None
        return Splitter(self._data, rows, children, smoothing)

    def leaf_splitter(self, tree: Tree, path: NodePath) -> Splitter | None:
        """Return the search for a split into two leaves, by purity alone as in CART."""
        return self.splitter(tree, path, (EMPTY_LEAF, EMPTY_LEAF), smoothing=1.0)

    def _grow(self, tree: Tree) -> Changed:
        """Split a random leaf, and sometimes a child too, since some gains need two splits."""
        impurities = self._data.impurities(tree) + 1e-9
        [path] = self._rng.choices(leaf_paths(tree), impurities.tolist())
        grown = self._split_leaf(tree, path)
        if grown is not tree and self._rng.random() < 0.3:
            grown = self._split_leaf(grown, (*path, self._rng.randrange(2)))
        return grown, path

    def _split_leaf(self, tree: Tree, path: NodePath) -> Tree:
        splitter = self.leaf_splitter(tree, path)
        if not splitter:
            return tree
        if self._constructor and self._allow_formulas and self._rng.random() < 0.4:
            best = splitter.best_expression(self._constructor.larger(splitter, None))
        else:
            best = splitter.best_feature(self.features(share=self._rng.choice((0.3, 1.0))))
        return with_split(tree, path, best)

    def _insert(self, tree: Tree) -> Changed:
        """Put a new split above a subtree, with a leaf on its other side."""
        path = self._rng.choice(split_paths(tree))
        splitter = self.splitter(tree, path, (EMPTY_LEAF, node_at(tree, path)))
        best = splitter.best_feature(self.features()) if splitter else None
        return with_split(tree, path, best), path

    def _prune(self, tree: Tree) -> Changed:
        """Replace a split by one of its subtrees, taking the least harmful of three tries."""
        cuts = [
            (path, child) for path in split_paths(tree) for child in split_at(tree, path).children
        ]
        pruned = [
            (with_node(tree, path, child), path)
            for path, child in self._rng.sample(cuts, min(3, len(cuts)))
        ]
        return max(pruned, key=lambda pair: self._lead(pair[0]))

    def _switch_feature(self, tree: Tree) -> Changed:
        """Make a split use another feature. Sometimes regrow its subtree to the same size."""
        path = self._rng.choice(split_paths(tree))
        node = split_at(tree, path)
        regrow = self._rng.random() < 0.5 and height(node) <= 3
        if regrow:
            splitter = self.leaf_splitter(tree, path)
        else:
            splitter = self.splitter(tree, path, node.children)
        others = np.setdiff1d(self.features(share=0.4), features_of(node.test))
        best = splitter.best_feature(others) if splitter else None
        tree = with_split(tree, path, best)
        if best and regrow:
            for _ in range(len(split_paths(node)) - 1):
                tree = self._split_leaf(tree, self._most_impure_leaf(tree, below=path))
        return tree, path

    def _most_impure_leaf(self, tree: Tree, below: NodePath) -> NodePath:
        paths = leaf_paths(tree)
        is_below = [path[: len(below)] == below for path in paths]
        return paths[int(np.where(is_below, self._data.impurities(tree), 0).argmax())]

    def _widen_group(self, tree: Tree) -> Changed:
        """Replace a random split by the best test that names a larger set of categories."""
        path = self._rng.choice(split_paths(tree))
        node = split_at(tree, path)
        features = np.flatnonzero(self._data.category_counts >= _MANY_CATEGORIES)
        splitter = self.splitter(tree, path, node.children) if len(features) else None
        units = round(cost_of(node.test)) if isinstance(node.test, Among) else 1
        best = splitter.best_feature(features, units + 1) if splitter else None
        return with_split(tree, path, best), path

    def _extend_formula(self, tree: Tree) -> Changed:
        """Add a feature to a test. Sometimes remove a split below it in exchange."""
        assert self._constructor
        path = self._rng.choice(split_paths(tree))
        descendants = split_paths(node_at(tree, path))[1:]
        if self._rng.random() < 0.3 and descendants:
            removed = (*path, *self._rng.choice(descendants))
            tree = with_node(tree, removed, self._rng.choice(split_at(tree, removed).children))
        node = split_at(tree, path)
        splitter = self.splitter(tree, path, node.children)
        if not splitter:
            return tree, path
        best = splitter.best_expression(self._constructor.larger(splitter, node.test))
        return with_split(tree, path, best), path

    def _shrink_formula(self, tree: Tree) -> Changed:
        """Remove a feature from a formula. A tree that has no formula gets one instead."""
        assert self._constructor
        paths = [
            path for path in split_paths(tree) if len(features_of(split_at(tree, path).test)) > 1
        ]
        if not paths:
            return self._extend_formula(tree)
        path = self._rng.choice(paths)
        node = split_at(tree, path)
        assert isinstance(node.test, Below)
        splitter = self.splitter(tree, path, node.children)
        if not splitter:
            return tree, path
        best = splitter.best_expression(self._constructor.smaller(splitter, node.test))
        return with_split(tree, path, best), path

    def _cross(self, tree: Tree, donor: Tree) -> Changed:
        """Replace a random subtree below the root by a random subtree of the donor."""
        path = self._rng.choice([path for path, _ in nodes(tree)][1:])
        return with_node(tree, path, self._rng.choice([node for _, node in nodes(donor)])), path


def with_split(tree: Tree, path: NodePath, scored: ScoredSplit | None) -> Tree:
    """Return the tree with this split at `path`, or unchanged if there is none."""
    return with_node(tree, path, scored.split) if scored else tree
