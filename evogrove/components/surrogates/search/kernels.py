"""The inner loops of the local search, compiled by Numba. Served models do not import them.

Splits are found on histograms of binned features, as in LightGBM. The statistics of a tree have
the shape (leaves, width). A classifier's leaf has one entry for each class: the weight of its rows
of that class. A regressor's leaf has two: the weighted sum of the targets, and the sum of the
weights. A "slot" is an index into the flattened statistics.

`class_weights` says for each class what one correctly labelled unit of row weight is worth.
"""

import numpy as np

from evogrove.components.base.compiled import compiled

MISSING_BIN = 255
PREDICTION_COST = 0.35
"""What each row that a leaf predicts costs, against a reward of 1 if it is right.

Giving a class more rows raises its F1 if their precision exceeds half that F1. A typical F1 is 0.7.
"""
_BLOCK_ROWS = 256
_WORST = -1e30


@compiled()
def leaf_statistics(
    leaf: np.ndarray,
    class_code: np.ndarray,
    value: np.ndarray,
    weight: np.ndarray,
    leaves: int,
    width: int,
    regression: bool,
) -> np.ndarray:
    """Sum the rows into statistics of shape (leaves, width), given the `leaf` of each."""
    statistics = np.zeros((leaves, width))
    for row in range(len(leaf)):
        statistics[leaf[row], class_code[row]] += value[row]
        if regression:
            statistics[leaf[row], 1] += weight[row]
    return statistics


