"""Bayesian network classifiers: naive Bayes, and tree-augmented naive Bayes."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from evogrove.components.drawing.diagram import PALETTE, Card
from evogrove.components.tables.schema import Feature
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.tradeoff.discretising import fit_states, state_names, to_states
from evogrove.components.tradeoff.outcomes import Outcomes
from evogrove.components.tradeoff.white_box import Display, WhiteBox, row_weights

_NO_PARENT = -1
_ROWS_FOR_STRUCTURE = 5000


class BayesNetwork(WhiteBox):
    """Every feature depends on the class; if `augmented`, also on one other feature (Chow-Liu)."""

    def __init__(
        self,
        augmented: bool = False,
        bins: int = 6,
        smoothing: float = 1.0,
        category_counts: Sequence[int] = (),
    ) -> None:
        self.augmented = augmented
        self.bins = bins
        self.smoothing = smoothing
        self.category_counts = category_counts

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = row_weights(sample_weight, len(y))
        self.classes_, totals = np.unique(y), np.bincount(y, weights)
        self.states_ = fit_states(X, y, weights, self.category_counts, self.bins)
        self.log_prior_ = np.log(totals / len(y))
        states, counts = to_states(X, self.states_), self.states_["counts"]
        self.parents_ = (
            _spanning_parents(states, y, weights, counts)
            if self.augmented
            else np.full(len(counts), _NO_PARENT)
        )
        self.log_tables_, self.size_ = [], 0
        for position, parent in enumerate(self.parents_):
            table = np.zeros(
                (1 if parent == _NO_PARENT else counts[parent], counts[position], len(totals))
            )
            np.add.at(table, (self._parent_states(states, parent), states[:, position], y), weights)
            self.size_ += int(
                table.any(axis=(1, 2)).sum()
                * max(1, table.any(axis=(0, 2)).sum() - 1)
                * len(totals)
            )
            # Sparse cells fall back on what naive Bayes would say.
            naive = (table.sum(axis=0) + self.smoothing) / (
                totals + self.smoothing * counts[position]
            )
            pull = self.smoothing * counts[position]
            self.log_tables_.append(
                np.log((table + pull * naive) / (table.sum(axis=1, keepdims=True) + pull))
            )
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        states = to_states(X, self.states_)
        logs = np.tile(self.log_prior_, (len(X), 1))
        for position, (parent, table) in enumerate(
            zip(self.parents_, self.log_tables_, strict=True)
        ):
            logs += table[self._parent_states(states, parent), states[:, position]]
        probabilities: np.ndarray = special.softmax(logs, axis=1)
        return probabilities

    def display(self, features: Sequence[Feature], outcomes: Outcomes) -> Display:
        names = [features[feature].name for feature in self.states_["features"]]

        def below(parent: int) -> list[tuple[str, Card]]:
            return [
                ("", Card(names[n], children=below(int(n))))
                for n in np.flatnonzero(self.parents_ == parent)
            ]

        rows, logs = [("(constant)", "", "")], [self.log_prior_]
        for position, parent in enumerate(self.parents_):
            givens = [""]
            if parent != _NO_PARENT:
                givens = [
                    f"{names[parent]}: {s}" for s in state_names(self.states_, parent, features)
                ]
            states = state_names(self.states_, position, features)
            rows += [(names[position], state, given) for given in givens for state in states]
            logs += list(self.log_tables_[position].reshape(-1, len(self.classes_)))
        points = outcomes.points(np.array(logs))
        for heading, constant in outcomes.points(self.log_prior_, constant=True).items():
            points[heading][0] = constant
        shares = zip(outcomes.classes, np.exp(logs).T, strict=True)
        return Display(
            "Each column depends on the class and on the column to its left. Add the constant and "
            f"the points that each column's value gives. {outcomes.from_points} The last columns "
            "give the value's probability in each class.",
            Card("class", colour=PALETTE[0], children=below(_NO_PARENT)),
            pd.DataFrame(rows, columns=["column", "value", "given"])
            .assign(**points, **{f"in {name}": share for name, share in shares})
            .round(3),
        )

    @staticmethod
    def _parent_states(states: np.ndarray, parent: int) -> np.ndarray:
        return np.zeros(len(states), int) if parent == _NO_PARENT else states[:, parent]


def _spanning_parents(
    states: np.ndarray, y: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The tree of features with the most mutual information given the class."""
    kept = evenly_spaced(len(y), _ROWS_FOR_STRUCTURE)
    states, y, weights = states[kept], y[kept], weights[kept].astype(np.float32)
    starts = np.r_[0, np.cumsum(counts)[:-1]]
    pointers = np.arange(len(y) + 1) * len(counts)
    one_hot = sparse.csr_array(
        (np.ones(states.size, np.float32), (states + starts).ravel(), pointers),
        shape=(len(y), counts.sum()),
    )
    terms = np.zeros((counts.sum(), counts.sum()))
    for label in np.unique(y):
        rows, own = one_hot[y == label].toarray(), weights[y == label]
        joint, single = (rows.T * own) @ rows, np.maximum(own @ rows, 1e-9)
        terms += special.xlogy(joint, joint * own.sum() / np.outer(single, single))
    information = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
    tree = minimum_spanning_tree(np.triu(information.max() + 1 - information, k=1))
    parents: np.ndarray = np.maximum(breadth_first_order(tree, 0, directed=False)[1], _NO_PARENT)
    return parents
