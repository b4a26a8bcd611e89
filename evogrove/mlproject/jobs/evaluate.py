"""The `evaluate` job: judge a model on new rows, and change nothing that was approved."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_share
from evogrove.components.evaluation.drift import MIN_ROWS, sampled, watched
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.scores import Scored
from evogrove.components.evaluation.slices import slice_table
from evogrove.components.reasons.importance import Importance
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import checked_columns, infer_schema
from evogrove.components.targets.metrics import Metric
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.target import Classes, Target
from evogrove.mlproject.analysis.answering import Answered, answered, shared_target, with_labels
from evogrove.mlproject.analysis.evaluation import Evaluation
from evogrove.mlproject.analysis.reasons import column_importance
from evogrove.mlproject.artifacts.evaluation_files import publish
from evogrove.mlproject.artifacts.model_facts import model_facts, threshold_of
from evogrove.mlproject.flags import EvaluateFlags
from evogrove.mlproject.inputs import evaluated_model
from evogrove.mlproject.inputs.output_paths import check_output_folder
from evogrove.mlproject.inputs.reading import data_name, options_for
from evogrove.mlproject.release.gates import Gates, check_score_gates
from evogrove.mlproject.result import Result
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.opening import open_black_box
from evogrove.registry.explanations.data_sources import FoundRows, model_setting, read_location
from evogrove.registry.explanations.reference_rows import has_reference_rows
from evogrove.registry.packaging import mlflow_model
from evogrove.tracking.run import open_run


def perform(flags: EvaluateFlags) -> Result:
    if not flags.data:
        raise InputError("No rows were given. Pass --data with the file to evaluate on.")
    for name in ("min_fidelity", "max_drift"):
        check_share(name, getattr(flags, name))
    check_output_folder(flags.output)
    reference = versions.resolve(flags.model_uri)
    other = versions.resolve(flags.against) if flags.against else None
    approved = evaluated_model.approved_explanation(reference)
    output = _output_of(reference, flags, approved)
    with open_black_box(reference, flags.env_manager, output, flags.day_first) as box:
        job = _Job(evaluated_model.as_searched(flags, reference, box), reference, box, approved)
        found, gates = job.evaluate(flags, other)
    with open_run(
        "evaluate", f"evaluate {reference.title} on {data_name(flags.data)}", asdict(flags)
    ) as run:
        return publish(run, job.flags, reference, found, gates)


def _output_of(
    reference: versions.ModelReference,
    flags: EvaluateFlags,
    approved: evaluated_model.Approved | None,
) -> str:
    if flags.model_output != "auto":
        return flags.model_output
    tagged = model_setting(reference, "evogrove.model_output")
    return str(tagged or (approved and approved.summary["model_output"]) or "auto")


@dataclass(frozen=True)
class _Job:
    """`flags` include the settings of the model's own search."""

    flags: EvaluateFlags
    reference: versions.ModelReference
    box: BlackBox
    approved: evaluated_model.Approved | None

    def evaluate(
        self, given: EvaluateFlags, other: versions.ModelReference | None
    ) -> tuple[Evaluation, Gates]:
        flags, box = self.flags, self.box
        options = options_for(box, flags, exact_columns=frozenset(filter(None, [flags.target])))
        table = box.typed(read_location(str(flags.data), options))
        checked_columns(filter(None, [given.target, given.weight_column]), table.columns)
        slice_by = sorted(checked_columns(flags.slice_by, table.columns))
        label = flags.target if flags.target in table.columns else None
        features = box.feature_columns(table, label)
        source = evaluated_model.reference_source(
            self.reference, self.approved, flags.reference_data
        )
        known = source.read(options) if source else None
        unwatched = checked_columns(flags.drop, table.columns)
        if unwatched >= set(features):
            raise InputError("--drop leaves no column to watch. Name fewer.")
        self._check_gates(label, known, len(table))
        then = known and self._named_alike(known, features)
        ours, theirs = (
            answered(box, table[features]),
            self._answers_of(other, table, label) if other else None,
        )
        earlier = answered(box, then[-1].iloc[sampled(len(then[-1]))]) if then else None
        if earlier and earlier.labels and ours.labels:  # it may not say every class in every month
            ours = ours._replace(
                labels=with_labels(with_labels(None, ours.labels), earlier.labels).labels.tolist()
            )
        target = shared_target(ours, theirs, other.title if other else "")
        units = evaluated_model.target_units(self.reference)
        truth = evaluated_model.Truth.of(table, target, ours, flags, units) if label else None
        target = truth.target if truth else target
        typical = pd.concat(then) if then else table[features].iloc[sampled(len(table))]
        categorical = [c.name for c in box.known_columns if c.name in features]
        schema = (
            box.own.schema.plain
            if box.own
            else infer_schema(typical, categorical, None, flags.day_first)
        )
        found = Evaluation(table, schema, ours, notes=list(truth.notes) if truth else [])
        found.notes += UnseenCategories(box.known_columns).count(table).warnings()
        positive = self._positive(target, ours, truth)
        named = target.labels.tolist()[positive] if isinstance(target, Classes) else None
        importance = self._add_description(found, features, named, target)
        scored = truth and truth.scored(ours, flags, positive)
        if truth and scored:
            self._add_card(found, scored, table.iloc[truth.rows], slice_by, named)
        else:
            said = None if named is None else target.encode(ours.values) == positive
            _add_unscored_slices(found, slice_by, said)
        if then and source and earlier:
            found.add_drift(
                watched(schema, typical, unwatched, box.own is None),
                typical,
                earlier,
                target,
                importance and importance.means,
            )
            found.notes.append(
                f"Drift is measured from {source.description}."
                + " The model may have trained on them, which shifts its predictions there."
                * (box.own is None or len(then) < 2)
            )
        else:
            found.notes.append("No drift: the model has no reference rows. Pass --reference-data.")
        if self.approved:
            found.add_upkeep(self.approved)
        else:
            found.notes.append("No explanation is attached to this model. `explain` attaches one.")
        if other and theirs:
            scores = (scored, truth.scored(theirs, flags, positive)) if truth and scored else None
            found.add_comparison(
                target, _names(self.reference, other), theirs, truth.y if truth else None, scores
            )
        return found, self._gates(found, target, positive)

    def _add_description(
        self, found: Evaluation, features: list[str], positive: Any, target: Target
    ) -> Importance | None:
        run_id, of_class = self.reference.run_id, positive if target.width == 2 else None
        importance = column_importance(self.box, found.table[features], of_class, None)
        about = model_facts(self.box.own, run_id, has_reference_rows(run_id))
        found.sections |= {"importance": importance, "positive": positive, "about": about}
        found.tables |= {"importance": importance.table} if importance else {}
        return importance

    def _add_card(
        self,
        found: Evaluation,
        scored: Scored,
        rows: pd.DataFrame,
        slice_by: list[str],
        positive: Any,
    ) -> None:
        card = ModelCard.of(scored, found.schema, rows, slice_by, self._threshold(positive))
        found.add_card(card)
        found.tables["slices"] = card.slices

    def _check_gates(self, label: str | None, known: FoundRows | None, rows: int) -> None:
        """A gate that cannot be judged must not pass."""
        flags = self.flags
        for asked, possible, problem in (
            (flags.max_drift, rows >= MIN_ROWS, f"--max-drift needs {MIN_ROWS} rows. Give more."),
            (flags.min_score, label, "--min-score needs labels. Name their column with --target."),
            (flags.max_error, label, "--max-error needs labels. Name their column with --target."),
            (flags.max_drift, known, "--max-drift needs reference rows. Pass --reference-data."),
            (
                flags.min_fidelity,
                self.approved,
                "--min-fidelity needs an attached explanation. Run `explain` first.",
            ),
        ):
            if asked is not None and not possible:
                raise InputError(problem)

    def _gates(self, found: Evaluation, target: Target, positive: int) -> Gates:
        flags, gates, metrics = self.flags, Gates(None), found.metrics
        if flags.min_score is not None or flags.max_error is not None:
            metric = (
                Metric(flags.metric or target.default_metric, target.labels, positive)
                if isinstance(target, Classes)
                else NumberMetric(flags.metric or target.default_metric)
            )
            check_score_gates(metric, flags.min_score, flags.max_error)
            if np.isnan(score := metrics.get(f"test_{metric.name}", np.nan)):
                raise InputError(
                    f"The gate cannot be judged: {metric.name} needs labels that differ, and for "
                    "ranking rows also probabilities. Give other rows, or another --metric."
                )
            gates.on_score(metric, score, flags.min_score, flags.max_error)
        gates.at_least(
            "explanation_fidelity", metrics.get("explanation_fidelity", np.nan), flags.min_fidelity
        )
        if flags.min_fidelity is not None and not found.sections["upkeep"].beats_majority:
            gates.check("The explanation does no better than giving every row the same answer.")
        gates.at_most("largest_drift", metrics.get("largest_drift", np.nan), flags.max_drift)
        return gates

    def _named_alike(self, known: FoundRows, features: list[str]) -> list[pd.DataFrame]:
        """The reference rows' parts; the last is one that the model never saw, if it has two."""
        parts = [self.box.typed(part) for part in (known.rows, known.test) if part is not None]
        if set(features) <= set(known.rows):
            return [part[features] for part in parts]
        own = self.box.feature_columns(known.rows, known.target)
        return [part[own].set_axis(features, axis="columns") for part in parts]

    def _answers_of(
        self, other: versions.ModelReference, table: pd.DataFrame, label: str | None
    ) -> Answered:
        flags = self.flags
        output = _output_of(other, flags, evaluated_model.approved_explanation(other))
        with open_black_box(other, flags.env_manager, output, flags.day_first) as box:
            if box.text_columns != self.box.text_columns:  # it reads some cells in its own way
                options = options_for(box, flags, tell=lambda note: None)
                table = read_location(str(flags.data), options)
            return answered(box, table[box.feature_columns(table, label)])

    def _positive(self, target: Target, ours: Answered, truth: evaluated_model.Truth | None) -> int:
        """Unless the flags or the model name one, the rarest of the model's classes."""
        if not isinstance(target, Classes):
            return 0
        if self.flags.positive_class is not None:
            return target.code_of(self.flags.positive_class, "positive class")
        y = truth.y if truth else target.encode(ours.values)
        return target.rarest(y, among=max(2, len(ours.labels or ())))

    def _threshold(self, positive: object) -> float | None:
        if (threshold := threshold_of(self.box.own)) is None:
            return None
        same = self.box.tags[mlflow_model.POSITIVE_TAG] == str(positive)
        return threshold if same else 1 - threshold


def _add_unscored_slices(found: Evaluation, slice_by: list[str], said: np.ndarray | None) -> None:
    found.notes.append("No scores: the rows have no labels, or --target does not name them.")
    found.tables["slices"] = slice_table(found.table, slice_by, None, said)


def _names(ours: versions.ModelReference, theirs: versions.ModelReference) -> tuple[str, str]:
    first, second = ours.version, theirs.version
    if not first or not second or ours.uri == theirs.uri:
        return "this model", "the other model"
    if first.name == second.name:
        return f"version {first.version}", f"version {second.version}"
    return ours.title, theirs.title
