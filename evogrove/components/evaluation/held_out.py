"""Scores on rows that no search saw, and the baselines to read them against."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from evogrove.components.base.bootstrap import interval
from evogrove.components.base.errors import quoted_list
from evogrove.components.ensembles.members.preprocessing import fit_preprocessing
from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.evaluation.scores import Scored
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import stratified_sample
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.goal import Goal, NumberGoal
from evogrove.components.targets.metrics import Metric, Score
from evogrove.components.targets.target import Classes, Numbers, Target

_MAX_FOREST_ROWS = 20_000
_FOREST_COLUMNS = 40


class Answers(NamedTuple):
    """A model's labels as codes, and its probabilities, over the held-out rows' classes. Or its
    numbers, and the `bounds` of its intervals."""

    labels: np.ndarray
    probabilities: np.ndarray | None
    bounds: np.ndarray | None = None


class IncomparableError(ValueError):
    """Another model's answers cannot be scored fairly on these rows."""


class HeldOut(ABC):
    """`baseline_titles` name the baselines in words, by their logged names."""

    target: Target
    metric: Score
    selection_metric: Score
    baseline_titles: ClassVar[dict[str, str]]

    def __init__(
        self, frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray | None, goal: Goal
    ) -> None:
        self.frame, self._goal, self._weights = frame, goal, weights
        self.y = self.target.encode(labels)

    @staticmethod
    def of(
        frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray | None, goal: Any
    ) -> "HeldOut":
        kind = HeldOutNumbers if isinstance(goal, NumberGoal) else HeldOutClasses
        return kind(frame, labels, weights, goal)

    @abstractmethod
    def answers_from(self, labels: np.ndarray, probabilities: pd.DataFrame | None) -> Answers:
        """Of any model."""

    @abstractmethod
    def scored(self, answers: Answers) -> Scored: ...

    @abstractmethod
    def _own(self, said: np.ndarray, outputs: np.ndarray) -> Answers:
        """From what the goal's target encodes."""

    @abstractmethod
    def _forest(
        self, X: np.ndarray, y: np.ndarray, weights: Any, held: np.ndarray, **settings: Any
    ) -> np.ndarray:
        """The outputs for `held` of scikit-learn's default forest."""

    def answers_of(self, model: Ensemble) -> Answers:
        outputs = model.outputs(self.frame)
        return self._own(model.decision.apply(outputs), outputs)

    def score(
        self, answers: Answers, metric: Score | None = None, rows: np.ndarray | slice = slice(None)
    ) -> float:
        """By the judge, unless another `metric` is given. Higher is better."""
        labels, shares, weights = (
            None if array is None else array[rows] for array in (*answers[:2], self._weights)
        )
        return (metric or self.selection_metric)(self.y[rows], labels, shares, weights)

    def lead(self, first: Answers, second: Answers) -> tuple[float, float]:
        """The 95% interval of the first's score less the second's, paired by row."""
        return interval(
            lambda rows: self.score(first, rows=rows) - self.score(second, rows=rows), len(self.y)
        )

    def figures(self, answers: Answers) -> dict[str, float]:
        """By their logged names. Errors, losses and the cost are positive, and better if lower."""
        scored = self.scored(answers)
        measured = {name: scored.score(name) for name in scored.measures}
        return measured | scored.interval_figures | self.main_figures(answers)

    def main_figures(self, answers: Answers) -> dict[str, float]:
        return {
            score.name: score.shown(self.score(answers, score))
            for score in (self.selection_metric, self.metric)
            if answers.probabilities is not None or not score.needs_probabilities
        }

    def baselines(
        self,
        schema: Schema,
        train: pd.DataFrame,
        labels: np.ndarray,
        weights: np.ndarray | None,
        seed: int,
        n_jobs: int | None,
    ) -> dict[str, Answers]:
        """The class shares or the mean, and a default forest on at most 20,000 training rows.

        Both decide by the costs or the threshold, if there are any.
        """
        target = self._goal.target
        y = target.encode(labels)
        rows = stratified_sample(target.strata(y), _MAX_FOREST_ROWS, seed)
        X = schema.encode(train.iloc[rows], np.float32)
        preprocessing = fit_preprocessing(X, schema.category_counts, "median", None)
        held = preprocessing.apply(schema.encode(self.frame, np.float32))
        own = None if weights is None else weights[rows]
        predictions = (
            self._forest(
                preprocessing.apply(X), y[rows], own, held, random_state=seed, n_jobs=n_jobs
            ),
            np.tile(target.baseline(y, weights), (len(self.y), 1)),
        )
        return {
            name: self._own(self._goal.given.apply(outputs), outputs)
            for name, outputs in zip(self.baseline_titles, predictions, strict=True)
        }


