"""The default breeder: each offspring is one structural move, then locally optimised."""

import random
from collections.abc import Callable, Sequence

import numpy as np

from evogrove.components.budget import Budget
from evogrove.components.evolution import Individual
from evogrove.components.surrogates.construction import Constructor
from evogrove.components.surrogates.expressions import Value
from evogrove.components.surrogates.rows import SearchRows
from evogrove.components.surrogates.site import Option, Site
from evogrove.components.surrogates.tree import (
    Among,
    Below,
    Leaf,
    Path,
    Split,
    Tree,
    complexity,
    cost_of,
    features_of,
    height,
    node_at,
    nodes,
    with_node,
)

_LEAF = Leaf()
_SMOOTH = 0.2
_LEAST_ROWS = 4
_MOST_SCANNED = 120
_MOST_HEIGHT = 17
_PROMISING = 0.02


class LocalSearch:
    keeps_copies = False

    def __init__(
        self,
        data: SearchRows,
        constructor: Constructor | None,
        most_complexity: float,
        budget: Budget,
        rng: random.Random,
    ) -> None:
        self.most_complexity = most_complexity
        self._data, self._constructor, self._budget, self._rng = data, constructor, budget, rng
        self._costs = np.array(data.costs)
        self._objectives: dict[Tree, tuple[float, float]] = {}
        self._best_by_complexity: dict[float, float] = {}
        self._settled: set[object] = set()
        self._used: set[int] = set()
        self._moves: dict[Callable[[Tree], tuple[Tree, Path]], float] = {
            self._grow: 2, self._insert: 1.5, self._prune: 2, self._kick: 1.5, self._widen: 0.2,
        }  # fmt: skip
        if constructor:
            self._moves |= {self._construct: 3.5, self._shrink: 1}

    def objectives(self, tree: Tree) -> tuple[float, float]:
        if (known := self._objectives.get(tree)) is None:
            known = self._objectives[tree] = (
                self._data.fitness(tree),
                complexity(tree, self._data.costs),
            )
        return known

    def first_trees(self, count: int) -> list[Tree]:
        """Greedy trees of every size, grown best-first as CART does."""
        trees: list[Tree] = [_LEAF]
        options: dict[Path, tuple[float, Split]] = {}
        fresh: list[Path] = [()]
        while (
            self.objectives(trees[-1])[1] < self.most_complexity and not self._budget.out_of_time()
        ):
            for path in fresh:
                site = self._site(trees[-1], path, (_LEAF, _LEAF), smooth=1.0)
                if (
                    site
                    and len(path) < _MOST_HEIGHT
                    and (option := site.best_feature(np.arange(len(self._costs))))
                ):
                    gain = site.gain(option) / cost_of(option.split.test, self._data.costs)
                    options[path] = (gain, option.split)
            if not options or max(gain for gain, _ in options.values()) < 1e-6:
                break
            path = max(options, key=lambda path: options[path][0])
            split = options.pop(path)[1]
            self._used.update(features_of(split.test))
            trees.append(with_node(trees[-1], path, split))
            fresh = [(*path, 0), (*path, 1)]
        return trees + [self._finish(tree, ()) for tree in trees[1:8]]

    def offspring(self, parents: Sequence[Individual[Tree]], count: int) -> list[Tree]:
        rng, trees = self._rng, list[Tree]()
        while len(trees) < count and not self._budget.out_of_time():
            # Small trees are cheap to improve, and large ones grow from them.
            [parent] = rng.choices(parents, [(1 + parent.size) ** -0.3 for parent in parents])
            if isinstance(parent.tree, Split) and rng.random() < 0.08:
                tree, path = self._cross(parent.tree, rng.choice(parents).tree)
            else:
                [move] = (
                    rng.choices(list(self._moves), list(self._moves.values()))
                    if isinstance(parent.tree, Split)
                    else [self._grow]
                )
                tree, path = move(parent.tree)
            within = (
                height(tree) <= _MOST_HEIGHT
                and complexity(tree, self._data.costs) <= self.most_complexity
            )
            trees.append(
                self._finish(tree, path) if within and tree != parent.tree else parent.tree
            )
        return trees

    def _finish(self, tree: Tree, changed: Path) -> Tree:
        """Re-choose the tests next to the change; if the tree then nears the front, all of them."""
        near = [(*changed, 0), (*changed, 1), changed, changed[:-1]]
        tree = self._polish(tree, list(dict.fromkeys(near)))
        if self._lead(tree) > -_PROMISING * (1 - self.objectives(tree)[0]):
            tree = self._polish(tree, self._split_paths(tree))
        fitness, size = self.objectives(tree)
        self._best_by_complexity[size] = max(fitness, self._best_by_complexity.get(size, -np.inf))
        return tree

    def _lead(self, tree: Tree) -> float:
        fitness, size = self.objectives(tree)
        return fitness - max(
            (best for at, best in self._best_by_complexity.items() if at <= size), default=0
        )

    def _polish(self, tree: Tree, paths: list[Path]) -> Tree:
        for path in paths:
            if isinstance(node_at(tree, path), Split):
                better = self._rechosen(tree, path)
                tree = better if self.objectives(better)[0] > self.objectives(tree)[0] else tree
        return tree

    def _rechosen(self, tree: Tree, path: Path) -> Tree:
        """The tree with the best test at `path` that costs no more, given the subtrees."""
        node = self._split_at(tree, path)
        situation = (
            node,
            *(
                (self._split_at(tree, path[:depth]).test, branch)
                for depth, branch in enumerate(path)
            ),
        )
        if situation in self._settled or not (site := self._site(tree, path, node.children)):
            return tree
        self._settled.add(situation)
        test, cost = node.test, cost_of(node.test, self._data.costs)
        if self._constructor and isinstance(test, Below) and not isinstance(test.expression, Value):
            options = [
                site.best_expression(c)
                for c in ([test.expression], self._constructor.alike(site, test))
            ]
        else:
            options = [site.best_feature(self._features(cost), round(cost_of(test)))]
        affordable = [o for o in options if o and cost_of(o.split.test, self._data.costs) <= cost]
        return self._applied(
            tree, path, max(affordable, key=lambda option: option.worth, default=None)
        )

    def _grow(self, tree: Tree) -> tuple[Tree, Path]:
        """Split a leaf, chosen by its errors; sometimes a new leaf too, as one split may not
        pay."""
        paths = [path for path, node in nodes(tree) if isinstance(node, Leaf)]
        [path] = self._rng.choices(paths, (self._data.leaf_errors(tree) + 1e-9).tolist())
        grown = self._split_leaf(tree, path)
        if grown is not tree and self._rng.random() < 0.3:
            grown = self._split_leaf(grown, (*path, self._rng.randrange(2)))
        return grown, path

    def _split_leaf(self, tree: Tree, path: Path) -> Tree:
        if not (site := self._site(tree, path, (_LEAF, _LEAF), smooth=1.0)):
            return tree
        if self._constructor and self._rng.random() < 0.3:
            return self._applied(
                tree, path, site.best_expression(self._constructor.larger(site, None))
            )
        return self._applied(
            tree, path, site.best_feature(self._features(share=self._rng.choice((0.3, 1.0))))
        )

    def _insert(self, tree: Tree) -> tuple[Tree, Path]:
        """Put a new split above a subtree, with a leaf on its other side."""
        path = self._rng.choice(self._split_paths(tree))
        site = self._site(tree, path, (_LEAF, node_at(tree, path)))
        return self._applied(
            tree, path, site.best_feature(self._features()) if site else None
        ), path

    def _prune(self, tree: Tree) -> tuple[Tree, Path]:
        """Replace a split by one of its subtrees: the least harmful of a few such cuts."""
        cuts = [
            (path, child)
            for path in self._split_paths(tree)
            for child in self._split_at(tree, path).children
        ]
        pruned = [
            (with_node(tree, path, child), path)
            for path, child in self._rng.sample(cuts, min(3, len(cuts)))
        ]
        return max(pruned, key=lambda pair: self._lead(pair[0]))

    def _kick(self, tree: Tree) -> tuple[Tree, Path]:
        """Force another feature on a node, and regrow below it as many splits as there were."""
        path = self._rng.choice(self._split_paths(tree))
        node = self._split_at(tree, path)
        regrow = self._rng.random() < 0.5 and height(node) <= 3
        site = self._site(
            tree, path, (_LEAF, _LEAF) if regrow else node.children, 1.0 if regrow else _SMOOTH
        )
        others = np.setdiff1d(self._features(share=0.4), features_of(node.test))
        kicked = self._applied(tree, path, site.best_feature(others) if site else None)
        for _ in range(len(self._split_paths(node)) - 1 if regrow and kicked is not tree else 0):
            paths = [leaf_path for leaf_path, leaf in nodes(kicked) if isinstance(leaf, Leaf)]
            errors = self._data.leaf_errors(kicked) * [
                leaf_path[: len(path)] == path for leaf_path in paths
            ]
            kicked = self._split_leaf(kicked, paths[int(errors.argmax())])
        return kicked, path

    def _widen(self, tree: Tree) -> tuple[Tree, Path]:
        """Let a split name four more categories."""
        path = self._rng.choice(self._split_paths(tree))
        node, many = self._split_at(tree, path), np.flatnonzero(self._data.category_counts > 9)
        site = self._site(tree, path, node.children) if len(many) else None
        units = 1 + (round(cost_of(node.test)) if isinstance(node.test, Among) else 1)
        return self._applied(tree, path, site.best_feature(many, units) if site else None), path

    def _construct(self, tree: Tree) -> tuple[Tree, Path]:
        """Add a feature to a test; sometimes in place of a split just below it."""
        assert self._constructor
        path = self._rng.choice(self._split_paths(tree))
        if self._rng.random() < 0.3 and (below := self._split_paths(node_at(tree, path))[1:]):
            lower = (*path, *self._rng.choice(below))
            tree = with_node(tree, lower, self._rng.choice(self._split_at(tree, lower).children))
        node = self._split_at(tree, path)
        site = self._site(tree, path, node.children)
        return self._applied(
            tree,
            path,
            site.best_expression(self._constructor.larger(site, node.test)) if site else None,
        ), path

    def _shrink(self, tree: Tree) -> tuple[Tree, Path]:
        assert self._constructor
        paths = [
            path
            for path in self._split_paths(tree)
            if len(features_of(self._split_at(tree, path).test)) > 1
        ]
        if not paths:
            return self._construct(tree)
        path = self._rng.choice(paths)
        node = self._split_at(tree, path)
        assert isinstance(node.test, Below)
        site = self._site(tree, path, node.children)
        return self._applied(
            tree,
            path,
            site.best_expression(self._constructor.smaller(site, node.test)) if site else None,
        ), path

    def _cross(self, tree: Tree, donor: Tree) -> tuple[Tree, Path]:
        path = self._rng.choice([path for path, _ in nodes(tree)][1:])
        return with_node(tree, path, self._rng.choice([node for _, node in nodes(donor)])), path

    def _features(self, most_cost: float = np.inf, share: float = 1.0) -> np.ndarray:
        """Features to scan: a random `share`; of very many, a sample and those that have served."""
        features = np.flatnonzero(self._costs <= most_cost)
        count = max(1, min(round(share * len(features)), _MOST_SCANNED))
        if count >= len(features):
            return features
        sampled = set(features[self._rng.sample(range(len(features)), count)].tolist())
        proven = (
            {feature for feature in self._used if self._costs[feature] <= most_cost}
            if share == 1
            else set()
        )
        return np.array(sorted(sampled | proven))

    def _site(
        self, tree: Tree, path: Path, children: Sequence[Tree], smooth: float = _SMOOTH
    ) -> Site | None:
        rows = self._data.reaching(tree, path)
        return Site(self._data, rows, children, smooth) if len(rows) >= _LEAST_ROWS else None

    @staticmethod
    def _applied(tree: Tree, path: Path, option: Option | None) -> Tree:
        return with_node(tree, path, option.split) if option else tree

    @staticmethod
    def _split_paths(tree: Tree) -> list[Path]:
        paths: list[Path] = []
        waiting: list[tuple[Path, Split]] = [((), tree)] if isinstance(tree, Split) else []
        while waiting:
            path, node = waiting.pop()
            paths.append(path)
            waiting += [
                ((*path, n), child)
                for n, child in enumerate(node.children)
                if isinstance(child, Split)
            ]
        return paths

    @staticmethod
    def _split_at(tree: Tree, path: Path) -> Split:
        node = node_at(tree, path)
        assert isinstance(node, Split)
        return node
