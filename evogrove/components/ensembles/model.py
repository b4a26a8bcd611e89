"""A fitted ensemble: all that prediction needs, and nothing of the search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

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
NO_CLASSES = "This model predicts numbers, so it has no classes. Leave out {}."

Encode = Callable[[pd.DataFrame], np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble(PlainState, ABC):
    """A chain of stages: `schema`, `fitted` members, the vote `tree`, `calibration`, `decision`.

    A soft vote averages its members after their own `calibrations`. The `baseline` is the class
    shares or the mean. `monotone` and `class_weights` say how it was fitted. The `background` is
    the made-up rows that reasons compare a row with.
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
        """They follow "The model"."""

    @property
    @abstractmethod
    def output_words(self) -> str:
        """What monotone columns hold for; they follow "the"."""

    @abstractmethod
    def _explained(self, for_class: Any) -> Callable[[pd.DataFrame], np.ndarray]:
        """Gives for each row the column of `_scores` that its reasons are about."""

    @abstractmethod
    def _scores(self, outputs: np.ndarray) -> pd.DataFrame: ...

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.target.decode(self.decision.apply(self.outputs(frame)))

    def outputs(self, frame: pd.DataFrame, encode: Encode | None = None) -> np.ndarray:
        """The probabilities, or the encoded numbers, of shape (rows, the target's width)."""
        outputs = np.empty((len(frame), self.target.width))
        for rows, X in self._chunks(frame, encode):
            outputs[rows] = self.calibrated(self.combiner(X).probabilities(self.tree))
        return outputs

    def contributions(self, frame: pd.DataFrame, for_class: Any = None) -> pd.DataFrame:
        return self.attribution(for_class).contributions(frame)

    def predict_reasons(
        self, frame: pd.DataFrame, reasons: int = DEFAULT_REASONS, for_class: Any = None
    ) -> pd.DataFrame:
        table = reasons_table(self.attribution(for_class), frame, reasons, self.classes is not None)
        table.insert(0, "prediction", self.predict(frame))
        return table

    def attribution(self, for_class: Any = None) -> Attribution:
        if self.background is None:
            raise InputError(
                "This model stores no typical rows to compare a row with: it is from an earlier "
                "release, or had too few training rows. Fit it again, or use `evogrove predict "
                "--reasons 3`, which takes them from its run or from --background."
            )

        def score(features: pd.DataFrame) -> pd.DataFrame:
            return self._scores(self.outputs(features, lambda rows: rows.to_numpy(copy=True)))

        return Attribution(score, self.background, self._explained(for_class), self.schema)

    def calibrated(self, shares: np.ndarray) -> np.ndarray:
        return self.calibration.apply(shares) if self.calibration else shares

    def combiner(self, X: np.ndarray) -> Combiner:
        """The members' predictions for encoded rows, ready to be counted."""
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
        width = max(len(self.schema.features), self.target.width * len(self.fitted) // 8)
        size = max(1, _CHUNK_CELLS // width)
        for start in range(0, len(frame), size):
            part = frame.iloc[rows := slice(start, start + size)]
            yield rows, encode(part) if encode else self.schema.encode(part, np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassEnsemble(Ensemble):
    """Without a `calibration`, its probabilities are the vote's shares."""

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
        shares = super().outputs(frame, encode)
        return shares / shares.sum(axis=1, keepdims=True)

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        return self.outputs(frame)

    def predict(self, frame: pd.DataFrame, threshold: float | None = None) -> np.ndarray:
        decision = self.decision.at(threshold, self.target.names)
        return self.target.decode(decision.apply(self.outputs(frame)))

    def _explained(self, for_class: Any) -> Callable[[pd.DataFrame], np.ndarray]:
        """That class, or else the positive one of two, or else the class that each row is given."""
        labels = self.target.labels
        if for_class is not None:
            return always(labels[self.target.code_of(for_class, "class")])
        return always(labels[self.decision.positive]) if len(labels) == 2 else self.predict

    def _scores(self, outputs: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(outputs, columns=self.classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberEnsemble(Ensemble):
    target: Standardised
    intervals: Intervals

    @property
    def decision_words(self) -> str:
        return f"predicts a number, with an interval of {100 * self.intervals.coverage:g}%"

    @property
    def output_words(self) -> str:
        return "prediction"

    def predict_interval(self, frame: pd.DataFrame) -> np.ndarray:
        """The lower and the upper ends, of shape (rows, 2)."""
        ends = np.empty((len(frame), 2))
        for rows, X in self._chunks(frame):
            combiner = self.combiner(X)
            said = self.calibrated(combiner.probabilities(self.tree))
            reach = self.intervals.reach(
                residual_features(self.schema.without_slots(X), said[:, 0], combiner, self.tree)
            )
            ends[rows] = self.target.decode(said + np.outer(reach, [-1, 1]))
        return np.maximum(ends, 0) if self.target.never_negative else ends

    def _explained(self, for_class: Any) -> Callable[[pd.DataFrame], np.ndarray]:
        if for_class is not None:
            raise InputError(NO_CLASSES.format(f"the class {for_class!r}"))
        return always("prediction")

    def _scores(self, outputs: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"prediction": self.target.decode(outputs[:, 0])})