class HeldOutClasses(HeldOut):
    """A class that only the test rows have is added after the model's, and counts as missed."""

    target: Classes
    metric: Metric
    _goal: ClassGoal
    baseline_titles: ClassVar = {"random_forest": "random forest", "majority": "majority class"}

    def __init__(
        self, frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray | None, goal: ClassGoal
    ) -> None:
        self.target = goal.target
        if len(unseen := pd.unique(labels[goal.target.encode(labels) < 0])):
            self.target = Classes(np.array([*goal.target.labels, *unseen], dtype=object))
        self.metric, self.selection_metric = (
            m.over(self.target.labels) for m in (goal.metric, goal.selection_metric)
        )
        super().__init__(frame, labels, weights, goal)

    def answers_from(self, labels: np.ndarray, probabilities: pd.DataFrame | None) -> Answers:
        """A label that these rows lack counts as a miss."""
        codes, known = self.target.encode(labels), labels
        if probabilities is not None:
            known = np.array([*pd.unique(labels), *probabilities.columns], dtype=object)
        found = self.target.encode(known)
        if (found < 0).any() and not np.isin(self.y, found).all():
            raise IncomparableError(
                f"its classes ({quoted_list(pd.unique(known).tolist())}) are not these rows' "
                f"({quoted_list(self.target.labels.tolist())})"
            )
        codes = np.where(codes < 0, (self.y + 1) % self.target.width, codes)
        if probabilities is None:
            if self.selection_metric.needs_probabilities:
                raise IncomparableError(
                    f"it gives no probabilities, which {self.selection_metric.name} needs"
                )
            return Answers(codes, None)
        placed = self.target.truth(self.target.encode(probabilities.columns))
        return Answers(codes, probabilities.to_numpy(float) @ placed)

    def scored(self, answers: Answers) -> Scored:
        """Of more than two classes, its positive one is by default the rarest."""
        goal = self._goal
        rarest = self.target.rarest(self.y, among=goal.target.width)
        positive = goal.positive if goal.named_positive or goal.target.width == 2 else rarest
        cost = goal.cost and goal.cost.over(self.target.labels)
        return Scored.of_classes(
            self.target,
            self.y,
            answers[:2],
            self._weights,
            self.metric,
            cost,
            positive,
            goal.target.width == 2,
        )

    def _own(self, said: np.ndarray, outputs: np.ndarray) -> Answers:
        unseen = self.target.width - outputs.shape[1]
        return Answers(said, np.pad(outputs, [(0, 0), (0, unseen)]))

    def _forest(
        self, X: np.ndarray, y: np.ndarray, weights: Any, held: np.ndarray, **settings: Any
    ) -> np.ndarray:
        return np.asarray(RandomForestClassifier(**settings).fit(X, y, weights).predict_proba(held))


class HeldOutNumbers(HeldOut):
    """All is in the user's unit."""

    target = Numbers()
    _goal: NumberGoal
    baseline_titles: ClassVar = {"random_forest": "random forest", "mean": "always saying the mean"}

    def __init__(
        self, frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray | None, goal: NumberGoal
    ) -> None:
        self.metric = self.selection_metric = goal.metric
        super().__init__(frame, labels, weights, goal)
        if np.ptp(self.y):
            goal.metric.check(self.y, "the test rows' target", weights)

    def answers_of(self, model: Ensemble) -> Answers:
        assert isinstance(model, NumberEnsemble)
        return super().answers_of(model)._replace(bounds=model.predict_interval(self.frame))

    def answers_from(self, labels: np.ndarray, probabilities: pd.DataFrame | None) -> Answers:
        if labels.dtype.kind not in "fiu":
            raise IncomparableError("it predicts classes, not numbers")
        return Answers(labels.astype(float), None)

    def scored(self, answers: Answers) -> Scored:
        metric = self._goal.metric
        return Scored.of_numbers(self.y, answers.labels, self._weights, metric, answers.bounds)

    def _own(self, said: np.ndarray, outputs: np.ndarray) -> Answers:
        return Answers(self._goal.target.decode(said), None)

    def _forest(
        self, X: np.ndarray, y: np.ndarray, weights: Any, held: np.ndarray, **settings: Any
    ) -> np.ndarray:
        # Unlike the classifier it tries every column at each split, which is slow on many.
        tried = min(X.shape[1], max(_FOREST_COLUMNS, int(X.shape[1] ** 0.5)))
        forest = RandomForestRegressor(max_features=tried, **settings).fit(X, y, weights)
        return np.asarray(forest.predict(held))[:, None]
