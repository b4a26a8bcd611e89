"""Compiled loops of the local search. Only searches import this; served models do not.

A leaf's statistics are its weight of each class or, for a regressor, (weighted sum, weight).
`stakes` says for each class what a rightly labelled unit of it is worth.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

MISSING_BIN = 255
_BLOCK_ROWS = 256
CLAIM_COST = 0.35
"""F1 rises if rows are added to a class of which more than half that F1 belong; 0.7 is typical."""
_WORST = -1e30


def _compiled(**options: Any) -> Callable[[Any], Any]:
    def compile_(function: Any) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # there is no folder to cache in
            return njit(**options)(function)

    return compile_


@_compiled()
def leaf_statistics(
    leaf: np.ndarray,
    channel: np.ndarray,
    value: np.ndarray,
    weight: np.ndarray,
    leaves: int,
    width: int,
    regression: bool,
) -> np.ndarray:
    statistics = np.zeros((leaves, width))
    for row in range(len(leaf)):
        statistics[leaf[row], channel[row]] += value[row]
        if regression:
            statistics[leaf[row], 1] += weight[row]
    return statistics


@_compiled()
def best_labels(
    counts: np.ndarray, importance: np.ndarray, stakes: np.ndarray
) -> tuple[np.ndarray, float]:
    """A class for each leaf, such that no single change raises the sum of the classes' F1, each
    times its `importance`; and that sum."""
    sizes, spans = counts.sum(axis=1), counts.sum(axis=0) + 1e-12
    labels, hits = np.zeros(len(counts), np.int64), np.zeros(len(stakes))
    for leaf in range(len(counts)):
        label = labels[leaf] = int(np.argmax(stakes * (counts[leaf] - CLAIM_COST * sizes[leaf])))
        hits[label] += counts[leaf, label]
        spans[label] += sizes[leaf]
    changed = True
    while changed:
        changed = False
        for leaf in range(len(counts)):
            label = old = labels[leaf]
            hits[old] -= counts[leaf, old]
            spans[old] -= sizes[leaf]
            most = _WORST
            for k in range(len(stakes)):
                with_leaf = (hits[k] + counts[leaf, k]) / (spans[k] + sizes[leaf])
                gain = importance[k] * (with_leaf - hits[k] / max(spans[k], 1e-12))
                gain += 1e-9 * (k == old)
                if gain > most and counts[leaf, k] > 0:
                    label, most = k, gain
            hits[label] += counts[leaf, label]
            spans[label] += sizes[leaf]
            labels[leaf], changed = label, changed or label != old
    return labels, float((2 * importance * hits / np.maximum(spans, 1e-12)).sum())


@_compiled()
def to_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Per candidate and row, how many of its `edges` are at most the value."""
    bins, counts = np.empty(values.shape, np.uint8), np.empty(_BLOCK_ROWS, np.int64)
    for candidate in range(values.shape[0]):
        for start in range(0, values.shape[1], _BLOCK_ROWS):
            block = values[candidate, start : start + _BLOCK_ROWS]
            counts[:] = 0
            # Counting over a block compiles to vector instructions, and so beats a binary search.
            for edge in edges[candidate]:
                for row in range(len(block)):
                    counts[row] += edge <= block[row]
            for row in range(len(block)):
                bins[candidate, start + row] = MISSING_BIN if np.isnan(block[row]) else counts[row]
    return bins


@_compiled(fastmath=True, inline="always")
def _worth(
    taken: np.ndarray,
    total: np.ndarray,
    boundary: int,
    stakes: np.ndarray,
    smooth: float,
    regression: bool,
) -> tuple[float, float]:
    """The worth of all leaves if the rows in `taken` go to the first subtree, and if to the second.

    A leaf is worth the rows that it gets right less a cost for all that it claims, which is F1
    to first order, blended by `smooth` with their Gini purity.
    """
    straight = crossed = 0.0
    width = len(stakes)
    for start in range(0, len(total), width):
        if regression:
            inside = taken[start] ** 2 / (taken[start + 1] + 1e-9)
            outside = (total[start] - taken[start]) ** 2 / (
                total[start + 1] - taken[start + 1] + 1e-9
            )
        else:
            rows_in = rows_out = 1e-9
            for slot in range(start, start + width):
                rows_in, rows_out = rows_in + taken[slot], rows_out + total[slot] - taken[slot]
            most_in = most_out = _WORST
            squares_in = squares_out = 0.0
            for k in range(width):
                a, b = taken[start + k], total[start + k] - taken[start + k]
                most_in = max(most_in, stakes[k] * (a - CLAIM_COST * rows_in))
                most_out = max(most_out, stakes[k] * (b - CLAIM_COST * rows_out))
                squares_in += stakes[k] * a * a
                squares_out += stakes[k] * b * b
            inside = (1 - smooth) * most_in + smooth * squares_in / rows_in
            outside = (1 - smooth) * most_out + smooth * squares_out / rows_out
        straight += inside if start < boundary else outside
        crossed += outside if start < boundary else inside
    return straight, crossed


