"""Percentile bootstrap intervals for figures measured on held-out rows."""

from collections.abc import Callable

import numpy as np

_RESAMPLES = 400
_MAX_RESAMPLED_ROWS = 20_000


def interval(statistic: Callable[[np.ndarray], float], n_rows: int) -> tuple[float, float]:
    """Return a 95% bootstrap interval of `statistic`, a function of the positions of some rows.

    If the rows are many, the resamples are smaller and their spread is scaled down to match
    (the m-out-of-n bootstrap).
    """
    rng = np.random.default_rng(0)
    size = min(n_rows, _MAX_RESAMPLED_ROWS)
    resampled = np.array([statistic(rng.integers(n_rows, size=size)) for _ in range(_RESAMPLES)])
    estimate = statistic(np.arange(n_rows))
    finite = resampled[np.isfinite(resampled)]
    if not len(finite):
        return -np.inf, np.inf
    low, high = estimate + (np.percentile(finite, [2.5, 97.5]) - estimate) * np.sqrt(size / n_rows)
    return float(low), float(high)
