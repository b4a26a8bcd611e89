"""Scores on rows that no search saw, and the baselines to read them against."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from evogrove.components.ensembles.members.preparation import fit_preparation
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.errors import listing
from evogrove.components.goal import Goal
from evogrove.components.judging.scored import Scored
from evogrove.components.metrics import Metric
from evogrove.components.resampling import interval
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import stratified_sample
from evogrove.components.target import Classes

_MAX_FOREST_ROWS = 20_000


class Answers(NamedTuple):
    """A model's labels as codes, and its probabilities, over the held-out rows' classes."""

    labels: np.ndarray
    probabilities: np.ndarray | None


class IncomparableError(ValueError):
    """Another model's answers cannot be scored fairly on these rows."""


class HeldOut:
    """A class that only the test rows have is added after the model's, and counts as missed."""

    def __init__(
        self, frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray | None, goal: Goal
    ) -> None:
        self.frame, self._goal, self._weights = frame, goal, weights
        self.target = goal.target
        if len(unseen := pd.unique(labels[goal.target.encode(labels) < 0])):
            self.target = Classes(np.array([*goal.target.labels, *unseen], dtype=object))
        self.y = self.target.encode(labels)
        self.metric, self.judge = (m.over(self.target.labels) for m in (goal.metric, goal.judge))

    def answers_of(self, model: Ensemble) -> Answers:
        probabilities = model.predict_proba(self.frame)
        return self._own(model.decision.apply(probabilities), probabilities)

    def answers_from(self, labels: np.ndarray, probabilities: pd.DataFrame | None) -> Answers:
        """Of any model. A label that these rows lack counts as a miss."""
        codes, known = self.target.encode(labels), labels
        if probabilities is not None:
            known = np.array([*pd.unique(labels), *probabilities.columns], dtype=object)
        found = self.target.encode(known)
        if (found < 0).any() and not np.isin(self.y, found).all():
            raise IncomparableError(
                f"its classes ({listing(pd.unique(known).tolist())}) are not these rows' "
                f"({listing(self.target.labels.tolist())})"
            )
        codes = np.where(codes < 0, (self.y + 1) % self.target.width, codes)
        if probabilities is None:
            if self.judge.needs_probabilities:
                raise IncomparableError(f"it gives no probabilities, which {self.judge.name} needs")
            return Answers(codes, None)
        placed = self.target.truth(self.target.encode(probabilities.columns))
        return Answers(codes, probabilities.to_numpy(float) @ placed)

    def score(
        self, answers: Answers, metric: Metric | None = None, rows: np.ndarray | slice = slice(None)
    ) -> float:
        """By the judge, unless another `metric` is given. Higher is better."""
        labels, shares, weights = (
            None if array is None else array[rows] for array in (*answers, self._weights)
        )
        return (metric or self.judge)(self.y[rows], labels, shares, weights)

    def lead(self, first: Answers, second: Answers) -> tuple[float, float]:
        """The 95% interval of the first's score less the second's, paired by row."""
        return interval(
            lambda rows: self.score(first, rows=rows) - self.score(second, rows=rows), len(self.y)
        )

    def figures(self, answers: Answers) -> dict[str, float]:
        """By their logged names. The log loss, the Brier score and the cost are better if lower."""
        scored = self.scored(answers)
        return {name: scored.score(name) for name in scored.measures} | self.main_figures(answers)

    def main_figures(self, answers: Answers) -> dict[str, float]:
        cost = {"cost": -self.score(answers)} if self._goal.cost else {}
        if self.metric.needs_probabilities and answers.probabilities is None:
            return cost
        return cost | {self.metric.name: self.score(answers, self.metric)}

    def scored(self, answers: Answers) -> Scored:
        """Of more than two classes, its positive one is by default the rarest."""
        goal = self._goal
        rarest = self.target.rarest(self.y, among=goal.target.width)
        positive = goal.positive if goal.named_positive or goal.target.width == 2 else rarest
        cost = goal.cost and goal.cost.over(self.target.labels)
        return Scored.of_classes(
            self.target,
            self.y,
            answers,
            self._weights,
            self.metric,
            cost,
            positive,
            goal.target.width == 2,
        )

    def baselines(
        self,
        schema: Schema,
        train: pd.DataFrame,
        labels: np.ndarray,
        weights: np.ndarray | None,
        seed: int,
        n_jobs: int | None,
    ) -> dict[str, Answers]:
        """The class shares, and scikit-learn's default forest on at most 20,000 training rows.

        Both decide by the costs or the threshold, if there are any.
        """
        target = self._goal.target
        y = target.encode(labels)
        rows = stratified_sample(target.strata(y), _MAX_FOREST_ROWS, seed)
        X = schema.encode(train.iloc[rows], np.float32)
        preparation = fit_preparation(X, schema.category_counts, "median", None)
        forest = RandomForestClassifier(random_state=seed, n_jobs=n_jobs)
        forest.fit(preparation.apply(X), y[rows], None if weights is None else weights[rows])
        held = preparation.apply(schema.encode(self.frame, np.float32))
        predictions = {
            "majority": np.tile(target.baseline(y, weights), (len(self.y), 1)),
            "random_forest": forest.predict_proba(held),
        }
        return {name: self._own(self._goal.given.apply(p), p) for name, p in predictions.items()}

    def _own(self, labels: np.ndarray, probabilities: np.ndarray) -> Answers:
        unseen = self.target.width - probabilities.shape[1]
        return Answers(labels, np.pad(probabilities, [(0, 0), (0, unseen)]))
