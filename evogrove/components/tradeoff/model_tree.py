"""A logistic model tree: a few splits, with a logistic regression in each leaf."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from evogrove.components.tradeoff.white_box import WhiteBox, row_weights

_MIN_LEAF_SHARE = 0.05


@dataclass(eq=False, repr=False)
class LogisticModelTree(WhiteBox):
    """A CART tree with at most `leaves` leaves, each with its own logistic regression.

    Each regression also sees the rows outside its leaf, with the weight `borrowing`. That shrinks
    it towards the overall model, much as a node of Landwehr's trees inherits its parent's model,
    and it means that every leaf knows every class.
    """

    leaves: int = 3
    C: float = 1.0
    borrowing: float = 0.03
    random_state: int | None = None

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = row_weights(sample_weight, len(y))
        self.classes_ = np.unique(y)
        self.splits_ = DecisionTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=self.leaves,
            min_samples_leaf=_MIN_LEAF_SHARE,
            random_state=self.random_state,
        ).fit(X, y, weights)
        reached = self.splits_.apply(X)
        self.nodes_ = np.unique(reached)
        self.models_ = [
            LogisticRegression(C=self.C).fit(
                X, y, sample_weight=weights * np.where(reached == node, 1, self.borrowing)
            )
            for node in self.nodes_
        ]
        coefficients = sum(int(np.count_nonzero(model.coef_)) for model in self.models_)
        self.size_ = len(self.nodes_) - 1 + coefficients
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        reached = self.splits_.apply(X)
        probabilities = np.empty((len(X), len(self.classes_)))
        for node, model in zip(self.nodes_, self.models_, strict=True):
            rows = reached == node
            if rows.any():
                probabilities[rows] = model.predict_proba(X[rows])
        return probabilities
