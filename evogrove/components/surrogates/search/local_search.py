"""The default breeder: each offspring is one structural move, then locally optimised."""

import random
from collections.abc import Sequence

import numpy as np

from evogrove.components.base.budget import Budget
from evogrove.components.base.evolution import MAX_HEIGHT, Individual
from evogrove.components.surrogates.expressions import Value
from evogrove.components.surrogates.search.construction import Constructor
from evogrove.components.surrogates.search.moves import Moves, applied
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

_PROMISING = 0.02
_FORMULA_EFFORT, _PAYING_FORMULA_EFFORT = 0.25, 0.6
_PAYING_ERRORS = 0.8


class LocalSearch:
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
        self._data, self._constructor, self._budget, self._rng = data, constructor, budget, rng
        self._objectives: dict[Tree, tuple[float, float]] = {}
        self._best: dict[tuple[float, bool], float] = {}
        self._settled: set[object] = set()
        self._moves = Moves(data, constructor, self._lead, rng)

    def niche(self, tree: Tree) -> bool:
        """Plain trees are kept apart, since a formula must later prove itself against them."""
        return has_formula(tree)

    def objectives(self, tree: Tree) -> tuple[float, float]:
        if (known := self._objectives.get(tree)) is None:
            known = self._objectives[tree] = (
                self._data.fitness(tree),
                complexity(tree, self._data.costs),
            )
        return known

    def first_trees(self, count: int) -> list[Tree]:
        """Greedy trees of every size, grown best-first as CART does."""
        trees: list[Tree] = [EMPTY_LEAF]
        options: dict[NodePath, tuple[float, Split]] = {}
        fresh: list[NodePath] = [()]
        while (
            self.objectives(trees[-1])[1] < self.max_complexity and not self._budget.out_of_time()
        ):
            for path in fresh:
                site = self._moves.site(trees[-1], path, (EMPTY_LEAF, EMPTY_LEAF), smooth=1.0)
                if (
                    site
                    and len(path) < MAX_HEIGHT
                    and (option := site.best_feature(np.arange(len(self._data.costs))))
                ):
                    gain = site.gain(option) / cost_of(option.split.test, self._data.costs)
                    options[path] = (gain, option.split)
            if not options or max(gain for gain, _ in options.values()) < 1e-6:
                break
            path = max(options, key=lambda path: options[path][0])
            split = options.pop(path)[1]
            self._moves.proven_features.update(features_of(split.test))
            trees.append(with_node(trees[-1], path, split))
            fresh = [(*path, 0), (*path, 1)]
        starts = trees[1:8]
        root = self._moves.site(EMPTY_LEAF, (), (EMPTY_LEAF, EMPTY_LEAF), smooth=1.0)
        if root and self._constructor and (pairs := self._constructor.equalities()):
            equality = applied(EMPTY_LEAF, (), root.best_expression(pairs))
            starts += [equality] * (self.objectives(equality)[1] <= self.max_complexity)
        return trees + [self._finish(tree, ()) for tree in starts]

    def offspring(self, parents: Sequence[Individual[Tree]], count: int) -> list[Tree]:
        rng, trees = self._rng, list[Tree]()
        plain = [parent for parent in parents if not has_formula(parent.tree)]
        leading = sorted(parents, key=lambda parent: -self._lead_over_all(parent.tree))[:count]
        effort = _PAYING_FORMULA_EFFORT if self._formulas_pay() else _FORMULA_EFFORT
        while len(trees) < count and not self._budget.out_of_time():
            formulas = self._constructor is not None and rng.random() < effort
            pool = leading if formulas else plain
            # Small trees are cheap to improve, and large ones grow from them.
            [parent] = rng.choices(pool, [(1 + parent.size) ** -0.3 for parent in pool])
            tree, path = self._moves.vary(parent.tree, pool, formulas)
            within = (
                height(tree) <= MAX_HEIGHT
                and complexity(tree, self._data.costs) <= self.max_complexity
            )
            trees.append(
                self._finish(tree, path) if within and tree != parent.tree else parent.tree
            )
        return trees

    def _finish(self, tree: Tree, changed: NodePath) -> Tree:
        """Re-choose the tests next to the change; if the tree then nears the front, all of them."""
        near = [(*changed, 0), (*changed, 1), changed, changed[:-1]]
        tree = self._polish(tree, list(dict.fromkeys(near)))
        if self._lead(tree) > -_PROMISING * (1 - self.objectives(tree)[0]):
            tree = self._polish(tree, split_paths(tree))
        fitness, size = self.objectives(tree)
        place = (size, has_formula(tree))
        self._best[place] = max(fitness, self._best.get(place, -np.inf))
        return tree

    def _best_up_to(self, size: float, formulas: bool) -> float:
        rivals = (
            best for (at, formula), best in self._best.items() if at <= size and formula <= formulas
        )
        return max(rivals, default=0)

    def _lead(self, tree: Tree) -> float:
        fitness, size = self.objectives(tree)
        return fitness - self._best_up_to(size, has_formula(tree))

    def _lead_over_all(self, tree: Tree) -> float:
        fitness, size = self.objectives(tree)
        return fitness - self._best_up_to(size, formulas=True)

    def _formulas_pay(self) -> bool:
        return any(
            1 - best < _PAYING_ERRORS * (1 - self._best_up_to(size, formulas=False))
            for (size, formula), best in self._best.items()
            if formula
        )

    def _polish(self, tree: Tree, paths: list[NodePath]) -> Tree:
        for path in paths:
            if isinstance(node_at(tree, path), Split):
                better = self._rechosen(tree, path)
                tree = better if self.objectives(better)[0] > self.objectives(tree)[0] else tree
        return tree

    def _rechosen(self, tree: Tree, path: NodePath) -> Tree:
        """The tree with the best test at `path` that costs no more, given the subtrees."""
        node = split_at(tree, path)
        situation = (
            node,
            *((split_at(tree, path[:depth]).test, branch) for depth, branch in enumerate(path)),
        )
        if situation in self._settled or not (site := self._moves.site(tree, path, node.children)):
            return tree
        self._settled.add(situation)
        test, cost = node.test, cost_of(node.test, self._data.costs)
        if self._constructor and isinstance(test, Below) and not isinstance(test.expression, Value):
            options = [
                site.best_expression(c)
                for c in ([test.expression], self._constructor.alike(site, test))
            ]
        else:
            options = [site.best_feature(self._moves.features(cost), round(cost_of(test)))]
        affordable = [o for o in options if o and cost_of(o.split.test, self._data.costs) <= cost]
        return applied(tree, path, max(affordable, key=lambda option: option.worth, default=None))
