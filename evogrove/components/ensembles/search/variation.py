"""Strongly typed variation of vote trees.

A point in a tree has a type: `PREDICTION` for a vote or a member, or (classifier, parameter) for
a hyperparameter. Only points of one type are exchanged, so every offspring is valid.
"""

import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from evogrove.components.base.evolution import MAX_HEIGHT
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import Member, Tree, Vote, VoteKind, height

PREDICTION = ("prediction",)
ARITIES = (3, 5)
_VOTE_RATE = 0.3
"""How often the grow method makes a node a vote, and not a member."""
_DIVERSITY_POINTS = 30
"""Crossover by diversity compares at most this many subtrees of each parent."""

Distances = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Point(NamedTuple):
    """A place in a tree where it may vary. `path` holds the child positions from the root."""

    path: tuple[int, ...]
    type: tuple[str, ...]
    value: Any


def points(tree: Tree, with_parameters: bool, path: tuple[int, ...] = ()) -> Iterator[Point]:
    """Yield every subtree and, if `with_parameters`, every hyperparameter of every member."""
    yield Point(path, PREDICTION, tree)
    if isinstance(tree, Vote):
        for position, child in enumerate(tree.children):
            yield from points(child, with_parameters, (*path, position))
    elif with_parameters:
        for name, value in tree.classifier.params:
            yield Point(path, (tree.classifier.name, name), value)


def replaced(tree: Tree, point: Point, value: Any, depth: int = 0) -> Tree:
    """Return the tree with `value` at `point`."""
    if isinstance(tree, Vote) and depth < len(point.path):
        children = list(tree.children)
        position = point.path[depth]
        children[position] = replaced(children[position], point, value, depth + 1)
        return tree._replace(children=tuple(children))
    if isinstance(tree, Member) and point.type != PREDICTION:
        return tree._replace(classifier=tree.classifier.having(**{point.type[1]: value}))
    return value


def random_tree(
    new_member: Callable[[], Member],
    kind: VoteKind,
    rng: random.Random,
    depth: int,
    full: bool = False,
) -> Tree:
    """Make a tree by Koza's grow method, or by his `full` method, where no branch ends early."""
    if depth == 0 or (not full and rng.random() > _VOTE_RATE):
        return new_member()
    arity = rng.choice(ARITIES)
    children = [random_tree(new_member, kind, rng, depth - 1, full) for _ in range(arity)]
    return Vote(kind, tuple(children))


def ramped_tree(new_member: Callable[[], Member], kind: VoteKind, rng: random.Random) -> Tree:
    """Make a tree by ramped half-and-half, with up to two levels of votes."""
    return random_tree(new_member, kind, rng, depth=rng.randint(0, 2), full=rng.random() < 0.5)


def cross(
    first: Tree,
    second: Tree,
    rng: random.Random,
    with_parameters: bool = True,
    evaluator: Evaluator | None = None,
) -> Tree:
    """Replace one point of `first` by a point of the same type from `second`.

    With an `evaluator`, it prefers pairs of subtrees that fail on different rows.
    """
    targets = list(points(first, with_parameters))
    donors = list(points(second, with_parameters))
    common = {point.type for point in targets} & {point.type for point in donors}
    shared = rng.choice(sorted(common))
    targets = [point for point in targets if point.type == shared]
    donors = [point for point in donors if point.type == shared]
    if evaluator is not None and shared == PREDICTION:
        target, donor = _diverse_pair(targets, donors, evaluator, rng)
    else:
        target, donor = rng.choice(targets), rng.choice(donors)
    return _within_height(replaced(first, target, donor.value), first)


def mutate(
    tree: Tree, new_subtree: Callable[[], Tree], rng: random.Random, space: Space | None = None
) -> Tree:
    """Regrow one point. Hyperparameters are points only if there is a `space` to draw from."""
    candidates = list(points(tree, space is not None))
    point = rng.choice(candidates)
    if space is None or point.type == PREDICTION:
        return _within_height(replaced(tree, point, new_subtree()), tree)
    member = next(other.value for other in candidates if other.path == point.path)
    dimension = space.family_of(member).dimensions.get(point.type[1])
    return replaced(tree, point, dimension.sample(rng)) if dimension else tree


def failure_diversity(
    first: np.ndarray, second: np.ndarray, y: np.ndarray, distances: Distances = np.not_equal
) -> np.ndarray:
    """Measure how differently each row of `first` and each row of `second` fail on `y`.

    This is pairwise failure crediting (equation 3.2 of the thesis). Both hold predictions of shape
    (trees, rows). The result is 0 for a pair that makes the same errors, and 1 if they share none.
    """
    failures = distances(y, first).sum(axis=1)[:, None] + distances(y, second).sum(axis=1)
    differences = np.array([distances(labels, second).sum(axis=1) for labels in first])
    return np.where(failures > 0, differences / np.where(failures, failures, 1), 1.0)


def _diverse_pair(
    targets: list[Point], donors: list[Point], evaluator: Evaluator, rng: random.Random
) -> tuple[Point, Point]:
    """Draw a target and a donor in proportion to their failure diversity, where it is known."""
    targets = rng.sample(targets, min(len(targets), _DIVERSITY_POINTS))
    donors = rng.sample(donors, min(len(donors), _DIVERSITY_POINTS))
    cached_targets = [point for point in targets if evaluator.is_cached(point.value)]
    cached_donors = [point for point in donors if evaluator.is_cached(point.value)]
    if cached_targets and cached_donors:
        targets, donors = cached_targets, cached_donors
        first = np.array([evaluator.combiner.labels(point.value) for point in targets])
        second = np.array([evaluator.combiner.labels(point.value) for point in donors])
        rows = evaluator.rows
        credit = failure_diversity(first, second, rows.y, rows.target.distances).ravel()
        if credit.any():
            [pair] = rng.choices(range(len(credit)), credit.tolist())
            return targets[pair // len(donors)], donors[pair % len(donors)]
    return rng.choice(targets), rng.choice(donors)


def _within_height(offspring: Tree, parent: Tree) -> Tree:
    return offspring if height(offspring) <= MAX_HEIGHT else parent
