"""Makes scores into probabilities: each member's before a soft vote, and the vote's after it.

A vote's numbers pass through a straight line instead.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from evogrove.components.tables.splitting import evenly_spaced

FLOOR = 1e-3
"""Added before the logarithm, since forests and neighbours give exact zeros."""
_FITTED_ROWS = 4000
_MIN_SLOPE = 0.01
_ROWS_TO_TRUST = 100
_TINY_FLOOR = 1e-12
_PULL = 200.0
"""How strongly a vote's slope is held at 1, against the log loss summed over the rows."""
_EVIDENCE = 4.0
"""A correction starts at the square root of this many standard errors."""
_MAX_TILT = 0.5
_WORTHWHILE = 0.005


class Calibration(NamedTuple):
    """softmax(slope * log(p + floor) + offsets): Platt scaling, for any number of classes."""

    slope: float
    offsets: tuple[float, ...]
    floor: float = FLOOR

    def apply(self, scores: np.ndarray) -> np.ndarray:
        logits = np.log(np.ascontiguousarray(scores.T, dtype=float) + self.floor)
        return softmax_down(self.slope * logits + np.array(self.offsets)[:, None]).T


class Line(NamedTuple):
    """slope * y + offset, and no less than the `floor`."""

    slope: float = 1.0
    offset: float = 0.0
    floor: float | None = None

    def apply(self, scores: np.ndarray) -> np.ndarray:
        moved = self.slope * scores + self.offset
        return moved if self.floor is None else np.maximum(moved, self.floor)


def fit_line(said: np.ndarray, y: np.ndarray, weights: np.ndarray, floor: float | None) -> Line:
    """Least squares on out-of-fold numbers, as far as chance cannot explain the correction."""
    shares, misses = weights / weights.sum(), y - said
    centred = said - shares @ said

    def correction(direction: np.ndarray) -> float:
        terms = shares * direction * misses / max(shares @ direction**2, 1e-300)
        size, variance = terms.sum(), ((terms - shares * terms.sum()) ** 2).sum()
        return float(size * max(0.0, 1 - _EVIDENCE * variance / size**2)) if size else 0.0

    # A flat vote falls as the held-out rows rise, which says nothing about other rows.
    tilt = float(np.clip(correction(centred), -_MAX_TILT, _MAX_TILT))
    return Line(1 + tilt, correction(np.ones(len(y))) - tilt * float(shares @ said), floor)


def best_line(score: Callable[[Line], float], floor: float | None) -> Line:
    """For a metric that the mean does not serve best, such as a quantile's loss."""

    def line(values: np.ndarray) -> Line:
        return Line(float(values[0]), float(values[1]), floor)

    start = np.array([[1, 0], [0.9, 0], [1, -0.1]])
    found = minimize(
        lambda values: -score(line(values)),
        start[0],
        method="Nelder-Mead",
        bounds=[(_MIN_SLOPE, None), (None, None)],
        options={"initial_simplex": start, "maxfev": 80},
    )
    plain = line(start[0])
    worthwhile = 1 + found.fun < (1 - _WORTHWHILE) * (1 - score(plain))
    return line(found.x.round(4)) if worthwhile else plain


def softmax_down(logits: np.ndarray) -> np.ndarray:
    """Softmax of a (classes, rows) array, the layout in which NumPy reduces fastest."""
    shares: np.ndarray = np.exp(logits - logits.max(axis=0))
    shares /= shares.sum(axis=0)
    return shares


def shares_of_margins(margins: np.ndarray) -> np.ndarray:
    """Of shape (rows, classes). A single margin is that of the second class against the first."""
    logits = np.stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins.T
    return softmax_down(logits).T


def fit_calibration(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Calibration:
    """For a member, from its out-of-fold `scores`. On few rows it stays near its own scale."""
    has_rare_class = np.bincount(y).min() <= len(y) / 100
    kept = evenly_spaced(len(y), len(y) if has_rare_class else _FITTED_ROWS)
    best = _platt(scores[kept], y[kept], weights[kept], FLOOR, pull=0.0, precision=1e-4)
    trust = len(y[kept]) / (len(y[kept]) + _ROWS_TO_TRUST)
    return Calibration(float(trust * best[0] + 1 - trust), tuple((trust * best[1:]).tolist()))


def fit_final_calibration(
    shares: np.ndarray, y: np.ndarray, weights: np.ndarray, averaged: bool, additive: bool = False
) -> Calibration:
    """For a whole tree, on all rows: each class's mean probability becomes its share of them.

    Shares that are `averaged` from calibrated members are nearly right, so their slope moves only
    on much evidence. A lone member's may be far off, and may be exactly zero. An `additive`
    one's log-scores stay sums.
    """
    floor = _TINY_FLOOR if averaged or additive or shares.min() > 0 else FLOOR
    best = _platt(shares, y, weights, floor, _PULL if averaged else 1.0, precision=1e-8)
    return Calibration(float(best[0]), tuple(best[1:].tolist()), floor)


def _platt(
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    floor: float,
    pull: float,
    precision: float,
) -> np.ndarray:
    """The slope, then the offsets: Newton's method on the log loss of Platt's smoothed targets."""
    logits = np.log(np.ascontiguousarray(scores.T, dtype=float) + floor)
    classes, rows = logits.shape
    targets = np.full((classes, rows), 1 / (classes * (rows + 1)))
    targets[y, np.arange(rows)] += rows / (rows + 1)
    targets *= weights
    target_logit = np.vdot(targets, logits)
    target_counts = targets.sum(axis=1)
    uninformed = np.r_[_MIN_SLOPE, np.log(target_counts / target_counts.sum() + 1e-12)]
    best, best_loss, step = uninformed, np.inf, np.zeros(classes + 1)
    hessian = np.empty((classes + 1, classes + 1))
    for _ in range(25):
        trial = best - step
        shares = softmax_down(trial[0] * logits + trial[1:, None])
        loss = -np.vdot(targets, np.log(shares + 1e-300)) + pull / 2 * (trial[0] - 1) ** 2
        if loss > best_loss:
            step /= 2
            continue
        best, gain, best_loss = trial, best_loss - loss, loss
        if gain < precision * loss:
            break
        weighted = shares * weights
        centred = logits - (shares * logits).sum(axis=0)
        spread = weighted * centred
        hessian[0, 0] = np.vdot(spread, centred) + pull
        hessian[0, 1:] = hessian[1:, 0] = spread.sum(axis=1)
        hessian[1:, 1:] = np.diag(weighted.sum(axis=1)) - weighted @ shares.T
        gradient = np.r_[
            np.vdot(weighted, logits) - target_logit + pull * (best[0] - 1),
            weighted.sum(axis=1) - target_counts,
        ]
        step = np.linalg.solve(hessian + 1e-3 * np.eye(classes + 1), gradient)
    # A negative slope would only exploit the anticorrelation that cross-validation creates.
    return best if best[0] >= _MIN_SLOPE else uninformed
