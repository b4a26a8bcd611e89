"""Bootstrap intervals for figures measured on held-out rows.

A bootstrap sees only the kinds of rows that occurred, so with few errors its interval is too
narrow, and with none it is a point. Both functions therefore allow for rows that were not seen.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from evogrove.components.base.judge import Estimate

_RESAMPLES = 400
_MAX_RESAMPLED_ROWS = 20_000
_FEWEST_ROWS = 0.1
_MAX_BLOCKS = 40
_MAX_JACKKNIFED_ROWS = 500_000


def interval(
    statistic: Callable[[np.ndarray], float], n_rows: int, n_unseen: int = 0
) -> tuple[float, float]:
    """Return a 95% bootstrap interval of `statistic`, a function of the positions of some rows.

    The resamples also draw from `n_unseen` made-up rows, whose positions follow the real ones.
    If the rows are many, the resamples are smaller and their spread is scaled down to match
    (the m-out-of-n bootstrap).
    """
    rng = np.random.default_rng(0)
    size = min(n_rows, _MAX_RESAMPLED_ROWS)
    resampled = [statistic(rng.integers(n_rows + n_unseen, size=size)) for _ in range(_RESAMPLES)]
    estimate = statistic(np.arange(n_rows))
    low, high = estimate + (_ends(resampled, estimate) - estimate) * np.sqrt(size / n_rows)
    return float(low), float(high)


def interval_of_labels(
    statistic: Callable[[np.ndarray, np.ndarray], float],
    codes: np.ndarray,
    weights: np.ndarray | None,
    classes: Sequence[int],
) -> tuple[float, float]:
    """Return a 95% interval of a figure that depends only on how often labels occur together.

    `codes` has the shape (1 + models, rows): the true classes, then each model's. `statistic` takes
    a few columns of such an array, and the total weight of each.

    This is the Bayesian bootstrap, run both without and with half a row added to each combination
    of the two `classes`. The interval spans both runs, which for accuracy gives that of Clopper
    and Pearson.
    """
    weights = np.ones(codes.shape[1]) if weights is None else weights
    codes, weights = codes[:, weights > 0], weights[weights > 0]
    if not len(weights):
        return -np.inf, np.inf
    unseen = np.array(list(itertools.product(classes, repeat=len(codes)))).T
    usual = {
        code: weights[codes[0] == code].mean() if code in codes[0] else weights.mean()
        for code in classes
    }
    unseen_weights = np.array([usual[code] for code in unseen[0]])
    keys = np.ravel_multi_index(tuple(codes), tuple(codes.max(axis=1) + 1))
    _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
    cells, totals, squares = (
        codes[:, first],
        np.bincount(cell, weights),
        np.bincount(cell, weights**2),
    )
    # The sum of a cell's random weights is about gamma distributed, with this shape and scale.
    rng = np.random.default_rng(0)
    draws = rng.gamma(totals**2 / squares, squares / totals, (_RESAMPLES, len(totals)))
    added = rng.gamma(0.5, unseen_weights, (_RESAMPLES, len(unseen_weights)))
    for code in np.setdiff1d(cells[0], classes):
        own = cells[0] == code
        shares = _unbiased_shares(totals[own], squares[own], rng)
        draws[:, own] = shares * draws[:, own].sum(axis=1, keepdims=True)
    estimate, joined = statistic(cells, totals), np.hstack([cells, unseen])
    ends = np.r_[
        _ends([statistic(cells, drawn) for drawn in draws], estimate),
        _ends([statistic(joined, drawn) for drawn in np.hstack([draws, added])], estimate),
    ]
    return float(ends.min()), float(ends.max())


def allowing_for_groups(
    estimate: Estimate, statistic: Callable[[np.ndarray], float], groups: np.ndarray | None
) -> Estimate:
    """Widen an interval that takes the rows as independent, if their `groups` call for that.

    This is the jackknife over whole groups, with Student's t, which stays honest with few groups.
    Many groups are dealt into blocks. `statistic` takes the positions of the rows that are left.
    """
    if groups is None:
        return estimate
    blocks = np.unique(groups, return_inverse=True)[1] % _MAX_BLOCKS
    count, reach = blocks.max(initial=0) + 1, np.inf
    if count > 1:
        rows = np.arange(len(blocks))
        if len(rows) > _MAX_JACKKNIFED_ROWS:  # fewer rows can only widen the interval
            rows = np.sort(
                np.random.default_rng(0).choice(rows, _MAX_JACKKNIFED_ROWS, replace=False)
            )
        left = np.array([statistic(rows[blocks[rows] != block]) for block in range(count)])
        if np.isfinite(left).all():
            reach = stats.t.isf(0.025, count - 1) * np.sqrt((count - 1) * left.var())
    value, low, high = estimate
    return Estimate(value, float(min(low, value - reach)), float(max(high, value + reach)))


def _unbiased_shares(
    totals: np.ndarray, squares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the shares of one class's cells, of shape (resamples, cells).

    Of n rows, the Bayesian bootstrap gives only (n - 1) / (n + 1) of the variance, which matters to
    an average over many small classes. Drawing as if there were n - 2 rows gives all of it.
    """
    rows = totals.sum() ** 2 / squares.sum()
    return rng.dirichlet(max(rows - 2, _FEWEST_ROWS) * totals / totals.sum(), _RESAMPLES)


def _ends(resampled: list[float], estimate: float) -> np.ndarray:
    """Give the middle 95% of the resampled figures, widened to hold the estimate."""
    finite = [value for value in resampled if np.isfinite(value)]
    if not finite:
        return np.array([-np.inf, np.inf])
    low, high = np.percentile(finite, [2.5, 97.5])
    return np.array([min(low, estimate), max(high, estimate)])