@_compiled(fastmath=True)
def best_cuts(
    bins: np.ndarray,
    candidates: np.ndarray,
    bin_counts: np.ndarray,
    most_named: np.ndarray,
    rows: np.ndarray,
    first_slot: np.ndarray,
    second_slot: np.ndarray,
    value: np.ndarray,
    weight: np.ndarray,
    boundary: int,
    slots: int,
    stakes: np.ndarray,
    smooth: float,
    regression: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each candidate (a row of `bins`), the best way to share `rows` between two subtrees.

    `first_slot` and `second_slot` say where each row would be counted in either subtree; slots
    below `boundary` are the first's. Leaves are relabelled as rows move. `most_named` is 0 for
    ordered bins, and for categories the size of the largest group, which is grown greedily.

    Returns the worth, which bins are taken, and whether those go to the second subtree.
    """
    worths = np.full(len(candidates), _WORST)
    chosen = np.zeros((len(candidates), 256), np.bool_)
    swapped = np.zeros(len(candidates), np.bool_)
    counts = np.zeros((256, slots))
    total, taken, trial = np.zeros(slots), np.zeros(slots), np.zeros(slots)
    filled, current = np.zeros(256, np.bool_), np.zeros(256, np.bool_)
    for c in range(len(candidates)):
        column, used = bins[candidates[c]], bin_counts[c]
        for i in range(len(rows)):
            # Unsigned, which spares Numba its check for negative indices.
            b = column[np.uint64(rows[i])]
            first = np.uint64(first_slot[i])
            second = np.uint64(second_slot[i])
            filled[b] = True
            counts[b, first] += value[i]
            counts[b, second] += value[i]
            if regression:
                counts[b, first_slot[i] + 1] += weight[i]
                counts[b, second_slot[i] + 1] += weight[i]
        if c == 0:
            for b in range(256):
                for s in range(slots):
                    total[s] += counts[b, s]
        for with_missing in range(2 if filled[MISSING_BIN] else 1):
            # Ordered bins are scanned once for both directions; groups are grown for each.
            for direction in range(2 if most_named[c] else 1):
                for s in range(slots):
                    taken[s] = counts[MISSING_BIN, s] * with_missing
                for b in range(256):
                    current[b] = with_missing and b == MISSING_BIN
                for step in range(most_named[c] if most_named[c] else used):
                    added, worth, swap = -1, _WORST, False
                    for b in range(
                        1 if most_named[c] else step, used if most_named[c] else step + 1
                    ):
                        if filled[b] and not current[b]:
                            for s in range(slots):
                                trial[s] = taken[s] + counts[b, s]
                            straight, crossed = _worth(
                                trial, total, boundary, stakes, smooth, regression
                            )
                            crossing = direction == 1 if most_named[c] else crossed > straight
                            if (crossed if crossing else straight) > worth:
                                added, worth, swap = b, crossed if crossing else straight, crossing
                    if added >= 0:
                        current[added] = True
                        for s in range(slots):
                            taken[s] += counts[added, s]
                        if worth > worths[c] + 1e-9:
                            worths[c], swapped[c] = worth, swap
                            for b in range(used):
                                chosen[c, b] = current[b]
                            chosen[c, MISSING_BIN] = with_missing
        for b in range(256):
            if filled[b]:
                filled[b] = False
                for s in range(slots):
                    counts[b, s] = 0
    return worths, chosen, swapped
