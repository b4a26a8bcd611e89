"""Kohavi's decision table: the class frequencies for each combination of a few columns' states.

A combination is stored as one integer key, with a byte for the state of each chosen column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from evogrove.components.tables.schema import Feature
from evogrove.components.targets.confusion import class_counts
from evogrove.components.tradeoff.discretising import fit_states, state_names, to_states
from evogrove.components.tradeoff.outcomes import Outcomes
from evogrove.components.tradeoff.white_box import Display, WhiteBox, row_weights, smoothed

_MAX_COLUMNS = 7
"""A key has a byte for each column, and must fit into a signed 64-bit integer."""


@dataclass(eq=False, repr=False)
class DecisionTable(WhiteBox):
    """A lookup table over greedily chosen columns.

    Columns are added while they improve the leave-one-out likelihood and the table has at most
    `max_size` rows. A combination that is not in the table gets the overall class frequencies.
    """

    bins: int = 4
    max_size: int = 200
    category_counts: Sequence[int] = ()

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = row_weights(sample_weight, len(y))
        self.classes_ = np.unique(y)
        totals = np.bincount(y, weights)
        self.prior_ = totals / len(y)
        self.states_ = fit_states(X, y, weights, self.category_counts, self.bins)
        states = to_states(X, self.states_)
        counts = self.states_["counts"]
        chosen: list[int] = []
        cells = np.zeros(len(y), int)
        best = self._likelihood(cells, y, weights)
        while len(chosen) < _MAX_COLUMNS:
            scores = [
                self._likelihood(cells * count + column, y, weights)
                for column, count in zip(states.T, counts, strict=True)
            ]
            winner = int(np.argmax(scores))
            if scores[winner] <= best + 1e-9:
                break
            chosen.append(winner)
            best = scores[winner]
            cells = np.unique(cells * counts[winner] + states[:, winner], return_inverse=True)[1]
        self.columns_ = np.array(chosen, dtype=int)
        self.keys_, cells = np.unique(self._keys(states), return_inverse=True)
        self.counts_ = class_counts(cells, y, len(self.keys_), len(totals), weights)
        self.size_ = len(self.keys_)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        keys = self._keys(to_states(X, self.states_))
        cells = np.searchsorted(self.keys_, keys).clip(max=len(self.keys_) - 1)
        in_table = self.keys_[cells] == keys
        return smoothed(np.where(in_table[:, None], self.counts_[cells], 0), self.prior_)

    def display(self, features: Sequence[Feature], outcomes: Outcomes) -> Display:
        columns = {}
        for place, position in enumerate(self.columns_):
            names = np.array(state_names(self.states_, position, features))
            heading = f"if {features[self.states_['features'][position]].name}"
            states = self.keys_ // 256**place % 256
            columns[heading] = [*names[states], "otherwise"]
        counts = np.vstack([self.counts_, np.zeros_like(self.prior_)])
        table = pd.DataFrame(
            columns | outcomes.columns(smoothed(counts, self.prior_), counts.sum(axis=1))
        )
        return Display(f"Find the row that matches. {outcomes.decision}", table=table)

    def _keys(self, states: np.ndarray) -> np.ndarray:
        place_values = 256 ** np.arange(len(self.columns_), dtype=np.int64)
        return states[:, self.columns_] @ place_values

    def _likelihood(self, cells: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """Return a table's leave-one-out log likelihood, given each row's cell in it."""
        counts = class_counts(cells, y, cells.max() + 1, len(self.prior_), weights)
        totals = counts.sum(axis=1)
        if np.count_nonzero(totals) > self.max_size:
            return -np.inf
        left_out = (counts[cells, y] - weights + 2 * self.prior_[y]) / (totals[cells] - weights + 2)
        return float(weights @ np.log(left_out))
