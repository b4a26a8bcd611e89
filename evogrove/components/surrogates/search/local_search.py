"""The default breeder, which makes NSGA-II a memetic algorithm.

The first trees are grown greedily. Each offspring is a parent after one mutation or crossover,
followed by local search: one node at a time gets the best test for the subtrees below it.
"""

import random
from collections.abc import Hashable, Sequence

import numpy as np

from evogrove.components.base.budget import Budget
from evogrove.components.base.evolution import MAX_HEIGHT, Individual
from evogrove.components.surrogates.search.construction import Constructor
from evogrove.components.surrogates.search.moves import Moves, with_split
from evogrove.components.surrogates.search.rows import SearchRows
from evogrove.components.surrogates.tree import (
    EMPTY_LEAF,
    Below,
    NodePath,
    Split,
    Tree,
    complexity,
    cost_of,
    features_of,
    has_formula,
    height,
    node_at,
    split_at,
    split_paths,
    with_node,
)
from evogrove.components.tables.expressions import Value

_NEAR_FRONT = 0.02
"""A tree is near the front if it trails the best by less than this share of its own error."""
_FORMULA_RATE = 0.25
_FORMULA_RATE_IF_USEFUL = 0.6
"""The share of offspring that may use formulas, before and after formulas have proved useful."""
_USEFUL_ERROR_RATIO = 0.8
"""Formulas are useful once they cut the error of plain trees to this share."""
_POLISHED_FIRST_TREES = 7


