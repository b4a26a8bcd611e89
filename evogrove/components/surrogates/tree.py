"""Surrogate trees as immutable values."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evogrove.components.surrogates.expressions import Expression, evaluate, occurrences

CATEGORIES_PER_UNIT = 4
ABOVE_ALL = 1e300
"""The threshold of a split that only asks whether a number is known."""


@dataclass(frozen=True, slots=True)
class Below:
    """Branch 0 if the expression is below the threshold, else 1. Missing values take `missing`."""

    expression: Expression
    threshold: float
    missing: int = 1

    def branches(self, X: np.ndarray) -> np.ndarray:
        values = evaluate(self.expression, X)
        return (values >= self.threshold if self.missing == 0 else ~(values < self.threshold)).view(
            np.uint8
        )


@dataclass(frozen=True, slots=True)
class Among:
    """Branch 0 for the listed categories, 1 for any other. Missing values take `missing`."""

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
    """The thesis's split: a branch per category. Anything else goes with the commonest, 0."""

    feature: int
    count: int

    def branches(self, X: np.ndarray) -> np.ndarray:
        values = X[:, self.feature]
        return np.where(values >= 0, values, 0).astype(np.uint8)


Test = Below | Among | EachCategory


class Leaf(NamedTuple):
    """`value` holds class counts, or a regressor's mean. Of the real rows, `rows` came here, and
    `error` is the share of them on which the black box disagrees (a regressor's: their RMSE).

    `says` is the class's code or the number, where it need not follow from `value`: to find a rare
    class, a leaf may name it although most of its rows are of another.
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
EMPTY_LEAF = Leaf()
"""What a search puts at every leaf; the counts are filled in afterwards."""


def nodes(tree: Tree, path: NodePath = ()) -> Iterator[tuple[NodePath, Tree]]:
    yield path, tree
    if isinstance(tree, Split):
        for branch, child in enumerate(tree.children):
            yield from nodes(child, (*path, branch))


def leaves(tree: Tree) -> list[Leaf]:
    return (
        [tree]
        if isinstance(tree, Leaf)
        else [leaf for child in tree.children for leaf in leaves(child)]
    )


def height(tree: Tree) -> int:
    return 0 if isinstance(tree, Leaf) else 1 + max(map(height, tree.children))


def node_at(tree: Tree, path: NodePath) -> Tree:
    """The node at `path`, or the leaf at which the path runs out."""
    for branch in path:
        tree = tree.children[branch] if isinstance(tree, Split) else tree
    return tree


def split_at(tree: Tree, path: NodePath) -> Split:
    node = node_at(tree, path)
    assert isinstance(node, Split)
    return node


def split_paths(tree: Tree) -> list[NodePath]:
    """Each split before those below it, and its last branch first."""
    paths: list[NodePath] = []
    waiting: list[tuple[NodePath, Tree]] = [((), tree)]
    while waiting:
        path, node = waiting.pop()
        if isinstance(node, Split):
            paths.append(path)
            waiting += [((*path, n), child) for n, child in enumerate(node.children)]
    return paths


def with_node(tree: Tree, path: NodePath, node: Tree) -> Tree:
    if not path:
        return node
    assert isinstance(tree, Split)
    children = list(tree.children)
    children[path[0]] = with_node(children[path[0]], path[1:], node)
    return Split(tree.test, tuple(children))


def refilled(tree: Tree, new_leaves: Iterable[Leaf]) -> Tree:
    remaining = iter(new_leaves)
    if isinstance(tree, Leaf):
        return next(remaining)
    return Split(tree.test, tuple(refilled(child, remaining) for child in tree.children))


def features_of(test: Test) -> list[int]:
    return list(occurrences(test.expression)) if isinstance(test, Below) else [test.feature]


def has_formula(tree: Tree) -> bool:
    """Whether any split combines columns."""
    return isinstance(tree, Split) and (
        len(features_of(tree.test)) > 1 or any(map(has_formula, tree.children))
    )


def cost_of(test: Test, costs: Sequence[float] | None = None) -> float:
    """1 per feature occurrence, and for a group 1 per four categories; times the user's costs."""
    units = math.ceil(len(test.codes) / CATEGORIES_PER_UNIT) if isinstance(test, Among) else 1
    return max(1, units) * sum(
        1 if costs is None else costs[feature] for feature in features_of(test)
    )


def complexity(tree: Tree, costs: Sequence[float] | None = None) -> float:
    if isinstance(tree, Leaf):
        return 0
    total = cost_of(tree.test, costs) + sum(complexity(child, costs) for child in tree.children)
    total = round(total, 9)
    return total if total % 1 else int(total)


def leaf_positions(tree: Tree, X: np.ndarray) -> np.ndarray:
    """For each row, the position of its leaf in `leaves(tree)`."""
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
    """The same tree with each many-way split as a chain of two-way ones; leaves change order."""
    if isinstance(tree, Leaf):
        return tree
    children = [binary(child) for child in tree.children]
    if not isinstance(tree.test, EachCategory):
        return Split(tree.test, tuple(children))
    chain = children[0]
    for code, child in enumerate(children[1:], start=1):
        chain = Split(Among(tree.test.feature, (code,)), (child, chain))
    return chain
