"""A fitted ensemble: all that prediction needs, and nothing of the search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn import config_context

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.calibration import Calibration, Line
from evogrove.components.ensembles.intervals import Intervals, residual_features
from evogrove.components.ensembles.members.fitted import FittedMember
from evogrove.components.ensembles.tree import Member, Tree
from evogrove.components.ensembles.voting import Combiner, MemberScores
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.reasons.attribution import Attribution, always
from evogrove.components.reasons.wording import DEFAULT_REASONS, reasons_table
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.decision import AsPredicted, Decision
from evogrove.components.targets.target import Classes, Standardised, Target

_CHUNK_CELLS = 4_000_000
"""Rows are predicted in chunks of about this many cells, which bounds the memory used."""
NO_CLASSES = "This model predicts numbers, so it has no classes. Leave out {}."

Encode = Callable[[pd.DataFrame], np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble(PlainState, ABC):
    """A fitted vote, as a chain of stages from raw rows to predictions.

    Attributes
    ----------
    schema : encodes raw rows as features
    target : the classes, or the scale of the numbers
    baseline : the class frequencies, or the mean, of the training rows
    tree : the vote
    fitted : each member's fitted form
    calibrations : each member's calibration, which a soft vote applies before it averages
    training_rows : the number of rows in the final fit
    calibration : the calibration of the vote's result, if there is one
    decision : turns probabilities into a label
    monotone, class_weights : the constraints and the class weights that it was fitted with
    background : the synthetic rows that Shapley values compare a row with
    """

    schema: Schema
    target: Target
    baseline: np.ndarray
    tree: Tree
    fitted: dict[Member, FittedMember]
    calibrations: dict[Member, Calibration | Line]
    training_rows: int
    calibration: Calibration | Line | None = None
    decision: Decision | AsPredicted = field(default_factory=AsPredicted)
    monotone: dict[str, str] = field(default_factory=dict)
    class_weights: np.ndarray | None = None
    background: pd.DataFrame | None = None

    @property
    def classes(self) -> np.ndarray | None:
        return self.target.labels

    @property
    @abstractmethod
    def decision_words(self) -> str:
        """The decision as a phrase, such as "says yes from a probability of 0.17"."""

    @property
    @abstractmethod
    def output_words(self) -> str:
        """The name of what the model outputs, such as "probability of yes"."""

    @abstractmethod
    def _explained_column(self, for_class: Hashable) -> Callable[[pd.DataFrame], np.ndarray]:
        """Return a function that names, for each row, the column of `_score_table` to explain."""

    @abstractmethod
    def _score_table(self, outputs: np.ndarray) -> pd.DataFrame:
        """Label the `outputs`: a column for each class, or one in the target's unit."""

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.target.decode(self.decision.apply(self.outputs(frame)))

    def outputs(self, frame: pd.DataFrame, encode: Encode | None = None) -> np.ndarray:
        """Return probabilities, or standardised numbers, of shape (rows, the target's width).

        If `encode` is given, it takes the place of the schema's encoding.
        """
        outputs = np.empty((len(frame), self.target.width))
        for rows, X in self._chunks(frame, encode):
            outputs[rows] = self.calibrated(self.combiner(X).probabilities(self.tree))
        return outputs

    def contributions(self, frame: pd.DataFrame, for_class: Hashable = None) -> pd.DataFrame:
        """Return the Shapley value of each input column for each row."""
        return self.attribution(for_class).contributions(frame)

    def predict_reasons(
        self, frame: pd.DataFrame, reasons: int = DEFAULT_REASONS, for_class: Hashable = None
    ) -> pd.DataFrame:
        """Return each row's prediction with its largest contributions in words."""
        table = reasons_table(self.attribution(for_class), frame, reasons, self.classes is not None)
        table.insert(0, "prediction", self.predict(frame))
        return table

    def attribution(self, for_class: Hashable = None) -> Attribution:
        if self.background is None:
            raise InputError(
                "This model stores no typical rows to compare a row with: it is from an earlier "
                "release, or had too few training rows. Fit it again, or use `evogrove predict "
                "--reasons 3`, which takes them from its run or from --background."
            )

        def score(features: pd.DataFrame) -> pd.DataFrame:
            return self._score_table(self.outputs(features, lambda rows: rows.to_numpy(copy=True)))

        return Attribution(score, self.background, self._explained_column(for_class), self.schema)

    def calibrated(self, outputs: np.ndarray) -> np.ndarray:
        """Apply the final calibration, if there is one, to the vote's outputs."""
        return self.calibration.apply(outputs) if self.calibration else outputs

    def combiner(self, X: np.ndarray) -> Combiner:
        """Run every member on the encoded rows `X`, and return a combiner of their predictions."""
        features: dict[int, np.ndarray] = {}
        with config_context(assume_finite=True), np.errstate(all="ignore"):
            predictions = {
                member: MemberScores(fitted.predict(X, features), self.calibrations[member])
                for member, fitted in self.fitted.items()
            }
        return Combiner.of(predictions, self.baseline)

    def _chunks(
        self, frame: pd.DataFrame, encode: Encode | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the position and the encoded rows of each chunk of `frame`."""
        width = max(len(self.schema.features), self.target.width * len(self.fitted) // 8)
        size = max(1, _CHUNK_CELLS // width)
        for start in range(0, len(frame), size):
            rows = slice(start, start + size)
            part = frame.iloc[rows]
            yield rows, encode(part) if encode else self.schema.encode(part, np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassEnsemble(Ensemble):
    """A fitted vote of classifiers. Without a `calibration`, it gives vote shares."""

    target: Classes
    calibration: Calibration | None = None
    decision: Decision = field(default_factory=Decision)

    @property
    def decision_words(self) -> str:
        measure = "probability" if self.calibration else "vote share"
        return self.decision.words(self.target.names, measure)

    @property
    def output_words(self) -> str:
        return f"probability of {self.target.names[self.decision.positive]}"

    def outputs(self, frame: pd.DataFrame, encode: Encode | None = None) -> np.ndarray:
        probabilities = super().outputs(frame, encode)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        return self.outputs(frame)

    def predict(self, frame: pd.DataFrame, threshold: float | None = None) -> np.ndarray:
        decision = self.decision.at(threshold, self.target.names)
        return self.target.decode(decision.apply(self.outputs(frame)))

    def _explained_column(self, for_class: Hashable) -> Callable[[pd.DataFrame], np.ndarray]:
        """Return a function that gives the class to explain for each row.

        That is `for_class`, or else the positive class of two, or else the predicted class.
        """
        labels = self.target.labels
        if for_class is not None:
            return always(labels[self.target.code_of(for_class, "class")])
        return always(labels[self.decision.positive]) if len(labels) == 2 else self.predict

    def _score_table(self, outputs: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(outputs, columns=self.classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberEnsemble(Ensemble):
    """A fitted vote of regressors, with conformal prediction intervals."""

    target: Standardised
    intervals: Intervals

    @property
    def decision_words(self) -> str:
        return f"predicts a number, with an interval of {100 * self.intervals.coverage:g}%"

    @property
    def output_words(self) -> str:
        return "prediction"

    def predict_interval(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the lower and upper bounds, of shape (rows, 2)."""
        bounds = np.empty((len(frame), 2))
        for rows, X in self._chunks(frame):
            combiner = self.combiner(X)
            predictions = self.calibrated(combiner.probabilities(self.tree))
            features = residual_features(
                self.schema.without_slots(X), predictions[:, 0], combiner, self.tree
            )
            margins = np.outer(self.intervals.half_widths(features), [-1, 1])
            bounds[rows] = self.target.decode(predictions + margins)
        return np.maximum(bounds, 0) if self.target.never_negative else bounds

    def _explained_column(self, for_class: Hashable) -> Callable[[pd.DataFrame], np.ndarray]:
        if for_class is not None:
            raise InputError(NO_CLASSES.format(f"the class {for_class!r}"))
        return always("prediction")

    def _score_table(self, outputs: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"prediction": self.target.decode(outputs[:, 0])})