@compiled()
def best_labels(
    counts: np.ndarray, importance: np.ndarray, class_weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Label the leaves so as to maximise the sum of each class's F1 times its `importance`.

    Coordinate ascent relabels one leaf at a time until none gains. Return the labels and the sum.
    """
    sizes = counts.sum(axis=1)
    labels = np.zeros(len(counts), np.int64)
    # A class's F1 is 2 * hits / denominator, where the latter is its true plus its predicted rows.
    hits = np.zeros(len(class_weights))
    denominators = counts.sum(axis=0) + 1e-12
    for leaf in range(len(counts)):
        label = int(np.argmax(class_weights * (counts[leaf] - PREDICTION_COST * sizes[leaf])))
        labels[leaf] = label
        hits[label] += counts[leaf, label]
        denominators[label] += sizes[leaf]
    changed = True
    while changed:
        changed = False
        for leaf in range(len(counts)):
            label = old = labels[leaf]
            hits[old] -= counts[leaf, old]
            denominators[old] -= sizes[leaf]
            best_gain = _WORST
            for k in range(len(class_weights)):
                with_leaf = (hits[k] + counts[leaf, k]) / (denominators[k] + sizes[leaf])
                gain = importance[k] * (with_leaf - hits[k] / max(denominators[k], 1e-12))
                if k == old:  # a tie keeps the label, so that the loop ends
                    gain += 1e-9
                if gain > best_gain and counts[leaf, k] > 0:
                    label, best_gain = k, gain
            hits[label] += counts[leaf, label]
            denominators[label] += sizes[leaf]
            labels[leaf] = label
            changed = changed or label != old
    return labels, float((2 * importance * hits / np.maximum(denominators, 1e-12)).sum())


@compiled()
def to_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Bin `values` of shape (candidates, rows) by `edges` of shape (candidates, bins - 1).

    A value's bin is the number of edges at or below it, or `MISSING_BIN` for NaN.
    """
    bins = np.empty(values.shape, np.uint8)
    counts = np.empty(_BLOCK_ROWS, np.int64)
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


@compiled(fastmath=True, inline="always")
def _cut_scores(
    taken: np.ndarray,
    total: np.ndarray,
    boundary: int,
    class_weights: np.ndarray,
    smoothing: float,
    regression: bool,
) -> tuple[float, float]:
    """Score a cut both ways: with the `taken` rows in the first subtree, and in the second.

    `taken` and `total` are flattened statistics of the rows on one side of the cut, and of all
    rows. A classifier's leaf scores its correct rows less `PREDICTION_COST` for each of its rows,
    which is F1 to first order. That is blended with its Gini purity, which has the weight
    `smoothing`. A regressor's leaf scores the sum of squares that its mean explains.
    """
    straight = crossed = 0.0
    width = len(class_weights)
    for start in range(0, len(total), width):
        if regression:
            inside = taken[start] ** 2 / (taken[start + 1] + 1e-9)
            outside = (total[start] - taken[start]) ** 2 / (
                total[start + 1] - taken[start + 1] + 1e-9
            )
        else:
            rows_in = rows_out = 1e-9
            for slot in range(start, start + width):
                rows_in += taken[slot]
                rows_out = rows_out + total[slot] - taken[slot]
            best_in = best_out = _WORST
            squares_in = squares_out = 0.0
            for k in range(width):
                a, b = taken[start + k], total[start + k] - taken[start + k]
                best_in = max(best_in, class_weights[k] * (a - PREDICTION_COST * rows_in))
                best_out = max(best_out, class_weights[k] * (b - PREDICTION_COST * rows_out))
                squares_in += class_weights[k] * a * a
                squares_out += class_weights[k] * b * b
            inside = (1 - smoothing) * best_in + smoothing * squares_in / rows_in
            outside = (1 - smoothing) * best_out + smoothing * squares_out / rows_out
        straight += inside if start < boundary else outside
        crossed += outside if start < boundary else inside
    return straight, crossed


@compiled(fastmath=True)
def best_cuts(
    bins: np.ndarray,
    candidates: np.ndarray,
    bin_counts: np.ndarray,
    max_group_sizes: np.ndarray,
    rows: np.ndarray,
    first_slot: np.ndarray,
    second_slot: np.ndarray,
    value: np.ndarray,
    weight: np.ndarray,
    boundary: int,
    slots: int,
    class_weights: np.ndarray,
    smoothing: float,
    regression: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find each candidate's best way to divide `rows` between two fixed subtrees.

    A candidate is a row of `bins`, with `bin_counts` bins in use. If its `max_group_sizes` is 0,
    its bins are ordered, and every threshold is tried. Otherwise they are categories, and a group
    of up to that many is grown greedily. The leaves take their best labels anew for every cut.

    `first_slot` and `second_slot` say where each row would be counted in either subtree. The slots
    below `boundary` belong to the first.

    Returns
    -------
    scores : of shape (candidates,), the score of each best cut
    chosen : of shape (candidates, 256), whether each bin is on the taken side of that cut
    swapped : of shape (candidates,), whether the taken side goes to the second subtree
    """
    scores = np.full(len(candidates), _WORST)
    chosen = np.zeros((len(candidates), 256), np.bool_)
    swapped = np.zeros(len(candidates), np.bool_)
    histogram = np.zeros((256, slots))
    total, taken, trial = np.zeros(slots), np.zeros(slots), np.zeros(slots)
    is_filled, is_taken = np.zeros(256, np.bool_), np.zeros(256, np.bool_)
    for c in range(len(candidates)):
        column = bins[candidates[c]]
        n_bins = bin_counts[c]
        categorical = max_group_sizes[c] > 0

        # Count every row in both subtrees.
        for i in range(len(rows)):
            # Unsigned indices spare Numba its check for negative ones.
            b = column[np.uint64(rows[i])]
            first = np.uint64(first_slot[i])
            second = np.uint64(second_slot[i])
            is_filled[b] = True
            histogram[b, first] += value[i]
            histogram[b, second] += value[i]
            if regression:
                histogram[b, first_slot[i] + 1] += weight[i]
                histogram[b, second_slot[i] + 1] += weight[i]
        if c == 0:  # the total is the same for all candidates
            for b in range(256):
                for s in range(slots):
                    total[s] += histogram[b, s]

        # Move one bin at a time to the taken side, which starts with or without the missing values.
        for with_missing in range(2 if is_filled[MISSING_BIN] else 1):
            # Ordered bins are scanned once for both directions; groups are grown for each.
            for direction in range(2 if categorical else 1):
                for s in range(slots):
                    taken[s] = histogram[MISSING_BIN, s] * with_missing
                for b in range(256):
                    is_taken[b] = False
                is_taken[MISSING_BIN] = with_missing
                for step in range(max_group_sizes[c] if categorical else n_bins):
                    # A group may take any category but the unseen ones in bin 0.
                    start, stop = (1, n_bins) if categorical else (step, step + 1)
                    best_bin, best_score, best_swap = -1, _WORST, False
                    for b in range(start, stop):
                        if is_filled[b] and not is_taken[b]:
                            for s in range(slots):
                                trial[s] = taken[s] + histogram[b, s]
                            straight, crossed = _cut_scores(
                                trial, total, boundary, class_weights, smoothing, regression
                            )
                            swap = direction == 1 if categorical else crossed > straight
                            score = crossed if swap else straight
                            if score > best_score:
                                best_bin, best_score, best_swap = b, score, swap
                    if best_bin >= 0:
                        is_taken[best_bin] = True
                        for s in range(slots):
                            taken[s] += histogram[best_bin, s]
                        if best_score > scores[c] + 1e-9:
                            scores[c], swapped[c] = best_score, best_swap
                            for b in range(n_bins):
                                chosen[c, b] = is_taken[b]
                            chosen[c, MISSING_BIN] = with_missing

        # Clear the histogram for the next candidate.
        for b in range(256):
            if is_filled[b]:
                is_filled[b] = False
                for s in range(slots):
                    histogram[b, s] = 0
    return scores, chosen, swapped
