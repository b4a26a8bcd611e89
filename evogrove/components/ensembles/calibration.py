"""Puts members' probabilities on one scale, so that they can be averaged."""

from typing import NamedTuple

import numpy as np

from evogrove.components.tables.splitting import thinned

FLOOR = 1e-3
"""Added before the logarithm, since forests and neighbours give exact zeros."""
_FITTED_ROWS = 4000
_MIN_SLOPE = 0.01
_ROWS_TO_TRUST = 100


class Calibration(NamedTuple):
    """softmax(slope * log(p + FLOOR) + offsets): Platt scaling, for any number of classes."""

    slope: float
    offsets: tuple[float, ...]

    def apply(self, scores: np.ndarray) -> np.ndarray:
        logits = np.log(np.ascontiguousarray(scores.T, dtype=float) + FLOOR)
        return softmax_down(self.slope * logits + np.array(self.offsets)[:, None]).T


def softmax_down(logits: np.ndarray) -> np.ndarray:
    """Softmax of a (classes, rows) array, the layout in which NumPy reduces fastest."""
    shares: np.ndarray = np.exp(logits - logits.max(axis=0))
    shares /= shares.sum(axis=0)
    return shares


def fit_calibration(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Calibration:
    """Newton's method on the log loss of out-of-fold `scores`, with Platt's smoothed targets."""
    has_rare_class = np.bincount(y).min() <= len(y) / 100
    kept = thinned(len(y), len(y) if has_rare_class else _FITTED_ROWS)
    y, weights = y[kept], weights[kept]
    logits = np.log(np.ascontiguousarray(scores[kept].T, dtype=float) + FLOOR)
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
        loss = -np.vdot(targets, np.log(shares + 1e-300))
        if loss > best_loss:
            step /= 2
            continue
        best, gain, best_loss = trial, best_loss - loss, loss
        if gain < 1e-4 * loss:
            break
        weighted = shares * weights
        centred = logits - (shares * logits).sum(axis=0)
        spread = weighted * centred
        hessian[0, 0] = np.vdot(spread, centred)
        hessian[0, 1:] = hessian[1:, 0] = spread.sum(axis=1)
        hessian[1:, 1:] = np.diag(weighted.sum(axis=1)) - weighted @ shares.T
        gradient = np.r_[
            np.vdot(weighted, logits) - target_logit, weighted.sum(axis=1) - target_counts
        ]
        step = np.linalg.solve(hessian + 1e-3 * np.eye(classes + 1), gradient)
    # A negative slope would only exploit the anticorrelation that cross-validation creates.
    best = best if best[0] >= _MIN_SLOPE else uninformed
    trust = rows / (rows + _ROWS_TO_TRUST)  # on few rows, stay near the member's own scale
    return Calibration(float(trust * best[0] + 1 - trust), tuple((trust * best[1:]).tolist()))
