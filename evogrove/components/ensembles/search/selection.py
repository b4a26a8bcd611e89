"""Caruana's greedy ensemble selection, with replacement.

Each step adds the member that improves the average most. `predictions` have the shape (members,
rows, classes). The result counts how often each member was chosen, which is its weight in a soft
vote. `ridge` penalises the squared weights, and so spreads them over more members.
`allowed` maps the counts so far to a mask of the members that may be added.
"""

from collections.abc import Callable, Sequence

import numpy as np

STEPS = 20
Allowed = Callable[[np.ndarray], np.ndarray]


def by_squared_error(
    predictions: Sequence[np.ndarray],
    truth: np.ndarray,
    weights: np.ndarray,
    ridge: float,
    allowed: Allowed,
) -> np.ndarray:
    """Select for the lowest weighted squared error.

    That is a quadratic form in the counts, so each step needs only the Gram matrix of the errors.
    """
    roots = np.sqrt(weights).astype(np.float32)
    errors = np.array([((predicted - truth).T * roots).ravel() for predicted in predictions])
    gram = errors @ errors.T / weights.sum() + ridge * np.eye(len(predictions))
    counts = np.zeros(len(predictions), dtype=int)
    for _ in range(STEPS):
        errors = 2 * gram @ counts + gram.diagonal()
        counts[np.argmin(np.where(allowed(counts), errors, np.inf))] += 1
    return counts


def by_score(
    predictions: np.ndarray, score: Callable[[np.ndarray], float], ridge: float, allowed: Allowed
) -> np.ndarray:
    """Select for the highest `score` of the averaged predictions."""
    counts = np.zeros(len(predictions), dtype=int)
    for step in range(1, STEPS + 1):
        blends = (np.tensordot(counts, predictions, 1) + predictions) / step
        scores = np.array(list(map(score, blends)))
        scores -= ridge * 2 * counts / step**2
        counts[np.argmax(np.where(allowed(counts), scores, -np.inf))] += 1
    return counts
