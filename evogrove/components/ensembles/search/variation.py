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
_DIVERSITY_POINTS = 30

Distances = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Point(NamedTuple):
    path: tuple[int, ...]
    type: tuple[str, ...]
    value: Any


def points(tree: Tree, with_parameters: bool, path: tuple[int, ...] = ()) -> Iterator[Point]:
    yield Point(path, PREDICTION, tree)
    if isinstance(tree, Vote):
        for position, child in enumerate(tree.children):
            yield from points(child, with_parameters, (*path, position))
    elif with_parameters:
        for name, value in tree.classifier.params:
            yield Point(path, (tree.classifier.name, name), value)


def replaced(tree: Tree, point: Point, value: Any, depth: int = 0) -> Tree:
    if isinstance(tree, Vote) and depth < len(point.path):
        children, position = list(tree.children), point.path[depth]
        children[position] = replaced(children[position], point, value, depth + 1)
        return tree._replace(children=tuple(children))
    if isinstance(tree, Member) and point.type != PREDICTION:
        return tree._replace(classifier=tree.classifier.having(**{point.type[1]: value}))
    subtree: Tree = value
    return subtree


def random_tree(
    new_member: Callable[[], Member],
    kind: VoteKind,
    depth: int,
    full: bool,
    rng: random.Random,
) -> Tree:
    """Koza's full method, or his grow method, in which a branch may end early."""
    if depth == 0 or (not full and rng.random() > _VOTE_RATE):
        return new_member()
    return Vote(
        kind,
        tuple(
            random_tree(new_member, kind, depth - 1, full, rng) for _ in range(rng.choice(ARITIES))
        ),
    )


def ramped_tree(new_member: Callable[[], Member], kind: VoteKind, rng: random.Random) -> Tree:
    return random_tree(new_member, kind, rng.randint(0, 2), rng.random() < 0.5, rng)


def cross(
    first: Tree,
    second: Tree,
    rng: random.Random,
    with_parameters: bool = True,
    evaluator: Evaluator | None = None,
) -> Tree:
    """One-point crossover. An `evaluator` makes it prefer points that fail on different rows."""
    ours, theirs = (list(points(tree, with_parameters)) for tree in (first, second))
    shared = rng.choice(sorted({point.type for point in ours} & {point.type for point in theirs}))
    ours, theirs = ([point for point in found if point.type == shared] for found in (ours, theirs))
    if evaluator is not None and shared == PREDICTION:
        target, donor = _diverse_pair(ours, theirs, evaluator, rng)
    else:
        target, donor = rng.choice(ours), rng.choice(theirs)
    return _within_height(replaced(first, target, donor.value), first)


def mutate(
    tree: Tree, new_subtree: Callable[[], Tree], rng: random.Random, space: Space | None = None
) -> Tree:
    """Regrow one point. Hyperparameters are points only if there is a `space` to draw from."""
    found = list(points(tree, space is not None))
    point = rng.choice(found)
    if space is None or point.type == PREDICTION:
        return _within_height(replaced(tree, point, new_subtree()), tree)
    member = next(other.value for other in found if other.path == point.path)
    dimension = space.family_of(member).dimensions.get(point.type[1])
    return replaced(tree, point, dimension.sample(rng)) if dimension else tree


def failure_diversity(
    first: np.ndarray, second: np.ndarray, y: np.ndarray, distances: Distances = np.not_equal
) -> np.ndarray:
    """Pairwise failure crediting (equation 3.2) between two stacks of answers."""
    failures = distances(y, first).sum(axis=1)[:, None] + distances(y, second).sum(axis=1)
    differences = np.array([distances(labels, second).sum(axis=1) for labels in first])
    return np.where(failures > 0, differences / np.where(failures, failures, 1), 1.0)


def _diverse_pair(
    ours: list[Point], theirs: list[Point], evaluator: Evaluator, rng: random.Random
) -> tuple[Point, Point]:
    ours, theirs = (
        rng.sample(found, min(len(found), _DIVERSITY_POINTS)) for found in (ours, theirs)
    )
    known = [
        [point for point in found if evaluator.present(point.value) is point.value]
        for found in (ours, theirs)
    ]
    if all(known):
        ours, theirs = known
        first, second = (
            np.array([evaluator.combiner.labels(point.value) for point in found]) for found in known
        )
        rows = evaluator.rows
        credit = failure_diversity(first, second, rows.y, rows.target.distances).ravel()
        if credit.any():
            [pair] = rng.choices(range(len(credit)), credit.tolist())
            return ours[pair // len(theirs)], theirs[pair % len(theirs)]
    return rng.choice(ours), rng.choice(theirs)


def _within_height(offspring: Tree, parent: Tree) -> Tree:
    return offspring if height(offspring) <= MAX_HEIGHT else parent
