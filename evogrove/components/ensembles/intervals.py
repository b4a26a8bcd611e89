"""Prediction intervals: conformal calibration of out-of-fold misses, scaled to each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from evogrove.components.ensembles.tree import Tree, influence
from evogrove.components.ensembles.voting import Combiner

_BLOCKS, _TREES_A_BLOCK = 5, 8
_ROWS_A_TREE, _MOST_LEAVES, _LEAST_LEAF = 1500, 24, 10
_MOST_CLUES = 12
_DISCORD_SHARE = 0.5
_EVEN_SHARE = 0.02
"""Of the mean miss, added to every row's, so that no interval is sure of itself."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """The `trees` guess how far a row's prediction misses. An interval reaches `factor` times
    that guess plus `least` to either side, which held `coverage` of the validation rows."""

    coverage: float
    factor: float
    least: float
    trees: list[Any]

    def reach(self, clues: np.ndarray) -> np.ndarray:
        return self.factor * _at_least_discord(_guess(self.trees, clues), clues, self.least)


def residual_features(
    X: np.ndarray, said: np.ndarray, combiner: Combiner, tree: Tree
) -> np.ndarray:
    """The prediction, how far the members are from it, and the encoded features."""
    apart = sum(
        share * np.abs(combiner.labels(member) - said) for member, share in influence(tree).items()
    )
    # Repeated, so that among many features a split still gets to try them.
    own = np.tile(np.c_[said, apart], 1 + X.shape[1] // _MOST_CLUES)
    return np.hstack([own, np.nan_to_num(X, nan=-1e30)], dtype=np.float32)


def fit_intervals(
    clues: np.ndarray, misses: np.ndarray, weights: np.ndarray, coverage: float, seed: int
) -> Intervals:
    """From validation rows in the order of their folds. A row's miss is set against the guess
    of trees that saw neither it nor its neighbours in that order."""
    rng, rows = np.random.default_rng(seed), np.arange(len(misses))
    guesses, trees = np.zeros(len(rows)), []
    if len(rows) >= _BLOCKS * _LEAST_LEAF:
        # One wild miss would widen all intervals near it, and it is beyond the quantile anyway.
        capped = np.minimum(misses, np.quantile(misses, 1 - (1 - coverage) / 5))
        for block in np.array_split(rows, _BLOCKS):
            others = np.setdiff1d(rows, block)
            own = [_grown(clues, capped, others, rng) for _ in range(_TREES_A_BLOCK)]
            guesses[block] = _guess(own, clues[block])
            trees += own
    least = max(_EVEN_SHARE * float(misses.mean()), 1e-12)
    ratios = misses / _at_least_discord(guesses, clues, least)
    # A new row is one more among these, and may be the worst.
    level = min(1.0, coverage * (1 + (weights @ weights) / weights.sum() ** 2))
    factor = np.quantile(ratios, level, weights=weights, method="inverted_cdf")
    return Intervals(coverage, float(factor), least, trees)


def _at_least_discord(guesses: np.ndarray, clues: np.ndarray, least: float) -> np.ndarray:
    """Trees guess no more than they have seen; on a strange row, the members still part ways."""
    return np.asarray(np.maximum(guesses, _DISCORD_SHARE * clues[:, 1]) + least)


def _grown(
    clues: np.ndarray, misses: np.ndarray, among: np.ndarray, rng: np.random.Generator
) -> Any:
    rows = rng.choice(among, min(_ROWS_A_TREE, 2 * len(among) // 3), replace=False)
    tree = DecisionTreeRegressor(
        min_samples_leaf=max(_LEAST_LEAF, len(rows) // _MOST_LEAVES),
        max_features=min(_MOST_CLUES, clues.shape[1]),
        random_state=int(rng.integers(2**31)),
    )
    return tree.fit(clues[rows], misses[rows])


def _guess(trees: list[Any], clues: np.ndarray) -> np.ndarray:
    clues = np.ascontiguousarray(clues)
    total = sum((tree.predict(clues, check_input=False) for tree in trees), np.zeros(len(clues)))
    mean: np.ndarray = total / max(len(trees), 1)
    return mean
