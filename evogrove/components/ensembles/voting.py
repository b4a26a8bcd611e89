"""Counts a vote tree on arrays of its members' predictions, in searches and in serving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evogrove.components.ensembles.calibration import Calibration, Line
from evogrove.components.ensembles.tree import Member, Tree, Vote
from evogrove.components.targets.target import most_probable

TIE_MARGIN = 1e-6
"""Added to a hard vote's winner, so that the largest share is the prediction also in a tie."""
_REMEMBERED_LABELS = 50_000_000


@dataclass(eq=False)
class MemberScores:
    """One member's scores, of shape (rows, width), and what follows from them."""

    scores: np.ndarray
    calibration: Calibration | Line

    @cached_property
    def labels(self) -> np.ndarray:
        one_number = self.scores.shape[1] == 1
        return self.scores[:, 0] if one_number else most_probable(self.scores).astype(np.int16)

    @cached_property
    def calibrated(self) -> np.ndarray:
        return self.calibration.apply(self.scores).astype(self.scores.dtype)


def plurality(labels: Sequence[np.ndarray]) -> np.ndarray:
    """Per row the commonest label; in a tie, that of the leftmost voter among the tied."""
    if len(labels) == 3:
        return np.where(labels[1] == labels[2], labels[1], labels[0])
    stacked = np.stack(labels)
    support = (stacked[:, None] == stacked).sum(axis=1, dtype=np.int16)
    winner, most = stacked[0], support[0]
    for voter, count in zip(stacked[1:], support[1:], strict=True):
        winner = np.where(count > most, voter, winner)
        most = np.maximum(count, most)
    result: np.ndarray = winner
    return result


class Combiner:
    """Evaluates any tree over the given members, remembering the labels of subtrees."""

    def __init__(
        self, predictions: Mapping[Member, MemberScores], class_shares: np.ndarray
    ) -> None:
        self._predictions, self._class_shares = predictions, class_shares
        self._labels: dict[Tree, np.ndarray] = {}

    @staticmethod
    def of(predictions: Mapping[Member, MemberScores], baseline: np.ndarray) -> "Combiner":
        """`baseline` is the target's: the class shares, or one mean."""
        return (NumberCombiner if len(baseline) == 1 else Combiner)(predictions, baseline)

    def labels(self, tree: Tree) -> np.ndarray:
        if isinstance(tree, Member):
            return self._predictions[tree].labels
        if tree.kind == "soft":
            return most_probable(self.probabilities(tree))
        if (labels := self._labels.get(tree)) is None:
            labels = plurality([self.labels(child) for child in tree.children])
            if len(self._labels) * len(labels) > _REMEMBERED_LABELS:
                self._labels.clear()
            self._labels[tree] = labels
        return labels

    def probabilities(self, tree: Tree) -> np.ndarray:
        if isinstance(tree, Member):
            return self._predictions[tree].scores
        return self._average(tree) if tree.kind == "soft" else self._count(tree)

    def _count(self, tree: Vote) -> np.ndarray:
        one_hot = np.eye(len(self._class_shares))
        counts = sum(one_hot[self.labels(child)] for child in tree.children)
        shares: np.ndarray = counts / len(tree.children) + TIE_MARGIN * one_hot[self.labels(tree)]
        return shares / (1 + TIE_MARGIN)

    def opinion(self, tree: Tree) -> np.ndarray:
        """What a soft vote takes from it: a member's probabilities are calibrated first."""
        if isinstance(tree, Member):
            return self._predictions[tree].calibrated
        return self.probabilities(tree)

    def _average(self, vote: Vote) -> np.ndarray:
        total = sum(vote.child_weights)
        pairs = zip(vote.children, vote.child_weights, strict=True)
        first, *others = ((weight / total) * self.opinion(child) for child, weight in pairs)
        average: np.ndarray = sum(others, first)
        if vote.balance:
            average = average * self._class_shares**-vote.balance
            average /= average.sum(axis=1, keepdims=True)
        return average


class NumberCombiner(Combiner):
    """Its `probabilities` are one column of numbers, and a hard vote is their median."""

    def labels(self, tree: Tree) -> np.ndarray:
        return self.probabilities(tree)[:, 0]

    def _count(self, tree: Vote) -> np.ndarray:
        median: np.ndarray = np.median([self.probabilities(c) for c in tree.children], axis=0)
        return median
