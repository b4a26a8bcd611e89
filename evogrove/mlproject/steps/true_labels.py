"""The true labels of evaluated rows, and the way in which they are scored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.start_from import NONE
from evogrove.components.evaluation.scores import Scorer
from evogrove.components.tables.parsing.numbers import read_numbers
from evogrove.components.tables.structure.finding import structure_like
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.label import Label
from evogrove.components.targets.labels import clean_labels
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.target import Classes, Target
from evogrove.components.targets.weights import checked_weights


@dataclass(frozen=True)
class Scoring:
    """How rows are scored: as the model's search did, unless the user says otherwise."""

    target: str | None = None
    metric: Any = None
    costs: Mapping[str, float] | None = None
    positive_class: object = None
    weight_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    period: str | None = None
    day_first: bool | None = None
    favourable_class: object = None

    def structure(self, rows: pd.DataFrame) -> Structure:
        named = Structure(time_column=self.time_column, group_column=self.group_column)
        return structure_like(named, rows, self.day_first)

    def or_as(self, trained: Label) -> "Scoring":
        own = {k: getattr(trained, "name" if k == "target" else k, None) for k in vars(self)}
        return replace(self, **{k: v for k, v in own.items() if getattr(self, k) is None})


@dataclass(frozen=True)
class TrueLabels:
    """The encoded labels `y` of all rows, and the positions of the `rows` to score.

    `weights` and `structure` are those of the rows to score.
    """

    target: Target
    y: np.ndarray
    rows: np.ndarray
    weights: np.ndarray | None
    structure: Structure

    @property
    def groups(self) -> np.ndarray | None:
        return self.structure.units

    @classmethod
    def read(
        cls,
        table: pd.DataFrame,
        target: Target,
        scoring: Scoring,
        trained: Label,
        decimal: str | None,
        left_out: np.ndarray | bool = False,
    ) -> "TrueLabels":
        """Read the labels. A class that the model lacks joins the `target`."""
        if isinstance(target, Classes):
            labels = clean_labels(table[scoring.target])
            target, y = target.extended(labels.unique().tolist()), np.full(len(table), -1)
            y[labels.index] = target.encode(labels)
            is_known = y >= 0
        else:
            y = NumberLabels.of(table, str(scoring.target), decimal, trained.spelling).read()
            is_known = np.isfinite(y)
        return cls.of(table, target, y, np.flatnonzero(is_known & ~np.asarray(left_out)), scoring)

    @classmethod
    def of(
        cls, table: pd.DataFrame, target: Target, y: np.ndarray, rows: np.ndarray, scoring: Scoring
    ) -> "TrueLabels":
        weights = None
        if scoring.weight_column in table.columns and len(rows):
            weights = checked_weights(read_numbers(table[scoring.weight_column])[rows], len(rows))
        return cls(target, y, rows, weights, scoring.structure(table.iloc[rows]))

    def scorer(self, scoring: Scoring, positive: int) -> Scorer:
        target, y = self.target, self.y[self.rows]
        metric = scoring.metric or target.default_metric
        if not isinstance(target, Classes):
            return Scorer(target, y, self.weights, NumberMetric(metric), groups=self.groups)
        goal = ClassGoal.of(target, metric, target.labels[positive], scoring.costs)
        if goal.metric.one_class and scoring.positive_class is None:
            raise InputError(
                f"{goal.metric.name} is about one class. Name it with `positive_class`."
            )
        return Scorer(target, y, self.weights, goal.metric, goal.cost, positive, self.groups)

    def unknown_classes(self, known: Classes, name: str | None, all_are_known: bool) -> str | None:
        """Refuse labels that are mostly not the model's classes. Of a few such, give a warning."""
        unknown = self.y[self.y >= known.width]
        if not len(unknown):
            return None
        names, labelled = (
            quoted_list(self.target.decode(pd.unique(unknown)).tolist()),
            (self.y >= 0).sum(),
        )
        if (len(unknown) == labelled and known.width > 1) or (
            all_are_known and len(unknown) > labelled / 2
        ):
            raise InputError(
                f"Column {name!r} holds {names}, and the model's classes are "
                f"{quoted_list(known.names)}. Spell the labels as the model does, or pass another "
                "`target`."
            )
        return f"The model never predicts {names}, so its {len(unknown):,} rows count as missed."


def scoring_problems(table: pd.DataFrame, scoring: Scoring, trained: Label) -> list[str]:
    """Say why these rows cannot be scored as the model's own test rows were."""
    problems = []
    if trained.weighted and scoring.weight_column not in (NONE, *table.columns):
        column = f"the column {trained.weight_column!r}" if trained.weight_column else "them"
        problems.append(
            f"The model was trained and scored with weights, and these rows lack {column}, so "
            f"their scores are unweighted. Add the weights, or pass `weight_column` with their "
            f"name or {NONE}."
        )
    if trained.metric is None and scoring.metric is None:
        problems.append(
            "The model was searched with a scorer object, which it cannot store. Pass it as "
            "`metric='module:attribute'`, or name another metric."
        )
    return problems
