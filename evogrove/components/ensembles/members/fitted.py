"""A fitted member: its preprocessing, its estimator, and the coding of its target."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from evogrove.components.ensembles.calibration import shares_of_margins
from evogrove.components.ensembles.learners.catalogue import learner_of_fitted
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.members.link import Link
from evogrove.components.ensembles.members.preprocessing import Preprocessing
from evogrove.components.ensembles.tree import Member


class SeenClasses(NamedTuple):
    """Converts between the target's class codes and a member's, which may lack some classes.

    `seen` holds the codes of the classes in the member's training rows, which it numbers from 0.
    """

    seen: np.ndarray
    n_classes: int

    def can_encode(self, y: np.ndarray) -> np.ndarray:
        return np.isin(y, self.seen)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.seen, y)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Widen the member's probabilities to all classes, with 0 for those that it never saw."""
        wide = np.zeros((len(outputs), self.n_classes), order="F")
        wide[:, self.seen] = np.where(
            np.isfinite(outputs), np.maximum(outputs, 0), 1 / len(self.seen)
        )
        return wide


@dataclass(frozen=True, eq=False)
class FittedMember:
    """A member after fitting, which predicts from encoded rows.

    The rows pass through `learnt` (if any), `preprocessing`, `classifier` (which may be a
    regressor) and `coding`. If it `takes_codes`, its preprocessing only selects columns. An
    averaged member predicts the mean of itself and its `twins`, which were fitted on other folds.
    """

    preprocessing: Preprocessing
    takes_codes: bool
    classifier: BaseEstimator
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

    def predict(self, X: np.ndarray, feature_cache: dict[int, np.ndarray]) -> np.ndarray:
        """Return the scores of the encoded rows.

        `feature_cache` is filled with their learnt features, for other members that share them.
        """
        scores = []
        for part in self.parts:
            if id(part.learnt) not in feature_cache:
                feature_cache[id(part.learnt)] = part.features(X)
            scores.append(part.scores(part.prepare(feature_cache[id(part.learnt)])))
        return np.mean(scores, axis=0) if self.twins else scores[0]

    def features(self, X: np.ndarray) -> np.ndarray:
        return self.learnt.transform(X) if self.learnt else X

    def prepare(self, X: np.ndarray) -> np.ndarray:
        if not self.takes_codes:
            return self.preprocessing.apply(X)
        return X[:, self.preprocessing.kept] if self.preprocessing.kept.size else X

    def scores(self, prepared: np.ndarray) -> np.ndarray:
        """Return this part's scores of preprocessed rows, of shape (rows, the target's width)."""
        rows = learner_of_fitted(self.classifier).inputs(self.classifier, prepared)
        return self.coding.decode(self._outputs(rows))

    def _outputs(self, prepared: ArrayLike) -> np.ndarray:
        """Return numbers, probabilities, a softmax of decision values, or else one-hot labels."""
        if isinstance(self.coding, Link):
            return self.classifier.predict(prepared)
        if hasattr(self.classifier, "predict_proba"):
            return self.classifier.predict_proba(prepared)
        if not hasattr(self.classifier, "decision_function"):
            return np.eye(len(self.seen))[self.classifier.predict(prepared)]
        return shares_of_margins(self.classifier.decision_function(prepared).astype(float))


def sharing_features(fitted: dict[Member, FittedMember]) -> dict[Member, FittedMember]:
    """Make members share one `LearntFeatures` where each has a copy fitted on the same rows."""
    by_rows: dict[str, LearntFeatures] = {}

    def shared(part: FittedMember) -> FittedMember:
        learnt = by_rows.setdefault(part.learnt.rows_name_, part.learnt) if part.learnt else None
        return replace(part, learnt=learnt, twins=tuple(map(shared, part.twins)))

    return {member: shared(model) for member, model in fitted.items()}
