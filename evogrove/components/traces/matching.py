"""Recombines drawn rows until they fill the trees' leaves as the training rows did.

A walk down one tree after another gets each column about right, but loses much of how they go
together. Here each leaf has a pull, which grows while it has too few rows and shrinks while it has
too many. In each round every row is crossed with another, and the child takes its place with a
chance that grows with the pull of its leaves.
"""

from collections.abc import Sequence

import numpy as np

from evogrove.components.traces.traces import TreeTrace

_ROUNDS = 30
_STEP = 0.7
_MEMORY = 0.9
_LEAST_SHARE = 0.002
"""A node with a smaller share of the training rows counts as a leaf."""
_COPIED = 0.3
"""The share of the children of distant parents that are whole copies."""


def matched(X: np.ndarray, trees: Sequence[TreeTrace], rng: np.random.Generator) -> np.ndarray:
    """Return as many rows, made of the cells of `X`. A category is given by its position."""
    leaves = np.array([_leaves(tree, X) for tree in trees])
    wanted = [len(X) * tree.count / tree.count[0] for tree in trees]
    pulls = [np.zeros(len(counts)) for counts in wanted]
    for _ in range(_ROUNDS):
        for counts, leaf, pull in zip(wanted, leaves, pulls, strict=True):
            shortfall = np.log((counts + 1) / (np.bincount(leaf, minlength=len(counts)) + 1))
            pull[:] = _MEMORY * pull + _STEP * shortfall / np.sqrt(len(trees))
        children = _crossed(X, leaves[rng.integers(len(trees))], rng)
        reached = np.array([_leaves(tree, children) for tree in trees])
        gain = sum(p[new] - p[old] for p, new, old in zip(pulls, reached, leaves, strict=True))
        is_taken = gain > rng.logistic(size=len(X))
        X, leaves = np.where(is_taken[:, None], children, X), np.where(is_taken, reached, leaves)
    return X


def _crossed(X: np.ndarray, leaf: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each row half the cells of one in the same `leaf`, or a few or all of any other's."""
    size, width = X.shape
    order, neighbour = np.argsort(leaf + rng.random(size)), np.empty(size, int)
    neighbour[order] = np.roll(order, 1)
    is_distant = rng.random(size) < 0.5
    partner = np.where(is_distant, rng.permutation(size), neighbour)
    share = np.where(is_distant, np.where(rng.random(size) < _COPIED, 1, 1.5 / width), 0.5)
    return np.where(rng.random(X.shape) < share[:, None], X[partner], X)


def _leaves(tree: TreeTrace, X: np.ndarray) -> np.ndarray:
    is_split = (tree.column >= 0) & (tree.count >= _LEAST_SHARE * tree.count[0])
    node = np.zeros(len(X), int)
    while len(rows := np.flatnonzero(is_split[node])):
        at = node[rows]
        cells = X[rows, tree.column[at]]
        goes_left = cells <= tree.threshold[at]
        if tree.sets:
            start, marks = tree.joined_sets
            by_set = start[at] >= 0
            goes_left[by_set] = marks[start[at[by_set]] + cells[by_set].astype(int)]
        node[rows] = np.where(goes_left, tree.left[at], tree.right[at])
    return node
