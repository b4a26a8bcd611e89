"""Surrogate trees as immutable, hashable values.

A tree is a `Leaf` or a `Split`. A split's test sends each row of the encoded table `X`, of shape
(rows, features), to one of its children. In `X` a category is its code, and a missing value is NaN.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evogrove.components.tables.expressions import Expression, evaluate, occurrences

CATEGORIES_PER_UNIT = 4
"""How many categories a split may list for each unit of complexity."""
ABOVE_ALL = 1e300
"""The threshold of a split that only asks whether a number is known."""


@dataclass(frozen=True, slots=True)
class Below:
    """A numeric test: branch 0 if the expression is below the threshold, and otherwise branch 1.

    `missing` is the branch that a missing value takes.
    """

    expression: Expression
    threshold: float
    missing: int = 1

    def branches(self, X: np.ndarray) -> np.ndarray:
        values = evaluate(self.expression, X)
        # A comparison with NaN is false, so its form decides where missing values go.
        second = values >= self.threshold if self.missing == 0 else ~(values < self.threshold)
        return second.view(np.uint8)


@dataclass(frozen=True, slots=True)
class Among:
    """A categorical test: branch 0 for the listed categories, and branch 1 for any other.

    `missing` is the branch that a missing value takes.
    """

    feature: int
    codes: tuple[int, ...]
    missing: int = 1

    def branches(self, X: np.ndarray) -> np.ndarray:
        values = X[:, self.feature]
        inside = np.isnan(values) if self.missing == 0 else np.zeros(len(values), bool)
        for code in self.codes:
            inside |= values == code
        return (~inside).view(np.uint8)


@dataclass(frozen=True, slots=True)
class EachCategory:
    """The thesis's categorical test, with one branch for each of `count` categories.

    Missing and unseen values take branch 0, which is that of the commonest category.
    """

    feature: int
    count: int

    def branches(self, X: np.ndarray) -> np.ndarray:
        values = X[:, self.feature]
        return np.where(values >= 0, values, 0).astype(np.uint8)


Test = Below | Among | EachCategory


class Leaf(NamedTuple):
    """A leaf, with statistics of the real (not synthetic) rows that reach it.

    Attributes
    ----------
    value : the black box's class counts on those rows, or the mean of its numbers
    rows : the number of those rows
    error : the share of them on which the black box disagrees with the leaf, or their RMSE
    says : the predicted class code or number, or None to take it from `value`. To find a rare
        class, a leaf may predict it although most of its rows are of another.
    """

    value: tuple[float, ...] = ()
    rows: int = 0
    error: float = 0.0
    says: float | None = None


class Split(NamedTuple):
    test: Test
    children: tuple["Leaf | Split", ...]


Tree = Leaf | Split
NodePath = tuple[int, ...]
"""The branches that lead from the root to a node."""
EMPTY_LEAF = Leaf()
"""What a search puts at every leaf; the counts are filled in afterwards."""


def nodes(tree: Tree, path: NodePath = ()) -> Iterator[tuple[NodePath, Tree]]:
    """Yield every node with its path, in pre-order."""
    yield path, tree
    if isinstance(tree, Split):
        for branch, child in enumerate(tree.children):
            yield from nodes(child, (*path, branch))


def leaves(tree: Tree) -> list[Leaf]:
    if isinstance(tree, Leaf):
        return [tree]
    return [leaf for child in tree.children for leaf in leaves(child)]


def leaf_paths(tree: Tree) -> list[NodePath]:
    return [path for path, node in nodes(tree) if isinstance(node, Leaf)]


def height(tree: Tree) -> int:
    return 0 if isinstance(tree, Leaf) else 1 + max(map(height, tree.children))


def node_at(tree: Tree, path: NodePath) -> Tree:
    """Return the node at `path`, or the leaf that ends the path early."""
    for branch in path:
        tree = tree.children[branch] if isinstance(tree, Split) else tree
    return tree


def split_at(tree: Tree, path: NodePath) -> Split:
    node = node_at(tree, path)
    assert isinstance(node, Split)
    return node


def split_paths(tree: Tree) -> list[NodePath]:
    """Return the paths of all splits, parents before their children and last branches first."""
    paths: list[NodePath] = []
    waiting: list[tuple[NodePath, Tree]] = [((), tree)]
    while waiting:
        path, node = waiting.pop()
        if isinstance(node, Split):
            paths.append(path)
            waiting += [((*path, n), child) for n, child in enumerate(node.children)]
    return paths


def with_node(tree: Tree, path: NodePath, node: Tree) -> Tree:
    """Return the tree with `node` in place of the subtree at `path`."""
    if not path:
        return node
    assert isinstance(tree, Split)
    children = list(tree.children)
    children[path[0]] = with_node(children[path[0]], path[1:], node)
    return Split(tree.test, tuple(children))


def refilled(tree: Tree, new_leaves: Iterable[Leaf]) -> Tree:
    """Return the tree with its leaves replaced, in order, by `new_leaves`."""
    remaining = iter(new_leaves)
    if isinstance(tree, Leaf):
        return next(remaining)
    return Split(tree.test, tuple(refilled(child, remaining) for child in tree.children))


def features_of(test: Test) -> list[int]:
    """Return the features that a test reads, each as often as it appears."""
    return list(occurrences(test.expression)) if isinstance(test, Below) else [test.feature]


def has_formula(tree: Tree) -> bool:
    """Whether any split combines columns."""
    return isinstance(tree, Split) and (
        len(features_of(tree.test)) > 1 or any(map(has_formula, tree.children))
    )


def cost_of(test: Test, costs: Sequence[float] | None = None) -> float:
    """Return what a test adds to the complexity of a tree.

    Each use of a feature counts 1, or that feature's entry in `costs`. A test that lists categories
    counts once for every `CATEGORIES_PER_UNIT` of them.
    """
    units = math.ceil(len(test.codes) / CATEGORIES_PER_UNIT) if isinstance(test, Among) else 1
    cost = sum(1 if costs is None else costs[feature] for feature in features_of(test))
    return max(1, units) * cost


def complexity(tree: Tree, costs: Sequence[float] | None = None) -> float:
    """Return the summed cost of all tests, as an int if it is whole."""
    if isinstance(tree, Leaf):
        return 0
    total = cost_of(tree.test, costs) + sum(complexity(child, costs) for child in tree.children)
    total = round(total, 9)
    return total if total % 1 else int(total)


def leaf_positions(tree: Tree, X: np.ndarray) -> np.ndarray:
    """Return, for each row, the position of its leaf in `leaves(tree)`."""
    if isinstance(tree, Leaf):
        return np.zeros(len(X), dtype=np.int32)
    branches = tree.test.branches(X)
    positions = np.zeros(len(X), dtype=np.int32)
    offset = 0
    for branch, child in enumerate(tree.children):
        positions += (branches == branch) * (leaf_positions(child, X) + offset)
        offset += len(leaves(child))
    return positions


def binary(tree: Tree) -> Tree:
    """Rewrite each many-way split as a chain of two-way splits. This reorders the leaves."""
    if isinstance(tree, Leaf):
        return tree
    children = [binary(child) for child in tree.children]
    if not isinstance(tree.test, EachCategory):
        return Split(tree.test, tuple(children))
    chain = children[0]
    for code, child in enumerate(children[1:], start=1):
        chain = Split(Among(tree.test.feature, (code,)), (child, chain))
    return chain
