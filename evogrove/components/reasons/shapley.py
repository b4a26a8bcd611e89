"""Shapley values of rows against background rows, from a model's scores for their mixtures.

A walk turns a background row into the explained row, one column at a time, and credits each
column with the change in the score. So the credits of every walk add up, whatever its order.
"""

import itertools
from collections.abc import Callable
from functools import cache, lru_cache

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


def shapley_values(differs: np.ndarray, score: ScoreMixtures) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's Shapley values against each background row, and that row's score.

    `differs` marks where a row differs from a background row: (rows, background rows, columns).
    The values have the same shape, and the scores have its first two axes.
    """
    rows, background_size, width = differs.shape
    priorities, keys = _draws(background_size, width)
    pairs = differs.reshape(-1, width)
    counts = pairs.sum(axis=1)
    pair, turns = _walks(pairs, counts, priorities)
    # The sum of its columns' random keys is a hash of a mixture, so each is scored only once.
    steps = np.arange(counts.max() + 1)
    hashes = np.zeros((len(pair), len(steps)), np.uint64)
    hashes[:, 1:] = keys[turns.argsort(axis=1)[:, : len(steps) - 1]].cumsum(axis=1)
    walk, step = np.nonzero(steps <= counts[pair, None])
    salted = hashes[walk, step] + pair[walk].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    _, first, mixture = np.unique(salted, return_index=True, return_inverse=True)
    size, scores = max(1, _CHUNK_CELLS // width), []
    for chosen in np.split(first, range(size, len(first), size)):
        from_row = turns[walk[chosen]] < step[chosen, None]
        scores.append(score(*np.divmod(pair[walk[chosen]], background_size), from_row))
    passed = np.zeros((len(pair), len(steps) + 1))
    passed[walk, step] = np.concatenate(scores)[mixture]
    gains = np.take_along_axis(np.diff(passed, axis=1), np.minimum(turns, steps[-1]), axis=1)
    starts = np.flatnonzero(np.diff(pair, prepend=-1))
    values = np.add.reduceat(np.where(pairs[pair], gains, 0), starts) / np.bincount(pair)[:, None]
    return values.reshape(differs.shape), passed[starts, 0].reshape(rows, background_size)


@lru_cache(maxsize=8)
def _draws(background_size: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw some orders of the columns for each background row, and a key for each column."""
    # The legacy generator gives the same numbers in every version of NumPy, so reasons are stable.
    draws = np.random.RandomState(0)
    priorities = draws.random_sample((background_size, _STEP_BUDGET // EXACT_COLUMNS, width))
    return priorities, np.asarray(draws.randint(2**63, size=width, dtype=np.uint64))


@cache
def _all_orders(count: int) -> np.ndarray:
    return np.array(list(itertools.permutations(range(count))), dtype=int)


def _walks(
    pairs: np.ndarray, counts: np.ndarray, priorities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Plan the walks between pairs of rows that differ in so many columns.

    Return each walk's pair, in rising order, and the step at which it changes each column. A
    column in which the rows are equal has a step that never comes.
    """
    width = pairs.shape[1]
    orders = np.where(counts > EXACT_COLUMNS, np.maximum(1, _STEP_BUDGET // counts.clip(1)), 0)
    pair, order = np.nonzero(np.arange(priorities.shape[1]) < orders[:, None])
    ranks = np.where(pairs[pair], priorities[pair % len(priorities), order], 2).argsort().argsort()
    owners, turns = [pair, pair], [ranks, counts[pair, None] - 1 - ranks]
    for count in np.unique(counts[counts <= EXACT_COLUMNS]):
        exact, every = np.flatnonzero(counts == count), _all_orders(count)
        planned = np.zeros((len(exact), len(every), width), int)
        columns = np.nonzero(pairs[exact])[1].reshape(len(exact), 1, count)
        np.put_along_axis(planned, columns, every, axis=2)
        owners.append(exact.repeat(len(every)))
        turns.append(planned.reshape(-1, width))
    pair = np.concatenate(owners)
    by_pair = np.argsort(pair, kind="stable")
    return pair[by_pair], np.where(pairs[pair], np.concatenate(turns), width)[by_pair]
