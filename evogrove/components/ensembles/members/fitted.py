"""A fitted member: its preparation, its classifier or regressor, and what its outputs mean."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evogrove.components.ensembles.calibration import softmax_down
from evogrove.components.ensembles.members.link import Link
from evogrove.components.ensembles.members.preparation import Preparation


class SeenClasses(NamedTuple):
    """`seen` are the codes of the classes in a member's training rows; it numbers them from 0."""

    seen: np.ndarray
    n_classes: int

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.seen, y)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(outputs), self.n_classes), order="F")
        wide[:, self.seen] = np.where(np.isfinite(outputs), outputs, 1 / len(self.seen))
        return wide


@dataclass(frozen=True, eq=False)
class FittedMember:
    """If it `takes_codes`, only the preparation's `kept` applies, to the encoded features."""

    preparation: Preparation
    takes_codes: bool
    classifier: Any
    coding: SeenClasses | Link

    @property
    def seen(self) -> np.ndarray:
        assert isinstance(self.coding, SeenClasses)
        return self.coding.seen

    def prepare(self, X: np.ndarray) -> np.ndarray:
        if not self.takes_codes:
            return self.preparation.apply(X)
        return X[:, self.preparation.kept] if self.preparation.kept.size else X

    def scores(self, prepared: np.ndarray) -> np.ndarray:
        """Of shape (rows, the target's width)."""
        return self.coding.decode(self._outputs(prepared))

    def _outputs(self, prepared: np.ndarray) -> Any:
        """Numbers, probabilities, or else the softmax of decision values."""
        if isinstance(self.coding, Link):
            return self.classifier.predict(prepared)
        if hasattr(self.classifier, "predict_proba"):
            return self.classifier.predict_proba(prepared)
        if not hasattr(self.classifier, "decision_function"):
            return np.eye(len(self.seen))[self.classifier.predict(prepared)]
        margins = self.classifier.decision_function(prepared).astype(float)
        logits = np.stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins.T
        return softmax_down(logits).T
