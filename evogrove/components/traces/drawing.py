"""Draws rows like those that a model was trained on, from the model alone.

A row starts as a box that holds all values. It walks down one tree after another. Where a split
cuts its box, it takes a side by the recorded counts, and the box shrinks. Its cells are then drawn
within the box. Columns that no tree reads follow what the model's other steps record.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from evogrove.components.traces.matching import matched
from evogrove.components.traces.traces import ColumnTrace, Traces, TreeTrace

_TREES = 24
"""Only the first trees are used. In a booster, their counts are the nearest to true ones."""
_ORDERS = 8
"""The rows are split into this many groups, each of which takes the trees in another order."""
_JITTER = 0.1
"""The noise on a stored point, in standard deviations of its column."""


def draw_rows(traces: Traces, count: int, seed: int, whole: Collection[str] = ()) -> pd.DataFrame:
    """Draw `count` rows with no missing values. The `whole` columns are known to hold integers."""
    rng = np.random.default_rng(seed)
    trees, boxes = traces.trees[:_TREES], _Boxes(traces, count)
    for rows in np.array_split(np.arange(count), _ORDERS):
        for position in rng.permutation(len(trees)):
            boxes.walk(trees[position], rows, rng)
    stored = rng.random(count)  # all columns of a row come from the same stored point
    X = np.zeros((count, len(traces.columns)))
    for position, column in enumerate(traces.columns):
        is_whole = traces.names[position] in whole
        if column.categories is not None:
            allowed = boxes.allowed[position]
            X[:, position] = (rng.random(allowed.shape, np.float32) + allowed).argmax(axis=1)
        elif position in traces.cuts:
            ends = boxes.low[:, position], boxes.high[:, position]
            X[:, position] = _between(traces.cuts[position].threshold, *ends, is_whole, rng)
        else:
            values = _without_trees(column, stored, rng)
            X[:, position] = values.round() if is_whole else values
    if trees:
        X = matched(X, trees, rng)
    return pd.DataFrame(
        {
            name: cells
            if column.categories is None
            else pd.Series(list(column.categories)).to_numpy()[cells.astype(int)]
            for name, column, cells in zip(traces.names, traces.columns, X.T, strict=True)
        }
    )


class _Boxes:
    """For each row, the bounds of each number and the categories that are still allowed."""

    def __init__(self, traces: Traces, size: int) -> None:
        self.low = np.full((size, len(traces.columns)), -np.inf)
        self.high = -self.low
        self.allowed = {
            position: np.ones((size, len(column.categories)), bool)
            for position, column in enumerate(traces.columns)
            if column.categories is not None
        }

    def walk(self, tree: TreeTrace, rows: np.ndarray, rng: np.random.Generator) -> None:
        node = np.zeros(len(rows), int)
        is_set = np.isin(np.arange(len(tree.left)), list(tree.sets))
        while (inner := tree.left[node] >= 0).any():
            rows, node = rows[inner], node[inner]
            left, right = tree.count[tree.left[node]], tree.count[tree.right[node]]
            goes_left = rng.random(len(rows)) * (left + right) < left
            at = np.flatnonzero((tree.column[node] >= 0) & ~is_set[node])
            cell, cut = (rows[at], tree.column[node[at]]), tree.threshold[node[at]]
            low, high = self.low[cell], self.high[cell]
            goes_left[at] = (high <= cut) | (goes_left[at] & (low < cut))
            self.high[cell] = np.where(goes_left[at], np.minimum(high, cut), high)
            self.low[cell] = np.where(goes_left[at], low, np.maximum(low, cut))
            for split in np.unique(node[is_set[node]]).tolist():
                at, marked = np.flatnonzero(node == split), tree.sets[split]
                allowed = self.allowed[tree.column[split]]
                now = allowed[rows[at]]
                can_left, can_right = (now & marked).any(axis=1), (now & ~marked).any(axis=1)
                goes_left[at] = can_left & (goes_left[at] | ~can_right)
                allowed[rows[at]] = now & (marked == goes_left[at, None])
            node = np.where(goes_left, tree.left[node], tree.right[node])


def _between(
    thresholds: np.ndarray, low: np.ndarray, high: np.ndarray, whole: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draw values within bounds. Trees cut where rows lie, so all gaps are equally likely."""
    halves = 2 * thresholds
    if whole or (np.abs(halves - halves.round()) < 1e-3 * np.clip(np.abs(halves), 1e-3, 1)).all():
        whole = True
        thresholds, low, high = (np.floor(each) + 0.5 for each in (thresholds, low, high))
    cuts = np.unique(thresholds)
    before, after = (1.0, 1.0) if whole else _tails(cuts, low, high)
    ends = np.array([cuts[0] - before, *cuts, cuts[-1] + after])
    places = np.arange(len(ends))
    first, last = np.interp(low, ends, places), np.interp(high, ends, places)
    values = np.interp(rng.uniform(first, last), places, ends)
    return np.asarray(values.round() + 0.0 if whole else values)


def _tails(cuts: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[float, float]:
    """Guess how far values reach beyond the outer cuts, were they as dense there as between them.

    A column whose cuts are all positive is taken to be so itself.
    """
    outer = np.array([np.mean(high <= cuts[0]), np.mean(low >= cuts[-1])]).clip(0.02)
    longest = max(np.ptp(cuts), np.abs(cuts).max() / 2) or 1
    reach = np.ptp(cuts) * outer / max(1 - outer.sum(), 1e-9) if len(cuts) > 1 else np.inf
    before, after = np.minimum(reach, [longest, longest])
    return min(before, cuts[0]) if cuts[0] > 0 else before, after


def _without_trees(column: ColumnTrace, stored: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if (points := column.points) is not None:
        noise = _JITTER * points.std() * rng.standard_normal(len(stored))
        values = points[(stored * len(points)).astype(int)] + noise
        return np.asarray(values.clip(points.min(), points.max()))
    if (quantiles := column.quantiles) is not None:
        return np.interp(rng.random(len(stored)), np.linspace(0, 1, len(quantiles)), quantiles)
    return np.zeros(len(stored))  # the model does not read it
