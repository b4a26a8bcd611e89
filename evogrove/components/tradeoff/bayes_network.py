"""Bayesian network classifiers: naive Bayes, and tree-augmented naive Bayes (TAN).

Features are discretised into states. Each has a table of shape (parent's states, own states,
classes), with the probability of its state given the class and, in TAN, one parent feature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(eq=False, repr=False)
class BayesNetwork(WhiteBox):
    """Naive Bayes or, if `augmented`, TAN: each feature also depends on one other feature."""

    augmented: bool = False
    bins: int = 6
    smoothing: float = 1.0
    category_counts: Sequence[int] = ()

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = row_weights(sample_weight, len(y))
        self.classes_ = np.unique(y)
        totals = np.bincount(y, weights)
        self.states_ = fit_states(X, y, weights, self.category_counts, self.bins)
        self.log_prior_ = np.log(totals / len(y))
        states = to_states(X, self.states_)
        counts = self.states_["counts"]
        if self.augmented:
            self.parents_ = _chow_liu_parents(states, y, weights, counts)
        else:
            self.parents_ = np.full(len(counts), _NO_PARENT)
        self.log_tables_ = []
        self.size_ = 0
        for position, parent in enumerate(self.parents_):
            parent_count = 1 if parent == _NO_PARENT else counts[parent]
            table = np.zeros((parent_count, counts[position], len(totals)))
            np.add.at(table, (self._parent_states(states, parent), states[:, position], y), weights)
            self.size_ += _free_probabilities(table)
            # Cells with few rows are shrunk towards the naive Bayes estimate.
            prior_rows = self.smoothing * counts[position]
            naive = (table.sum(axis=0) + self.smoothing) / (totals + prior_rows)
            shrunk = (table + prior_rows * naive) / (table.sum(axis=1, keepdims=True) + prior_rows)
            self.log_tables_.append(np.log(shrunk))
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        states = to_states(X, self.states_)
        log_scores = np.tile(self.log_prior_, (len(X), 1))
        for position, (parent, table) in enumerate(
            zip(self.parents_, self.log_tables_, strict=True)
        ):
            log_scores += table[self._parent_states(states, parent), states[:, position]]
        return special.softmax(log_scores, axis=1)

    def display(self, features: Sequence[Feature], outcomes: Outcomes) -> Display:
        names = [features[feature].name for feature in self.states_["features"]]

        def children_of(parent: int) -> list[tuple[str, Card]]:
            return [
                ("", Card(names[n], children=children_of(int(n))))
                for n in np.flatnonzero(self.parents_ == parent)
            ]

        rows = [("(constant)", "", "")]
        log_scores = [self.log_prior_]
        for position, parent in enumerate(self.parents_):
            givens = [""]
            if parent != _NO_PARENT:
                givens = [
                    f"{names[parent]}: {s}" for s in state_names(self.states_, parent, features)
                ]
            states = state_names(self.states_, position, features)
            rows += [(names[position], state, given) for given in givens for state in states]
            log_scores += list(self.log_tables_[position].reshape(-1, len(self.classes_)))
        points = outcomes.points(np.array(log_scores))
        for heading, constant in outcomes.points(self.log_prior_, constant=True).items():
            points[heading][0] = constant
        likelihoods = zip(outcomes.classes, np.exp(log_scores).T, strict=True)
        return Display(
            "Each column depends on the class and on the column to its left. Add the constant and "
            f"the points that each column's value gives. {outcomes.from_points} The last columns "
            "give the value's probability in each class.",
            Card("class", colour=PALETTE[0], children=children_of(_NO_PARENT)),
            pd.DataFrame(rows, columns=["column", "value", "given"])
            .assign(**points, **{f"in {name}": values for name, values in likelihoods})
            .round(3),
        )

    @staticmethod
    def _parent_states(states: np.ndarray, parent: int) -> np.ndarray:
        return np.zeros(len(states), int) if parent == _NO_PARENT else states[:, parent]


def _free_probabilities(table: np.ndarray) -> int:
    """Count a table's free parameters, over the states that occur."""
    parent_states = table.any(axis=(1, 2)).sum()
    states = table.any(axis=(0, 2)).sum()
    return int(parent_states * max(1, states - 1) * table.shape[2])


def _chow_liu_parents(
    states: np.ndarray, y: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return each feature's parent in the tree with the most mutual information given the class."""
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
        rows, label_weights = one_hot[y == label].toarray(), weights[y == label]
        joint = (rows.T * label_weights) @ rows
        marginal = np.maximum(label_weights @ rows, 1e-9)
        terms += special.xlogy(joint, joint * label_weights.sum() / np.outer(marginal, marginal))
    information = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
    tree = minimum_spanning_tree(np.triu(information.max() + 1 - information, k=1))
    _, parents = breadth_first_order(tree, 0, directed=False)
    return np.maximum(parents, _NO_PARENT)
