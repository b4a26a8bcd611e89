"""A fitted ensemble: all that prediction needs, and nothing of the search."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context

from evogrove.components.decision import Decision
from evogrove.components.ensembles.calibration import Calibration, softmax_down
from evogrove.components.ensembles.members.preparation import Preparation
from evogrove.components.ensembles.tree import Member, Tree
from evogrove.components.ensembles.voting import Ballot, Prediction
from evogrove.components.errors import InputError
from evogrove.components.reasons.attribution import Attribution, always
from evogrove.components.reasons.wording import DEFAULT_REASONS, reasons_table
from evogrove.components.tables.schema import Schema
from evogrove.components.target import Classes

_CHUNK_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class FittedMember:
    """`seen` are the codes of the classes in its training rows; it numbers them from 0.

    If it `takes_codes`, only the preparation's `kept` applies, to the encoded features.
    """

    preparation: Preparation
    takes_codes: bool
    classifier: Any
    seen: np.ndarray
    n_classes: int

    def prepare(self, X: np.ndarray) -> np.ndarray:
        if not self.takes_codes:
            return self.preparation.apply(X)
        return X[:, self.preparation.kept] if self.preparation.kept.size else X

    def scores(self, prepared: np.ndarray) -> np.ndarray:
        """Probabilities, or else the softmax of decision values, of shape (rows, classes)."""
        if hasattr(self.classifier, "predict_proba"):
            return self.over_all_classes(self.classifier.predict_proba(prepared))
        if not hasattr(self.classifier, "decision_function"):
            return self.over_all_classes(np.eye(len(self.seen))[self.classifier.predict(prepared)])
        margins = self.classifier.decision_function(prepared).astype(float)
        logits = np.stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins.T
        return self.over_all_classes(softmax_down(logits).T)

    def over_all_classes(self, scores: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(scores), self.n_classes), order="F")
        wide[:, self.seen] = np.where(np.isfinite(scores), scores, 1 / len(self.seen))
        return wide


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A chain of stages: `schema`, `fitted` members, the vote `tree`, `calibration`, `decision`.

    A soft vote averages its members after their own `calibrations`. Without a `calibration`, the
    probabilities are the vote's shares. `monotone` and `class_weights` say how it was fitted.
    The `background` is the made-up rows that reasons compare a row with.
    """

    schema: Schema
    target: Classes
    class_shares: np.ndarray
    tree: Tree
    fitted: dict[Member, FittedMember]
    calibrations: dict[Member, Calibration]
    training_rows: int
    calibration: Calibration | None = None
    decision: Decision = field(default_factory=Decision)
    monotone: dict[str, str] = field(default_factory=dict)
    class_weights: np.ndarray | None = None
    background: pd.DataFrame | None = None

    @property
    def classes(self) -> np.ndarray:
        return self.target.labels

    @property
    def decision_words(self) -> str:
        measure = "probability" if self.calibration else "vote share"
        return self.decision.words(self.target.names, measure)

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        return self._probabilities(frame, lambda rows: self.schema.encode(rows, np.float32))

    def _probabilities(
        self, frame: pd.DataFrame, encode: Callable[[pd.DataFrame], np.ndarray]
    ) -> np.ndarray:
        rows = max(
            1,
            _CHUNK_CELLS
            // max(len(self.schema.features), self.target.width * len(self.fitted) // 8),
        )
        probabilities = np.empty((len(frame), self.target.width))
        for start in range(0, len(frame), rows):
            X = encode(frame.iloc[start : start + rows])
            probabilities[start : start + rows] = self.calibrated(
                self.ballot(X).probabilities(self.tree)
            )
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, frame: pd.DataFrame, threshold: float | None = None) -> np.ndarray:
        decision = self.decision.at(threshold, self.target.names)
        return self.target.decode(decision.apply(self.predict_proba(frame)))

    def contributions(self, frame: pd.DataFrame, for_class: Any = None) -> pd.DataFrame:
        return self.attribution(for_class).contributions(frame)

    def predict_reasons(
        self, frame: pd.DataFrame, reasons: int = DEFAULT_REASONS, for_class: Any = None
    ) -> pd.DataFrame:
        table = reasons_table(self.attribution(for_class), frame, reasons)
        table.insert(0, "prediction", self.predict(frame))
        return table

    def attribution(self, for_class: Any = None) -> Attribution:
        """Of the probability of that class, or else of the positive one of two, or else of the
        class that each row is given."""
        if self.background is None:
            raise InputError(
                "This model stores no typical rows to compare a row with: it is from an earlier "
                "release, or had too few training rows. Fit it again, or use `evogrove predict "
                "--reasons 3`, which takes them from its run or from --background."
            )
        if for_class is not None:
            subject = always(self.classes[self.target.code_of(for_class, "class")])
        elif self.target.width == 2:
            subject = always(self.classes[self.decision.positive])
        else:
            subject = self.predict

        def score(features: pd.DataFrame) -> pd.DataFrame:
            probabilities = self._probabilities(features, lambda rows: rows.to_numpy(copy=True))
            return pd.DataFrame(probabilities, columns=self.classes)

        return Attribution(score, self.background, subject, self.schema)

    def calibrated(self, shares: np.ndarray) -> np.ndarray:
        return self.calibration.apply(shares) if self.calibration else shares

    def ballot(self, X: np.ndarray) -> Ballot:
        """The members' predictions for encoded rows, ready to be counted."""
        with config_context(assume_finite=True), np.errstate(all="ignore"):
            predictions = {
                member: Prediction(fitted.scores(fitted.prepare(X)), self.calibrations[member])
                for member, fitted in self.fitted.items()
            }
        return Ballot(predictions, self.class_shares)
