"""Computes the result of a vote tree from its members' predictions, in searches and in serving.

Scores have the shape (rows, classes), or (rows, 1) for numbers. Labels have the shape (rows,).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evogrove.components.ensembles.tree import Member, Tree, Vote
from evogrove.components.runtime.outputs import Calibration, Line
from evogrove.components.targets.target import most_probable

TIE_MARGIN = 1e-6
"""Added to the share of a hard vote's winner, so that it is the largest even in a tie."""
_MAX_CACHED_LABELS = 50_000_000


@dataclass(eq=False)
class MemberScores:
    """One member's raw scores, from which its labels and calibrated scores are computed once."""

    scores: np.ndarray
    calibration: Calibration | Line

    @cached_property
    def labels(self) -> np.ndarray:
        if self.scores.shape[1] == 1:  # a regressor's "label" is its number
            return self.scores[:, 0]
        return most_probable(self.scores).astype(np.int16)

    @cached_property
    def calibrated(self) -> np.ndarray:
        return self.calibration.apply(self.scores).astype(self.scores.dtype)


def plurality(labels: Sequence[np.ndarray]) -> np.ndarray:
    """Return each row's commonest label. A tie goes to the leftmost of the tied voters."""
    if len(labels) == 3:
        return np.where(labels[1] == labels[2], labels[1], labels[0])
    stacked = np.stack(labels)
    support = (stacked[:, None] == stacked).sum(axis=1, dtype=np.int16)
    winner, most = stacked[0], support[0]
    for voter, count in zip(stacked[1:], support[1:], strict=True):
        winner = np.where(count > most, voter, winner)
        most = np.maximum(count, most)
    return winner


class Combiner:
    """Evaluates any vote tree over the given members, and caches the labels of hard votes."""

    def __init__(self, predictions: Mapping[Member, MemberScores], baseline: np.ndarray) -> None:
        self._predictions = predictions
        self._baseline = baseline
        self._labels: dict[Tree, np.ndarray] = {}

    @staticmethod
    def of(predictions: Mapping[Member, MemberScores], baseline: np.ndarray) -> "Combiner":
        """Return the combiner for classes or for numbers, according to the `baseline`'s length."""
        kind = NumberCombiner if len(baseline) == 1 else Combiner
        return kind(predictions, baseline)

    def labels(self, tree: Tree) -> np.ndarray:
        if isinstance(tree, Member):
            return self._predictions[tree].labels
        if tree.kind == "soft":
            return most_probable(self.probabilities(tree))
        if (labels := self._labels.get(tree)) is None:
            labels = plurality([self.labels(child) for child in tree.children])
            if len(self._labels) * len(labels) > _MAX_CACHED_LABELS:
                self._labels.clear()
            self._labels[tree] = labels
        return labels

    def probabilities(self, tree: Tree) -> np.ndarray:
        """Return a member's raw scores, a soft vote's average or a hard vote's shares."""
        if isinstance(tree, Member):
            return self._predictions[tree].scores
        return self._soft_vote(tree) if tree.kind == "soft" else self._hard_vote(tree)

    def calibrated(self, tree: Tree) -> np.ndarray:
        """Return the same as `probabilities`, except that a lone member's are calibrated."""
        if isinstance(tree, Member):
            return self._predictions[tree].calibrated
        return self.probabilities(tree)

    def _hard_vote(self, vote: Vote) -> np.ndarray:
        one_hot = np.eye(len(self._baseline))
        counts = sum(one_hot[self.labels(child)] for child in vote.children)
        shares = counts / len(vote.children) + TIE_MARGIN * one_hot[self.labels(vote)]
        return shares / (1 + TIE_MARGIN)

    def _soft_vote(self, vote: Vote) -> np.ndarray:
        total = sum(vote.child_weights)
        pairs = zip(vote.children, vote.child_weights, strict=True)
        terms = [(weight / total) * self.calibrated(child) for child, weight in pairs]
        average = sum(terms[1:], start=terms[0])
        if vote.balance:
            average = average * self._baseline**-vote.balance
            average /= average.sum(axis=1, keepdims=True)
        return average


class NumberCombiner(Combiner):
    """Combines regressors. Its `probabilities` are one column of predicted numbers."""

    def labels(self, tree: Tree) -> np.ndarray:
        return self.probabilities(tree)[:, 0]

    def _hard_vote(self, vote: Vote) -> np.ndarray:
        return np.median([self.probabilities(child) for child in vote.children], axis=0)
