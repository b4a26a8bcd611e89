"""Caruana's greedy selection with replacement: how often each member counts in a soft vote."""

from collections.abc import Callable, Sequence

import numpy as np

STEPS = 20


def by_squared_error(
    opinions: Sequence[np.ndarray], truth: np.ndarray, weights: np.ndarray, ridge: float
) -> np.ndarray:
    """The squared error of an average is a quadratic form in the weights, so each step needs only
    the members' Gram matrix. The `ridge` is the price of leaning on few members."""
    roots = np.sqrt(weights).astype(np.float32)
    errors = np.array([((opinion - truth).T * roots).ravel() for opinion in opinions])
    gram = errors @ errors.T / weights.sum() + ridge * np.eye(len(opinions))
    counts = np.zeros(len(opinions), dtype=int)
    for _ in range(STEPS):
        counts[np.argmin(2 * gram @ counts + gram.diagonal())] += 1
    return counts


def by_score(
    opinions: np.ndarray, score: Callable[[np.ndarray], float], ridge: float
) -> np.ndarray:
    counts = np.zeros(len(opinions), dtype=int)
    for step in range(1, STEPS + 1):
        blends = (np.tensordot(counts, opinions, 1) + opinions) / step
        scores = np.array(list(map(score, blends)))
        counts[np.argmax(scores - ridge * 2 * counts / step**2)] += 1
    return counts
