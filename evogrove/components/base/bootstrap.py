"""How sure a figure from held-out rows is."""

from collections.abc import Callable

import numpy as np

_RESAMPLES = 400
_MAX_RESAMPLED_ROWS = 20_000


def interval(figure: Callable[[np.ndarray], float], rows: int) -> tuple[float, float]:
    """A 95% bootstrap interval of `figure`, which is given the positions of the rows to use.

    Of many rows, smaller draws are taken and their spread is scaled down.
    """
    rng, size, whole = np.random.default_rng(0), min(rows, _MAX_RESAMPLED_ROWS), np.arange(rows)
    drawn = np.array([figure(rng.integers(rows, size=size)) for _ in range(_RESAMPLES)])
    centre, finite = figure(whole), drawn[np.isfinite(drawn)]
    if not len(finite):
        return -np.inf, np.inf
    low, high = centre + (np.percentile(finite, [2.5, 97.5]) - centre) * np.sqrt(size / rows)
    return float(low), float(high)
