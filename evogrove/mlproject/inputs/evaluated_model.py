"""What `evaluate` works on: the rows, the model's answers, and what is on record about it."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.evaluation.scores import Scored
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.parsing.numbers import read_numbers
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.labels import clean_labels
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.target import Classes, Target
from evogrove.components.targets.weights import checked_weights
from evogrove.mlproject.analysis.answering import Answered, with_labels
from evogrove.mlproject.flags import EvaluateFlags
from evogrove.mlproject.inputs.rows import UNITS_TAG
from evogrove.mlproject.inputs.task import refuse_class_flags
from evogrove.mlproject.search.estimators import named_values
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import (
    RowSource,
    find_rows,
    model_setting,
    reference_rows_of,
)
from evogrove.registry.explanations.obstacles import NeedsDataError
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.versions import ModelReference
from evogrove.tracking.run import SCORING_SETTINGS, stored_settings


@dataclass(frozen=True)
class Approved:
    """An attached explanation, and its rules' figures on the rows that it was judged on."""

    run_id: str
    tree: Surrogate
    summary: Mapping[str, Any]
    rules: pd.DataFrame


def approved_explanation(reference: ModelReference) -> Approved | None:
    version = reference.version
    if not version or attachment.tag_of(version, "status") != "done":
        return None
    run_id = str(attachment.tag_of(version, "run_id"))
    try:
        tree, rules = (
            mlflow.artifacts.load_text(f"runs:/{run_id}/{n}") for n in ("tree.json", "rules.csv")
        )
        summary = attachment.read_summary(run_id)
    except (MlflowException, OSError):  # its run was deleted
        return None
    return Approved(run_id, Surrogate.from_json(tree), summary, pd.read_csv(io.StringIO(rules)))


def reference_source(
    reference: ModelReference, approved: Approved | None, given: str | None
) -> RowSource | None:
    kept = reference_rows_of(reference.run_id) or reference_rows_of(
        approved.run_id if approved else None
    )
    with suppress(NeedsDataError):
        return kept if kept and not given else find_rows(reference, given, None)
    return None


def as_searched(flags: EvaluateFlags, reference: ModelReference, box: BlackBox) -> EvaluateFlags:
    """The flags, with the model's own settings for those that are not given."""
    tags = box.tags
    own: dict[str, Any] = {"positive_class": tags.get(mlflow_model.POSITIVE_TAG), "target": None}
    with suppress(InputError, MlflowException):
        if mlflow_model.KIND_TAG in tags and reference.run_id:
            settings = stored_settings(reference.run_id)[1]
            own |= {name: settings[name] for name in SCORING_SETTINGS if settings.get(name)}
            trained = mlflow.get_run(reference.run_id).data.tags.get("evogrove.target")
            own["target"] = trained or own["target"]
    own["target"] = model_setting(reference, "evogrove.target") or own["target"]
    return replace(flags, **{k: v for k, v in own.items() if getattr(flags, k) is None})


def target_units(reference: ModelReference) -> str:
    """Those of the labels that one of our models was trained on, if they had any."""
    with suppress(MlflowException):
        if reference.run_id:
            return str(mlflow.get_run(reference.run_id).data.tags.get(UNITS_TAG, ""))
    return ""


@dataclass(frozen=True)
class Truth:
    """`y` is for all rows, and `rows` are the positions of those with a label."""

    target: Target
    y: np.ndarray
    rows: np.ndarray
    weights: np.ndarray | None
    notes: list[str]

    @classmethod
    def of(
        cls, table: pd.DataFrame, target: Target, ours: Answered, flags: EvaluateFlags, units: str
    ) -> "Truth | None":
        """None if no row has a label. A label that the model lacks joins the `target`."""
        cells, notes = table[flags.target], []
        if isinstance(target, Classes):
            labels = clean_labels(cells)
            unknown = labels[target.encode(labels) < 0]
            if len(unknown) > len(labels) / 2 and (
                ours.probabilities is not None or (len(unknown) == len(labels) and target.width > 1)
            ):
                raise InputError(
                    f"Column {flags.target!r} holds {quoted_list(unknown.unique().tolist())}, and the "
                    f"model's classes are {quoted_list(target.names)}. Spell the labels as the model "
                    "does, or pass another --target."
                )
            if len(unknown):
                notes.append(
                    f"The model never says {quoted_list(unknown.unique().tolist())}, so its "
                    f"{len(unknown):,} rows count as missed."
                )
            target, rows = with_labels(target, unknown.unique().tolist()), labels.index.to_numpy()
            y = np.full(len(table), -1)
            y[rows] = target.encode(labels)
        else:
            numbers = NumberLabels.of(table, str(flags.target), flags.decimal)
            numbers.check_units(units)
            y = numbers.read()
            rows = np.flatnonzero(np.isfinite(y))
        if len(rows) < len(table):
            notes.append(f"{len(table) - len(rows):,} rows have no label, and are not scored.")
        weights = None
        if flags.weight_column in table.columns:
            weights = checked_weights(read_numbers(table[flags.weight_column])[rows], len(rows))
            notes.append(
                f"Scores and curves, but no counts, are weighted by {flags.weight_column!r}."
            )
        return cls(target, y, rows, weights, notes) if len(rows) else None

    def scored(self, answers: Answered, flags: EvaluateFlags, positive: int) -> Scored:
        target, y = self.target, self.y[self.rows]
        said = target.encode(answers.values[self.rows])
        if not isinstance(target, Classes):
            refuse_class_flags(flags)
            metric = NumberMetric(flags.metric or target.default_metric)
            bounds = None if answers.bounds is None else answers.bounds[self.rows]
            return Scored.of_numbers(y, said, self.weights, metric, bounds)
        costs = named_values("costs", flags.costs, float, "default=5,repaid=1")
        goal = ClassGoal.of(
            target, flags.metric or target.default_metric, target.labels[positive], costs
        )
        if goal.metric.one_class and flags.positive_class is None:
            raise InputError(
                f"{goal.metric.name} is about one class. Name it with --positive-class."
            )
        shares = None
        if (table := answers.probabilities) is not None:
            shares = table.to_numpy(float)[self.rows] @ target.truth(target.encode(table.columns))
        return Scored.of_classes(
            target,
            y,
            (said, shares),
            self.weights,
            goal.metric,
            goal.cost,
            positive,
            len(answers.labels or ()) == 2,
        )
