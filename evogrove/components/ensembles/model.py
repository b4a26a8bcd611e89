"""A fitted ensemble: all that prediction needs, and nothing of the search."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.tree import Member, Tree, Vote, influence, is_mean
from evogrove.components.ensembles.voting import Combiner, MemberScores
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.reasons.actionable_columns import actionable_columns
from evogrove.components.reasons.attribution import Attribution, always
from evogrove.components.reasons.changeable import Changeable
from evogrove.components.reasons.counterfactuals import Aim, Counterfactuals
from evogrove.components.reasons.domain import Domain, domain_of_background
from evogrove.components.reasons.wording import DEFAULT_REASONS, reasons_table
from evogrove.components.runtime import records
from evogrove.components.runtime.answers import Answering
from evogrove.components.runtime.intervals import Intervals, residual_features
from evogrove.components.runtime.outputs import Calibration, Line, platt
from evogrove.components.runtime.program import CompiledFit, Program
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.seen_rows import SeenRows
from evogrove.components.targets.decision import AsPredicted, Decision
from evogrove.components.targets.label import Label
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Standardised, Target

if TYPE_CHECKING:
    from evogrove.components.ensembles.members.fitted import FittedMember

_CHUNK_CELLS = 4_000_000
"""Rows are encoded in chunks of about this many cells, which bounds the memory used."""
_SIDES = np.array([0.0, -1.0, 1.0])
NO_CLASSES = "This model predicts numbers, so it has no classes. Leave out {}."


def decided(outputs: np.ndarray, target: Target, decision: Decision | AsPredicted) -> Predictions:
    values = target.decode(decision.apply(outputs))
    if target.labels is None:
        return Predictions(values, "regression")
    return Predictions(values, "labels", pd.DataFrame(outputs, columns=target.labels))


class _Vote:
    """Combines the members' scores, of shape (members, width, rows), into (rows, width).

    Nested soft votes are one weighted mean, so they fold into a vector of `shares`.
    """

    def __init__(self, model: "Ensemble") -> None:
        self._tree, self._baseline = model.tree, model.baseline
        self._calibrations = {member: model.calibrations[member] for member in model.fitted}
        by_member = influence(model.tree)
        self.shares = np.array([by_member.get(member, 0.0) for member in model.fitted])
        calibrations = list(self._calibrations.values())
        self._folds = isinstance(model.tree, Vote) and is_mean(model.tree)
        self._platt = None
        if model.classes is None:
            self._folds &= all(line == Line() for line in calibrations)
        else:
            fields = zip(*calibrations, strict=True)
            self._platt = [np.reshape(values, (len(calibrations), -1, 1)) for values in fields]

    def apply(self, scores: np.ndarray) -> np.ndarray:
        if not self._folds:
            pairs = zip(self._calibrations.items(), scores, strict=True)
            predictions = {member: MemberScores(own.T, stage) for (member, stage), own in pairs}
            return Combiner.of(predictions, self._baseline).probabilities(self._tree)
        calibrated = platt(scores, *self._platt) if self._platt else scores
        return (self.shares @ calibrated.reshape(len(scores), -1)).reshape(scores.shape[1:]).T


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble(PlainState, Answering):
    """A fitted vote, as a chain of stages from raw rows to predictions.

    Attributes
    ----------
    schema : encodes raw rows as features
    target : the classes, or the scale of the numbers
    baseline : the class frequencies, or the mean, of the training rows
    tree : the vote
    fitted : each member's compiled fits
    calibrations : each member's calibration, which a soft vote applies before it averages
    training_rows : the number of rows in the final fit
    calibration : the calibration of the vote's result, if there is one
    decision : turns probabilities into a label
    monotone, class_weights : the constraints and the class weights that it was fitted with
    background : the synthetic rows that Shapley values compare a row with
    background_weights : their weights, if they do not count alike
    domain : the values that counterfactuals may propose; None before format 4
    label : how the label was read and scored; None in a model of format 1 or 2
    seen : recognises its training rows; None before format 4
    tried : the members that its search tried, most useful first, for a search that starts from it
    originals : the libraries' own estimators, which only `tradeoff` keeps, and never stores
    """

    schema: Schema
    target: Target
    baseline: np.ndarray
    tree: Tree
    fitted: dict[Member, tuple[CompiledFit, ...]]
    calibrations: dict[Member, Calibration | Line]
    training_rows: int
    calibration: Calibration | Line | None = None
    decision: Decision | AsPredicted = field(default_factory=AsPredicted)
    monotone: dict[str, str] = field(default_factory=dict)
    class_weights: np.ndarray | None = None
    background: pd.DataFrame | None = None
    background_weights: np.ndarray | None = None
    domain: Domain | None = None
    label: Label | None = None
    seen: SeenRows | None = None
    tried: tuple[Member, ...] = ()
    originals: "dict[Member, FittedMember]" = field(default_factory=dict)

    @property
    def classes(self) -> np.ndarray | None:
        return self.target.labels

    @property
    def threshold(self) -> float | None:
        """The positive class's threshold, if there are two classes."""
        if not isinstance(self.decision, Decision) or self.target.width != 2:
            return None
        return 0.5 if self.decision.threshold is None else self.decision.threshold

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

    def predictions(self, frame: pd.DataFrame) -> Predictions:
        """Predict labels with their probabilities, or numbers with their intervals."""
        return decided(self.outputs(frame), self.target, self.decision)

    def outputs(self, frame: pd.DataFrame) -> np.ndarray:
        """Return probabilities, or standardised numbers, of shape (rows, the target's width)."""
        return np.concatenate([self.outputs_of(X) for X in self._encoded(frame)])

    def outputs_of(self, X: np.ndarray) -> np.ndarray:
        """Return the `outputs` of rows that are already encoded in single precision."""
        return self._in_chunks(self._chunk_outputs, X, self.target.width)

    def member_scores(self, X: np.ndarray) -> np.ndarray:
        """Return each member's raw scores of encoded rows, in shape (members, width, rows)."""
        return self._program.scores(X)

    def contributions(self, frame: pd.DataFrame, for_class: Hashable = None) -> pd.DataFrame:
        """Return the Shapley value of each input column for each row."""
        return self.attribution(for_class).contributions(frame)

    def predict_reasons(
        self,
        frame: pd.DataFrame,
        reasons: int = DEFAULT_REASONS,
        for_class: Hashable = None,
        supporting: bool = False,
    ) -> pd.DataFrame:
        """Return each row's prediction with its largest contributions in words."""
        attribution, answers = self.attribution(for_class), self.predict(frame)
        of_classes = self.classes is not None
        table = reasons_table(
            attribution, frame, reasons, of_classes, answers if supporting else None
        )
        table.insert(0, "prediction", answers)
        return table

    def counterfactuals(self, changeable: Changeable | None, aim: Aim) -> Counterfactuals:
        """Prepare to search for changes to rows that get the answer that is aimed at."""
        schema = self.schema

        def ask_encoded(X: np.ndarray) -> Predictions:
            outputs = self.outputs_of(schema.in_single_precision(X))
            return decided(outputs, self.target, self.decision)

        def ask(rows: pd.DataFrame) -> Predictions:
            return ask_encoded(records.encode(schema, rows))

        background = self._stored_background("`counterfactuals`")
        domain = self.domain or domain_of_background(schema, background)
        actionables = actionable_columns(changeable, schema, domain, self._typical)
        aim = aim.checked(self.classes)
        return Counterfactuals(
            schema, self._typical, actionables, domain.indicators, aim, ask, ask_encoded
        )

    @cached_property
    def _typical(self) -> np.ndarray:
        return records.encode(self.schema, self._stored_background("`counterfactuals`"))

    def _stored_background(self, flag: str) -> pd.DataFrame:
        if self.background is None:
            raise InputError(
                "This model stores no typical rows to compare a row with: it is from an earlier "
                f"release, or had too few training rows. Fit it again, or pass {flag} to the job "
                "`predict`, which takes them from its run or from `background`."
            )
        return self.background

    def attribution(self, for_class: Hashable = None) -> Attribution:
        background = self._stored_background("`reasons`")

        def score(features: pd.DataFrame) -> pd.DataFrame:
            return self._score_table(self.outputs_of(features.to_numpy()))

        if for_class not in self._attributions:
            subject = self._explained_column(for_class)
            made = Attribution(score, background, subject, self.schema, self.background_weights)
            self._attributions[for_class] = made
        return self._attributions[for_class]

    @cached_property
    def column_importances(self) -> pd.Series:
        """Each column's mean absolute contribution, over the background rows."""
        attribution = replace(self.attribution(), by_group=False)
        sizes = attribution.contributions(attribution.background).abs()
        return pd.Series(np.average(sizes, 0, self.background_weights), sizes.columns)

    def calibrated(self, outputs: np.ndarray) -> np.ndarray:
        """Apply the final calibration, if there is one, to the vote's outputs."""
        return self.calibration.apply(outputs) if self.calibration else outputs

    @cached_property
    def _program(self) -> Program:
        return Program(list(self.fitted.values()), self.target.width)

    @cached_property
    def _attributions(self) -> dict[Hashable, Attribution]:
        """One for each class that was asked about, so that the background is encoded only once."""
        return {}

    @cached_property
    def _vote(self) -> _Vote:
        return _Vote(self)

    def _chunk_outputs(self, X: np.ndarray) -> np.ndarray:
        return self.calibrated(self._vote.apply(self._program.scores(X)))

    def _in_chunks(
        self, compute: Callable[[np.ndarray], np.ndarray], X: np.ndarray, width: int
    ) -> np.ndarray:
        size = self._program.chunk_rows
        if 0 < len(X) <= size:
            return compute(X)
        results = np.empty((len(X), width))
        for start in range(0, len(X), size):
            results[start : start + size] = compute(np.ascontiguousarray(X[start : start + size]))
        return results

    def _encoded(self, frame: pd.DataFrame) -> Iterator[np.ndarray]:
        """Yield the frame's rows in single precision, in at least one chunk."""
        size = max(1, _CHUNK_CELLS // len(self.schema.features))
        for start in range(0, max(len(frame), 1), size):
            rows = frame if len(frame) <= size else frame.iloc[start : start + size]
            yield records.encode(self.schema, rows, np.float32)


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

    def answers(self, X: np.ndarray, threshold: float | None = None) -> dict[str, np.ndarray]:
        decision = self.decision.at(threshold, self.target.names)
        probabilities = self.outputs_of(self.schema.in_single_precision(X))
        labels = self.target.decode(decision.apply(probabilities))
        by_class = zip(self.target.probability_columns, probabilities.T, strict=True)
        return {"prediction": labels, **dict(by_class)}

    def _chunk_outputs(self, X: np.ndarray) -> np.ndarray:
        shares = super()._chunk_outputs(X)
        return shares if self.calibration else shares / shares.sum(axis=1, keepdims=True)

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
        return np.asarray(self.predictions(frame).intervals)

    def predictions(self, frame: pd.DataFrame) -> Predictions:
        found = np.concatenate(
            [self._in_chunks(self._with_bounds, X, 3) for X in self._encoded(frame)]
        )
        return Predictions(found[:, 0], "regression", intervals=found[:, 1:])

    def answers(self, X: np.ndarray, threshold: float | None = None) -> dict[str, np.ndarray]:
        if threshold is not None:
            raise InputError(NO_CLASSES.format("the threshold"))
        columns = self._in_chunks(self._with_bounds, self.schema.in_single_precision(X), 3).T
        return dict(zip(("prediction", "lower", "upper"), columns, strict=True))

    def _with_bounds(self, X: np.ndarray) -> np.ndarray:
        """Return each row's prediction and the ends of its interval, in the target's unit."""
        scores = self._program.scores(X)
        predictions = self.calibrated(self._vote.apply(scores))
        plain = self.schema.without_slots(X)
        features = residual_features(plain, predictions[:, 0], scores[:, 0], self._vote.shares)
        margins = self.intervals.half_widths(features)[:, None] * _SIDES
        numbers = self.target.decode(predictions + margins)
        if self.target.never_negative:
            np.maximum(numbers[:, 1:], 0, out=numbers[:, 1:])
        return numbers

    def _explained_column(self, for_class: Hashable) -> Callable[[pd.DataFrame], np.ndarray]:
        if for_class is not None:
            raise InputError(NO_CLASSES.format(f"the class {for_class!r}"))
        return always("prediction")

    def _score_table(self, outputs: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"prediction": self.target.decode(outputs[:, 0])})
