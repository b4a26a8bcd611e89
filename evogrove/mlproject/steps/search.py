"""Runs a search on a split's training rows, and finishes the model that is to be published."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.budget import OvertimeWarning
from evogrove.components.base.start_from import InheritanceWarning
from evogrove.components.ensembles.estimators.base import VoteSearch
from evogrove.components.ensembles.members.refit import refit_on
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.monotone import checked_monotone
from evogrove.components.evaluation.scores import Scorer, Scores
from evogrove.components.tables.inference import ColumnWarning
from evogrove.components.tables.structure.finding import structure_like
from evogrove.components.targets.goal import GoalWarning
from evogrove.components.targets.label import Label
from evogrove.mlproject.steps.split import Split
from evogrove.tracking.progress import note, warn


def scorer_for(estimator: VoteSearch, split: Split) -> Scorer:
    """Make the scorer of the test rows, after saying what the search aims at and checking that."""
    monotone = checked_monotone(estimator.monotone, split.schema, split.target.width)
    goal = estimator.goal(split.target, split.y, estimator.start_from)
    if goal.announcement:
        note(goal.announcement)
    for caution in goal.cautions(split.y, constrained=bool(monotone)):
        warn(caution)
    return split.scorer(goal)


def search(estimator: VoteSearch, split: Split, **callbacks: Any) -> None:
    """Fit the estimator, without the warnings that the job gives in its own way."""
    with warnings.catch_warnings():
        for category in (ColumnWarning, GoalWarning, InheritanceWarning, OvertimeWarning):
            warnings.simplefilter("ignore", category)
        structure = split.structure.take(split.train.index.to_numpy())
        estimator.using_schema(split.schema, structure).fit(**split.fit_arguments, **callbacks)


def labelled(model: Ensemble, label: Label | None, split: Split, scores: Scores | None) -> Ensemble:
    """Give the model its search's `label`, with what only the job knows about that."""
    assert label
    label = replace(
        label,
        spelling=split.rows.spelling,
        weight_column=split.columns.weight_column,
        test_scores=scores.summary if scores else None,
    )
    return replace(model, label=label)


def refitted_on_all(model: Ensemble, split: Split) -> Ensemble:
    """Refit the model on the training rows, the test rows and any in the gap between them."""
    if split.tests_on_latest:
        return refitted(model, split.rows.table, split)
    return refitted(model, pd.concat([split.train, split.test]), split)


def refitted(model: Ensemble, table: pd.DataFrame, split: Split, quietly: bool = False) -> Ensemble:
    y = model.target.encode(split.labels(table))
    known = model.target.holds(y)
    if not known.all() and not quietly:
        warn(
            f"The refit leaves out {(~known).sum():,} test row(s) with a target "
            "that the model cannot give: a class, or a negative number, that no training row had."
        )
    table, y = table[known], y[known]
    if weight_column := split.columns.weight_column:
        table = table.fillna({weight_column: np.mean(split.train[weight_column])})
    if split.tests_on_latest:
        structure = split.structure.take(table.index.to_numpy())
    else:
        structure = structure_like(split.structure, table, split.columns.day_first)
    return refit_on(model, table, y, split.weights(table), split.seed, structure)
