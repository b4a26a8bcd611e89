"""The structural changes that the default breeder makes to a tree."""

import random
from collections.abc import Callable, Sequence

import numpy as np

from evogrove.components.base.evolution import Individual
from evogrove.components.surrogates.search.construction import Constructor
from evogrove.components.surrogates.search.rows import SearchRows
from evogrove.components.surrogates.search.site import Option, Site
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
    node_at,
    nodes,
    split_at,
    split_paths,
    with_node,
)

_SMOOTH = 0.2
_MIN_ROWS = 4
_MAX_SCANNED = 120
_CROSSOVER_RATE = 0.08

Changed = tuple[Tree, NodePath]
"""A tree, and where it was changed."""


class Moves:
    """`lead` says how far a tree is ahead of the best so far at its complexity."""

    def __init__(
        self,
        data: SearchRows,
        constructor: Constructor | None,
        lead: Callable[[Tree], float],
        rng: random.Random,
    ) -> None:
        self._data, self._constructor, self._lead, self._rng = data, constructor, lead, rng
        self._costs = np.array(data.costs)
        self.proven_features: set[int] = set()
        self._formulas = False

    def vary(self, tree: Tree, parents: Sequence[Individual[Tree]], formulas: bool) -> Changed:
        """One random move, or crossover with one of the `parents`. Without `formulas`, no move
        makes one."""
        self._formulas = formulas
        odds: dict[Callable[[Tree], Changed], float] = {
            self._grow: 2, self._insert: 1.5, self._prune: 2, self._kick: 1.5, self._widen: 0.2,
        }  # fmt: skip
        if formulas:
            odds |= {self._construct: 6, self._shrink: 1.5}
        if isinstance(tree, Leaf):
            return self._grow(tree)
        if self._rng.random() < _CROSSOVER_RATE:
            return self._cross(tree, self._rng.choice(parents).tree)
        [move] = self._rng.choices(list(odds), list(odds.values()))
        return move(tree)

    def _grow(self, tree: Tree) -> Changed:
        """Split a leaf, chosen by its errors. One split may not pay, so sometimes make two."""
        paths = [path for path, node in nodes(tree) if isinstance(node, Leaf)]
        [path] = self._rng.choices(paths, (self._data.leaf_errors(tree) + 1e-9).tolist())
        grown = self._split_leaf(tree, path)
        if grown is not tree and self._rng.random() < 0.3:
            grown = self._split_leaf(grown, (*path, self._rng.randrange(2)))
        return grown, path

    def _split_leaf(self, tree: Tree, path: NodePath) -> Tree:
        if not (site := self.site(tree, path, (EMPTY_LEAF, EMPTY_LEAF), smooth=1.0)):
            return tree
        if self._constructor and self._formulas and self._rng.random() < 0.4:
            return applied(tree, path, site.best_expression(self._constructor.larger(site, None)))
        return applied(
            tree, path, site.best_feature(self.features(share=self._rng.choice((0.3, 1.0))))
        )

    def _insert(self, tree: Tree) -> Changed:
        """Put a new split above a subtree, with a leaf on its other side."""
        path = self._rng.choice(split_paths(tree))
        site = self.site(tree, path, (EMPTY_LEAF, node_at(tree, path)))
        option = site.best_feature(self.features()) if site else None
        return applied(tree, path, option), path

    def _prune(self, tree: Tree) -> Changed:
        """Replace a split by one of its subtrees: the least harmful of a few such cuts."""
        cuts = [
            (path, child) for path in split_paths(tree) for child in split_at(tree, path).children
        ]
        pruned = [
            (with_node(tree, path, child), path)
            for path, child in self._rng.sample(cuts, min(3, len(cuts)))
        ]
        return max(pruned, key=lambda pair: self._lead(pair[0]))

    def _kick(self, tree: Tree) -> Changed:
        """Force another feature on a node, and regrow below it as many splits as there were."""
        path = self._rng.choice(split_paths(tree))
        node = split_at(tree, path)
        regrow = self._rng.random() < 0.5 and height(node) <= 3
        site = self.site(
            tree,
            path,
            (EMPTY_LEAF, EMPTY_LEAF) if regrow else node.children,
            1.0 if regrow else _SMOOTH,
        )
        others = np.setdiff1d(self.features(share=0.4), features_of(node.test))
        kicked = applied(tree, path, site.best_feature(others) if site else None)
        for _ in range(len(split_paths(node)) - 1 if regrow and kicked is not tree else 0):
            paths = [leaf_path for leaf_path, leaf in nodes(kicked) if isinstance(leaf, Leaf)]
            errors = self._data.leaf_errors(kicked) * [
                leaf_path[: len(path)] == path for leaf_path in paths
            ]
            kicked = self._split_leaf(kicked, paths[int(errors.argmax())])
        return kicked, path

    def _widen(self, tree: Tree) -> Changed:
        """Let a split name four more categories."""
        path = self._rng.choice(split_paths(tree))
        node = split_at(tree, path)
        many = np.flatnonzero(self._data.category_counts > 9)
        site = self.site(tree, path, node.children) if len(many) else None
        units = 1 + (round(cost_of(node.test)) if isinstance(node.test, Among) else 1)
        option = site.best_feature(many, units) if site else None
        return applied(tree, path, option), path

    def _construct(self, tree: Tree) -> Changed:
        """Add a feature to a test; sometimes in place of a split just below it."""
        assert self._constructor
        path = self._rng.choice(split_paths(tree))
        if self._rng.random() < 0.3 and (below := split_paths(node_at(tree, path))[1:]):
            lower = (*path, *self._rng.choice(below))
            tree = with_node(tree, lower, self._rng.choice(split_at(tree, lower).children))
        node = split_at(tree, path)
        site = self.site(tree, path, node.children)
        option = site.best_expression(self._constructor.larger(site, node.test)) if site else None
        return applied(tree, path, option), path

    def _shrink(self, tree: Tree) -> Changed:
        assert self._constructor
        paths = [
            path for path in split_paths(tree) if len(features_of(split_at(tree, path).test)) > 1
        ]
        if not paths:
            return self._construct(tree)
        path = self._rng.choice(paths)
        node = split_at(tree, path)
        assert isinstance(node.test, Below)
        site = self.site(tree, path, node.children)
        option = site.best_expression(self._constructor.smaller(site, node.test)) if site else None
        return applied(tree, path, option), path

    def _cross(self, tree: Tree, donor: Tree) -> Changed:
        path = self._rng.choice([path for path, _ in nodes(tree)][1:])
        return with_node(tree, path, self._rng.choice([node for _, node in nodes(donor)])), path

    def features(self, max_cost: float = np.inf, share: float = 1.0) -> np.ndarray:
        """Features to scan: a random `share`; of very many, a sample and those that have served."""
        features = np.flatnonzero(self._costs <= max_cost)
        count = max(1, min(round(share * len(features)), _MAX_SCANNED))
        if count >= len(features):
            return features
        sampled = set(features[self._rng.sample(range(len(features)), count)].tolist())
        proven = (
            {feature for feature in self.proven_features if self._costs[feature] <= max_cost}
            if share == 1
            else set()
        )
        return np.array(sorted(sampled | proven))

    def site(
        self, tree: Tree, path: NodePath, children: Sequence[Tree], smooth: float = _SMOOTH
    ) -> Site | None:
        rows = self._data.reaching(tree, path)
        return Site(self._data, rows, children, smooth) if len(rows) >= _MIN_ROWS else None


def applied(tree: Tree, path: NodePath, option: Option | None) -> Tree:
    return with_node(tree, path, option.split) if option else tree
