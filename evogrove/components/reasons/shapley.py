"""Shapley values of rows against background rows, from a model's scores for their mixtures.

A walk turns a background row into the explained row, one column at a time, and credits each
column with the change in the score. So the credits of every walk add up, whatever its order.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

EXACT_COLUMNS = 5
"""Where two rows differ in no more columns than these, every order is walked."""
_STEPS = 20
"""Otherwise a few orders are, each forwards and backwards: as many as fit into these steps."""
_CHUNK_CELLS = 4_000_000

ScoreMixtures = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Gets for each mixture a row's position, a background row's, and a mask of the columns that come
from the row. Gives one score each."""


class _Walks(NamedTuple):
    """Between one row and one background row. They pass `mixtures`, each scored only once."""

    columns: np.ndarray
    turns: np.ndarray
    """Per walk and column, the number of steps before it."""
    mixtures: np.ndarray
    """Each as a walk that passes it, and the steps to there."""
    stops: np.ndarray
    """Per walk, the mixtures that it passes."""


def shapley_values(differs: np.ndarray, score: ScoreMixtures) -> tuple[np.ndarray, np.ndarray]:
    """Values of shape (rows, columns), and for each row the background's mean score.

    `differs` has the shape (rows, background rows, columns).
    """
    rows, partners, width = differs.shape
    # This generator's numbers never change between versions of NumPy, and so reasons do not.
    draws = np.random.RandomState(0)
    priorities = draws.random_sample((partners, _STEPS // EXACT_COLUMNS, width))
    keys = np.asarray(draws.randint(2**63, size=width, dtype=np.uint64))
    pairs = list(np.ndindex(rows, partners))
    walks = [_walks(np.flatnonzero(differs[pair]), priorities[pair[1]], keys) for pair in pairs]
    values, baselines = np.zeros((rows, width)), np.zeros(rows)
    for (row, _), own, scores in zip(
        pairs, walks, _scores(pairs, walks, width, score), strict=True
    ):
        gains = np.diff(scores[own.stops], axis=1)
        values[row, own.columns] += np.take_along_axis(gains, own.turns, axis=1).mean(axis=0)
        baselines[row] += scores[own.stops[0, 0]]
    return values / partners, baselines / partners


def _walks(columns: np.ndarray, priorities: np.ndarray, keys: np.ndarray) -> _Walks:
    count = len(columns)
    if count <= EXACT_COLUMNS:
        orders = np.array(list(itertools.permutations(range(count))), dtype=int)
    else:
        forwards = priorities[: max(1, _STEPS // count), columns].argsort(axis=1)
        orders = np.vstack([forwards, forwards[:, ::-1]])
    # A sum of random keys names a set of columns, however many there are.
    sets = np.zeros((len(orders), count + 1), np.uint64)
    sets[:, 1:] = keys[columns][orders].cumsum(axis=1)
    _, first, stops = np.unique(sets, return_index=True, return_inverse=True)
    return _Walks(columns, orders.argsort(axis=1), np.array(divmod(first, count + 1)), stops)


def _scores(
    pairs: list[tuple[int, ...]], walks: list[_Walks], width: int, score: ScoreMixtures
) -> list[np.ndarray]:
    """Those of each pair's mixtures, in as few calls as memory allows."""
    starts = np.cumsum([0, *(len(own.turns) for own in walks)])
    turns = np.zeros((starts[-1], width), np.int32)
    for start, own in zip(starts, walks, strict=False):
        turns[start : start + len(own.turns), own.columns] = own.turns
    sizes = [own.mixtures.shape[1] for own in walks]
    walk, steps = np.hstack([own.mixtures for own in walks])
    walk += np.repeat(starts[:-1], sizes)
    row, partner = np.repeat(pairs, sizes, axis=0).T
    size = max(1, _CHUNK_CELLS // width)
    scores = [
        score(row[part], partner[part], turns[walk[part]] < steps[part, None])
        for part in (slice(start, start + size) for start in range(0, len(walk), size))
    ]
    return np.split(np.concatenate(scores), np.cumsum(sizes)[:-1])