class LocalSearch:
    """A `Breeder` of locally optimised trees. Without a `constructor` it makes no formulas."""

    keeps_copies = False

    def __init__(
        self,
        data: SearchRows,
        constructor: Constructor | None,
        max_complexity: float,
        budget: Budget,
        rng: random.Random,
    ) -> None:
        self.max_complexity = max_complexity
        self._data = data
        self._constructor = constructor
        self._budget = budget
        self._rng = rng
        self._objectives: dict[Tree, tuple[float, float]] = {}
        self._best_fitness: dict[tuple[float, bool], float] = {}  # by complexity and niche
        self._optimised_nodes: set[Hashable] = set()
        self._moves = Moves(data, constructor, self._lead, rng)

    def niche(self, tree: Tree) -> bool:
        """Keep plain trees apart, since a formula must later prove itself against them."""
        return has_formula(tree)

    def objectives(self, tree: Tree) -> tuple[float, float]:
        if (found := self._objectives.get(tree)) is None:
            found = self._objectives[tree] = self._data.fitness(tree), self._complexity(tree)
        return found

    def first_trees(self, count: int) -> list[Tree]:
        """Return greedy trees of every size, and the smallest of them after local search."""
        greedy = self._greedy_trees()
        starts = greedy[1 : 1 + _POLISHED_FIRST_TREES]
        # No split on one feature hints at an equality of two, so they are tried at the start.
        root = self._moves.leaf_splitter(EMPTY_LEAF, ())
        if root and self._constructor and (equalities := self._constructor.equalities()):
            stump = with_split(EMPTY_LEAF, (), root.best_expression(equalities))
            if self._complexity(stump) <= self.max_complexity:
                starts.append(stump)
        return greedy + [self._optimise(tree, ()) for tree in starts]

    def offspring(self, parents: Sequence[Individual[Tree]], count: int) -> list[Tree]:
        plain = [parent for parent in parents if not has_formula(parent.tree)]
        leading = sorted(parents, key=lambda each: -self._lead(each.tree, over_all=True))[:count]
        formula_rate = _FORMULA_RATE_IF_USEFUL if self._formulas_are_useful() else _FORMULA_RATE
        trees: list[Tree] = []
        while len(trees) < count and not self._budget.out_of_time():
            allow_formulas = self._constructor is not None and self._rng.random() < formula_rate
            pool = leading if allow_formulas else plain
            # Small trees are cheap to improve, and large ones grow from them.
            [parent] = self._rng.choices(pool, [(1 + parent.size) ** -0.3 for parent in pool])
            tree, path = self._moves.vary(parent.tree, pool, allow_formulas)
            if tree != parent.tree and self._within_limits(tree):
                trees.append(self._optimise(tree, path))
            else:
                trees.append(parent.tree)
        return trees

    def _greedy_trees(self) -> list[Tree]:
        """Grow a tree best-first, as CART does, and return it at every size."""
        trees: list[Tree] = [EMPTY_LEAF]
        all_features = np.arange(len(self._data.costs))
        splits: dict[NodePath, Split] = {}
        gains: dict[NodePath, float] = {}
        new_leaves: list[NodePath] = [()]
        while self._complexity(trees[-1]) < self.max_complexity and not self._budget.out_of_time():
            for path in new_leaves:
                splitter = self._moves.leaf_splitter(trees[-1], path)
                if not splitter or len(path) >= MAX_HEIGHT:
                    continue
                if best := splitter.best_feature(all_features):
                    splits[path] = best.split
                    gains[path] = splitter.gain(best) / cost_of(best.split.test, self._data.costs)
            if max(gains.values(), default=0) < 1e-6:
                break
            path = max(gains, key=lambda path: gains[path])
            del gains[path]
            self._moves.useful_features.update(features_of(splits[path].test))
            trees.append(with_node(trees[-1], path, splits[path]))
            new_leaves = [(*path, 0), (*path, 1)]
        return trees

    def _fitness(self, tree: Tree) -> float:
        return self.objectives(tree)[0]

    def _complexity(self, tree: Tree) -> float:
        return complexity(tree, self._data.costs)

    def _within_limits(self, tree: Tree) -> bool:
        return height(tree) <= MAX_HEIGHT and self._complexity(tree) <= self.max_complexity

    def _optimise(self, tree: Tree, changed: NodePath) -> Tree:
        """Re-choose the tests next to a change, and all tests if the tree is near the front."""
        neighbours = [(*changed, 0), (*changed, 1), changed, changed[:-1]]
        tree = self._polish(tree, list(dict.fromkeys(neighbours)))
        if self._lead(tree) > -_NEAR_FRONT * (1 - self._fitness(tree)):
            tree = self._polish(tree, split_paths(tree))
        fitness, size = self.objectives(tree)
        key = (size, has_formula(tree))
        self._best_fitness[key] = max(fitness, self._best_fitness.get(key, -np.inf))
        return tree

    def _best_up_to(self, max_size: float, formulas: bool) -> float:
        """Return the best fitness so far up to a complexity, counting formulas only if asked."""
        fitnesses = (
            fitness
            for (size, with_formula), fitness in self._best_fitness.items()
            if size <= max_size and (formulas or not with_formula)
        )
        return max(fitnesses, default=0)

    def _lead(self, tree: Tree, over_all: bool = False) -> float:
        """Return a tree's margin over the best that is no larger.

        A plain tree is compared with plain ones only, unless `over_all` is set.
        """
        fitness, size = self.objectives(tree)
        return fitness - self._best_up_to(size, over_all or has_formula(tree))

    def _formulas_are_useful(self) -> bool:
        return any(
            1 - fitness < _USEFUL_ERROR_RATIO * (1 - self._best_up_to(size, formulas=False))
            for (size, with_formula), fitness in self._best_fitness.items()
            if with_formula
        )

    def _polish(self, tree: Tree, paths: list[NodePath]) -> Tree:
        """Re-choose the test at each of `paths` in turn, keeping each change that gains fitness."""
        for path in paths:
            if isinstance(node_at(tree, path), Split):
                candidate = self._with_best_test(tree, path)
                if self._fitness(candidate) > self._fitness(tree):
                    tree = candidate
        return tree

    def _with_best_test(self, tree: Tree, path: NodePath) -> Tree:
        """Return the tree with the best test at `path` that costs no more than the present one."""
        node = split_at(tree, path)
        # The same subtree under the same conditions has the same rows, so it is searched only once.
        ancestors = [(split_at(tree, path[:n]).test, branch) for n, branch in enumerate(path)]
        key = (node, *ancestors)
        if key in self._optimised_nodes:
            return tree
        splitter = self._moves.splitter(tree, path, node.children)
        if not splitter:
            return tree
        self._optimised_nodes.add(key)

        test, costs = node.test, self._data.costs
        max_cost = cost_of(test, costs)
        if self._constructor and isinstance(test, Below) and not isinstance(test.expression, Value):
            candidates = [
                splitter.best_expression([test.expression]),
                splitter.best_expression(self._constructor.same_size(splitter, test)),
            ]
        else:
            features = self._moves.features(max_cost)
            candidates = [splitter.best_feature(features, round(cost_of(test)))]
        affordable = [c for c in candidates if c and cost_of(c.split.test, costs) <= max_cost]
        return with_split(tree, path, max(affordable, key=lambda c: c.score, default=None))
