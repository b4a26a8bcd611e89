"""Shapley values of rows against background rows, from a model's scores for their mixtures.

A walk turns a background row into the explained row, one column at a time, and credits each
column with the change in the score. So the credits of every walk add up, whatever its order.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

EXACT_COLUMNS = 5
"""If two rows differ in at most this many columns, every order is walked, which is exact."""
_STEP_BUDGET = 20
"""Otherwise as many orders as fit into this many steps are walked, forwards and backwards."""
_CHUNK_CELLS = 4_000_000

ScoreMixtures = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Returns one score for each mixture. It takes the mixtures' explained rows and background rows, as
positions, and a mask of shape (mixtures, columns) that is true where a cell is the explained row's.
"""


class _Walks(NamedTuple):
    """The walks from one background row to one explained row. A mixture is scored only once."""

    columns: np.ndarray
    """The positions of the columns in which the two rows differ."""
    turns: np.ndarray
    """The step at which each walk changes each column, of shape (walks, columns)."""
    mixtures: np.ndarray
    """For each distinct mixture, a walk that passes it and its step there: shape (2, mixtures)."""
    stops: np.ndarray
    """The mixtures that each walk passes, of shape (walks, columns + 1)."""


def shapley_values(differs: np.ndarray, score: ScoreMixtures) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's Shapley values against each background row, and that row's score.

    `differs` marks where a row differs from a background row: (rows, background rows, columns).
    The values have the same shape, and the scores have its first two axes.
    """
    rows, background_size, width = differs.shape
    # The legacy generator gives the same numbers in every version of NumPy, so reasons are stable.
    draws = np.random.RandomState(0)
    priorities = draws.random_sample((background_size, _STEP_BUDGET // EXACT_COLUMNS, width))
    keys = np.asarray(draws.randint(2**63, size=width, dtype=np.uint64))
    pairs = list(np.ndindex(rows, background_size))
    walks = [_walks(np.flatnonzero(differs[pair]), priorities[pair[1]], keys) for pair in pairs]
    values, baselines = np.zeros(differs.shape), np.zeros((rows, background_size))
    for pair, pair_walks, scores in zip(
        pairs, walks, _scores(pairs, walks, width, score), strict=True
    ):
        passed = scores[pair_walks.stops]
        gains = np.take_along_axis(np.diff(passed, axis=1), pair_walks.turns, axis=1)
        values[pair][pair_walks.columns] = gains.mean(axis=0)
        baselines[pair] = passed[0, 0]
    return values, baselines


def _walks(columns: np.ndarray, priorities: np.ndarray, keys: np.ndarray) -> _Walks:
    """Plan the walks over `columns`. Each row of `priorities` defines one random order."""
    count = len(columns)
    if count <= EXACT_COLUMNS:
        orders = np.array(list(itertools.permutations(range(count))), dtype=int)
    else:
        forwards = priorities[: max(1, _STEP_BUDGET // count), columns].argsort(axis=1)
        orders = np.vstack([forwards, forwards[:, ::-1]])
    # The sum of its columns' random keys is a hash of a mixture, for any number of columns.
    hashes = np.zeros((len(orders), count + 1), np.uint64)
    hashes[:, 1:] = keys[columns][orders].cumsum(axis=1)
    _, first, stops = np.unique(hashes, return_index=True, return_inverse=True)
    return _Walks(columns, orders.argsort(axis=1), np.array(divmod(first, count + 1)), stops)


def _scores(
    pairs: list[tuple[int, ...]], walks: list[_Walks], width: int, score: ScoreMixtures
) -> list[np.ndarray]:
    """Score the mixtures of each pair of rows, in as few calls as memory allows."""
    starts = np.cumsum([0, *(len(pair_walks.turns) for pair_walks in walks)])
    turns = np.zeros((starts[-1], width), np.int32)
    for start, pair_walks in zip(starts, walks, strict=False):
        turns[start : start + len(pair_walks.turns), pair_walks.columns] = pair_walks.turns
    sizes = [pair_walks.mixtures.shape[1] for pair_walks in walks]
    walk, steps = np.hstack([pair_walks.mixtures for pair_walks in walks])
    walk += np.repeat(starts[:-1], sizes)
    row, background_row = np.repeat(pairs, sizes, axis=0).T
    size = max(1, _CHUNK_CELLS // width)
    scores = []
    for start in range(0, len(walk), size):
        part = slice(start, start + size)
        from_row = turns[walk[part]] < steps[part, None]
        scores.append(score(row[part], background_row[part], from_row))
    return np.split(np.concatenate(scores), np.cumsum(sizes)[:-1])
