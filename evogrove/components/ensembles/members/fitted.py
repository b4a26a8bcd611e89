"""A fitted member: its preparation, its classifier or regressor, and what its outputs mean."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from evogrove.components.ensembles.calibration import shares_of_margins
from evogrove.components.ensembles.learners.catalogue import learner_of_fitted
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.members.link import Link
from evogrove.components.ensembles.members.preprocessing import Preprocessing
from evogrove.components.ensembles.tree import Member


class SeenClasses(NamedTuple):
    """`seen` are the codes of the classes in a member's training rows; it numbers them from 0."""

    seen: np.ndarray
    n_classes: int

    def holds(self, y: np.ndarray) -> np.ndarray:
        return np.isin(y, self.seen)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.seen, y)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(outputs), self.n_classes), order="F")
        wide[:, self.seen] = np.where(np.isfinite(outputs), outputs, 1 / len(self.seen))
        return wide


@dataclass(frozen=True, eq=False)
class FittedMember:
    """If it `takes_codes`, only the preparation's `kept` applies, to the features.

    An averaged member is the mean of this one and its `twins`, which were fitted on other folds.
    """

    preprocessing: Preprocessing
    takes_codes: bool
    classifier: Any
    coding: SeenClasses | Link
    learnt: LearntFeatures | None = None
    twins: tuple["FittedMember", ...] = ()

    @property
    def parts(self) -> tuple["FittedMember", ...]:
        return (self, *self.twins)

    @property
    def seen(self) -> np.ndarray:
        assert isinstance(self.coding, SeenClasses)
        return self.coding.seen

    def predict(self, X: np.ndarray, known: dict[int, np.ndarray]) -> np.ndarray:
        """From the encoded rows. `known` keeps the features for other members that share them."""
        scores = []
        for part in self.parts:
            if id(part.learnt) not in known:
                known[id(part.learnt)] = part.features(X)
            scores.append(part.scores(part.prepare(known[id(part.learnt)])))
        return np.mean(scores, axis=0) if self.twins else scores[0]

    def features(self, X: np.ndarray) -> np.ndarray:
        return self.learnt.transform(X) if self.learnt else X

    def prepare(self, X: np.ndarray) -> np.ndarray:
        if not self.takes_codes:
            return self.preprocessing.apply(X)
        return X[:, self.preprocessing.kept] if self.preprocessing.kept.size else X

    def scores(self, prepared: np.ndarray) -> np.ndarray:
        """Of shape (rows, the target's width)."""
        rows = learner_of_fitted(self.classifier).inputs(self.classifier, prepared)
        return self.coding.decode(self._outputs(rows))

    def _outputs(self, prepared: np.ndarray) -> Any:
        """Numbers, probabilities, or else the softmax of decision values."""
        if isinstance(self.coding, Link):
            return self.classifier.predict(prepared)
        if hasattr(self.classifier, "predict_proba"):
            return self.classifier.predict_proba(prepared)
        if not hasattr(self.classifier, "decision_function"):
            return np.eye(len(self.seen))[self.classifier.predict(prepared)]
        return shares_of_margins(self.classifier.decision_function(prepared).astype(float))


def sharing_features(fitted: dict[Member, FittedMember]) -> dict[Member, FittedMember]:
    """Each worker sent its own copy of what was learnt from the same rows; one is enough."""
    known: dict[str, LearntFeatures] = {}

    def shared(part: FittedMember) -> FittedMember:
        learnt = part.learnt and known.setdefault(part.learnt.rows_name_, part.learnt)
        return replace(part, learnt=learnt, twins=tuple(map(shared, part.twins)))

    return {member: shared(own) for member, own in fitted.items()}
