"""The `evaluate` job: judge a model on new rows, and change nothing that was approved."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.setting_names import flag_name
from evogrove.components.base.validation import check_share
from evogrove.components.ensembles.model import NumberEnsemble
from evogrove.components.evaluation import distributions, drift
from evogrove.components.evaluation.comparison import compare, shared_target
from evogrove.components.evaluation.distributions import Movement
from evogrove.components.evaluation.explanation_check import check_explanation
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.slices import slice_table
from evogrove.components.reasons.importance import Importance, mean_contributions
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import checked_columns
from evogrove.components.tables.schema import Column
from evogrove.components.targets.label import Label
from evogrove.components.targets.positive_class import positive_class
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Target
from evogrove.mlproject.analysis.evaluation import Drift, Evaluation, Rivalry
from evogrove.mlproject.analysis.reasons import model_attribution
from evogrove.mlproject.artifacts.evaluation_files import publish
from evogrove.mlproject.artifacts.model_facts import model_facts, threshold_of
from evogrove.mlproject.flags import EvaluateFlags
from evogrove.mlproject.inputs import evaluated_model
from evogrove.mlproject.inputs.earlier_scores import EarlierScores, earlier_scores
from evogrove.mlproject.inputs.evaluated_rows import NO_WEIGHTS, EvaluatedRows, TrueLabels
from evogrove.mlproject.inputs.output_paths import EVALUATION_FILES, check_output_folder
from evogrove.mlproject.inputs.reading import data_name, options_for
from evogrove.mlproject.release.gates import Gates, check_score_gates
from evogrove.mlproject.result import Result
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.explanations.data_sources import read_location
from evogrove.registry.explanations.reference_rows import has_reference_rows
from evogrove.registry.packaging import mlflow_model
from evogrove.tracking import history
from evogrove.tracking.progress import note, warn
from evogrove.tracking.run import digest, open_run

_SCORING = ("costs", "positive_class", "weight_column")
"""Two evaluations' scores can be compared only if they agree in these flags."""


def perform(flags: EvaluateFlags) -> Result:
    if not flags.data:
        raise InputError("No rows were given. Pass `data` with the file to evaluate on.")
    for name in ("min_fidelity", "max_drift"):
        check_share(name, getattr(flags, name))
    check_output_folder(flags.output, EVALUATION_FILES, [flags.data, flags.reference_data])
    reference = versions.resolve(flags.model_uri)
    other = versions.resolve(flags.against) if flags.against else None
    approved = evaluated_model.approved_explanation(reference)
    output = evaluated_model.output_kind(reference, flags.model_output, approved)
    with open_black_box(reference, flags.env_manager, output, flags.day_first) as box:
        label = evaluated_model.recorded_label(reference, box)
        settled = evaluated_model.as_searched(flags, label)
        source = evaluated_model.reference_source(reference, approved, flags.reference_data)
        rows = EvaluatedRows.read(box, settled, source, label)
        if rows.label not in (None, settled.target):
            note(f"The column {rows.label!r} is taken as the label {settled.target!r}.")
            settled = replace(settled, target=rows.label)
        weights = None if flags.weight_column == NO_WEIGHTS else flags.weight_column
        checked_columns(
            filter(None, [flags.target and settled.target, weights]), rows.table.columns
        )
        _check_gates(flags, rows, approved)
        earlier = history.earlier_evaluations(reference.uri)
        scoring = {name: str(getattr(flags, name) or "") for name in _SCORING}
        alike = [e for e in earlier if scoring == {k: e.params.get(k, "") for k in _SCORING}]
        found = _Evaluator(settled, reference, box, label, rows, other).evaluate(approved, alike)
    gates = _gates(flags, found)
    name = f"evaluate {reference.title} on {data_name(flags.data)}"
    with open_run("evaluate", name, asdict(flags)) as run:
        return publish(run, reference, found, gates, flags.data, flags.output, earlier)


class _Evaluator:
    """Asks the models for their predictions, and derives each part of an evaluation from them.

    The `flags` include the settings of the model's own search.
    """

    def __init__(
        self,
        flags: EvaluateFlags,
        reference: versions.ModelReference,
        box: BlackBox,
        label: Label,
        rows: EvaluatedRows,
        other: versions.ModelReference | None,
    ) -> None:
        self._flags, self._reference, self._box, self._rows = flags, reference, box, rows
        self._other, self._label = other, label
        self._schema = rows.schema(box, flags.day_first)
        self._ours = box.predictions(rows.table[rows.features])
        self._theirs = self._predictions_of(other) if other else None
        self._earlier = None
        if rows.reference:
            self._earlier = box.predictions(rows.reference.rows.iloc[rows.reference.predicted])
        # A model without probabilities may not show all of its classes in every month.
        shown = Predictions.concatenate([self._ours, self._earlier or self._ours])
        self._target = shared_target(shown, self._theirs, other.title if other else "")
        self._truth = None
        if rows.label:
            self._truth = TrueLabels.read(rows.table, self._target, self._ours, flags, label)
        if self._truth:
            self._target = self._truth.target
        self._positive = self._positive_code(len(shown.classes))

    def evaluate(
        self, approved: evaluated_model.Approved | None, earlier: Sequence[history.Entry]
    ) -> Evaluation:
        box, table, run_id = self._box, self._rows.table, self._reference.run_id
        labels = self._target.labels
        positive = None if labels is None else labels.tolist()[self._positive]
        for_class = positive if self._target.width == 2 else None
        features, described = table[self._rows.features], approved.tree.schema if approved else None
        importance = mean_contributions(
            model_attribution(box, features, for_class, described), features
        )
        card = self._card(positive)
        explanation = None
        if approved:
            then = {"test_fidelity": approved.summary["fidelity"]} | approved.summary["metrics"]
            explanation = check_explanation(approved.tree, table, self._ours, then, approved.rules)
        self._remark(explained=approved is not None)
        reference = self._rows.reference
        return Evaluation(
            table=table,
            label=self._flags.target,
            positive=positive,
            card=card,
            then=self._earlier_scores(card.scores.main.name, earlier) if card else None,
            promised=box.own.intervals.coverage if isinstance(box.own, NumberEnsemble) else None,
            slices=card.slices if card else self._unscored_slices(),
            drift=self._drift(importance),
            explanation=explanation,
            rivalry=self._rivalry(card),
            importance=importance,
            about=model_facts(box.own, run_id, has_reference_rows(run_id)),
            repeated=reference.repeated_share(self._schema, table) if card and reference else 0.0,
        )

    def _predictions_of(self, other: versions.ModelReference) -> Predictions:
        flags, table = self._flags, self._rows.table
        approved = evaluated_model.approved_explanation(other)
        output = evaluated_model.output_kind(other, flags.model_output, approved)
        with open_black_box(other, flags.env_manager, output, flags.day_first) as box:
            if box.text_columns != self._box.text_columns:  # it reads some cells in its own way
                options = options_for(box, flags, tell=lambda note: None)
                table = read_location(str(flags.data), options)
            ours, theirs = self._label.costs, evaluated_model.recorded_label(other, box).costs
            if theirs and theirs != ours and not flags.costs:
                warn(f"{other.title} decides by costs. Pass them as `costs` to compare by cost.")
            return box.predictions(table[box.feature_columns(table, self._rows.label)])

    def _positive_code(self, n_model_classes: int) -> int:
        """Find the class that the flags or the model name, or else yes, or else the rarest."""
        target = self._target
        if not isinstance(target, Classes):
            return 0
        y = self._truth.y if self._truth else target.encode(self._ours.values)
        positive = positive_class(target, named=self._flags.positive_class)
        return positive.code if positive.reason else target.rarest(y, max(2, n_model_classes))

    def _card(self, positive: object) -> ModelCard | None:
        if not self._truth:
            return None
        labelled = self._truth.rows
        scores = self._truth.scorer(self._flags, self._positive).score(self._ours.take(labelled))
        threshold = threshold_of(self._box.own)
        if threshold is not None and self._box.tags[mlflow_model.POSITIVE_TAG] != str(positive):
            threshold = 1 - threshold
        table = self._rows.table.iloc[labelled]
        return ModelCard.of(scores, self._schema, table, self._rows.slice_by, threshold)

    def _unscored_slices(self) -> pd.DataFrame:
        flagged = None
        if isinstance(self._target, Classes):
            flagged = self._target.encode(self._ours.values) == self._positive
        return slice_table(self._rows.table, self._rows.slice_by, None, flagged)

    def _drift(self, importance: Importance | None) -> Drift | None:
        table, reference = self._rows.table, self._rows.reference
        if not reference or not self._earlier:
            return None
        own = self._box.own
        schema = own.schema if own else self._schema
        watched = drift.watched(schema, reference.rows, self._rows.unwatched, all_given=not own)
        now = self._ours.take(drift.sampled(len(table)))
        target, label_drift = self._target, 0.0
        answers = target.encode(self._earlier.values), target.encode(now.values)
        outcomes = [_movement("The model's answers", target, *answers)]
        if self._truth and (truth := self._reference_labels(reference.whole)):
            labels = truth.y[truth.rows], self._truth.y[self._truth.rows]
            title = f"{self._flags.target or 'The label'}, as it truly is"
            outcomes.insert(0, _movement(title, truth.target, *labels))
            label_drift = drift.label_drift(truth.target, *labels)
        return Drift(
            drift.drift_table(watched, reference.rows, table, importance and importance.means),
            drift.prediction_drift(target, self._earlier, now),
            outcomes,
            label_drift,
        )

    def _reference_labels(self, table: pd.DataFrame) -> TrueLabels | None:
        """Read the labels of reference rows, with weights only if the new rows have them."""
        assert self._rows.reference and self._truth and self._earlier
        flags = replace(self._flags, target=self._rows.reference.label)
        if self._truth.weights is None:
            flags = replace(flags, weight_column=NO_WEIGHTS)
        if flags.target in table:
            with suppress(InputError):
                table = table.reset_index(drop=True)
                return TrueLabels.read(table, self._target, self._earlier, flags, self._label)
        return None

    def _earlier_scores(
        self, measure: str, earlier: Sequence[history.Entry]
    ) -> EarlierScores | None:
        flags, label, reference = self._flags, self._label, self._rows.reference
        assert self._truth
        scores = None
        if reference and self._earlier:
            truth = self._reference_labels(reference.whole.iloc[reference.predicted])
            if truth:
                scores = truth.scorer(flags, self._positive).score(self._earlier.take(truth.rows))
        # Scores on record were made with the model's own costs, weights and positive class.
        settings = (flags.costs or None, flags.positive_class, self._truth.weights is not None)
        is_as_trained = settings == (label.costs or None, label.positive_class, label.weighted)
        run_id = self._reference.run_id if is_as_trained else None
        rows = digest(self._rows.table)
        others = [each for each in earlier if each.digest != rows]
        return earlier_scores(
            measure, run_id, others, scores, bool(reference and reference.held_out)
        )

    def _rivalry(self, card: ModelCard | None) -> Rivalry | None:
        if not self._other or not self._theirs:
            return None
        target, truth = self._target, self._truth
        names = _names(self._reference, self._other)
        encoded = (target.encode(self._ours.values), target.encode(self._theirs.values))
        y = truth.y if truth else None
        comparison = compare(self._schema, self._rows.table, target, names, encoded, y)
        scores = None
        if card and truth:
            scores = (card.scores, card.scores.scorer.score(self._theirs.take(truth.rows)))
        return Rivalry.of(comparison, names, scores)

    def _remark(self, explained: bool) -> None:
        unseen = UnseenCategories(self._box.known_columns).count(self._rows.table).warnings()
        for text in self._truth.notes if self._truth else ():
            note(text)
        for text in (*(self._truth.warnings if self._truth else ()), *unseen):
            warn(text)
        if self._rows.reference:
            note(self._rows.reference.note)
        else:
            warn("No drift: the model has no reference rows. Pass `reference_data`.")
        if not explained:
            note("No explanation is attached to this model. `explain` attaches one.")


def _movement(title: str, target: Target, then: np.ndarray, now: np.ndarray) -> Movement:
    """Compare labels or predictions, as the `target` encodes them."""
    if isinstance(target, Classes):
        return distributions.of_categories(title, then, now, dict(enumerate(target.names)))
    return distributions.of_numbers(Column(title, "number"), then, now)


def _check_gates(
    flags: EvaluateFlags, rows: EvaluatedRows, approved: evaluated_model.Approved | None
) -> None:
    """Refuse a gate that cannot be judged, since it must not pass."""
    if flags.max_drift is not None and len(rows.table) < drift.MIN_ROWS:
        raise InputError(f"`max_drift` needs {drift.MIN_ROWS} rows. Give more.")
    for name in ("min_score", "max_error"):
        if getattr(flags, name) is not None and not rows.label:
            raise InputError(f"{flag_name(name)} needs labels. Name their column with `target`.")
    if flags.max_drift is not None and not rows.reference:
        raise InputError("`max_drift` needs reference rows. Pass `reference_data`.")
    if flags.min_fidelity is not None and not approved:
        raise InputError("`min_fidelity` needs an attached explanation. Run `explain` first.")


def _gates(flags: EvaluateFlags, found: Evaluation) -> Gates:
    gates = Gates(None)
    if flags.min_score is not None or flags.max_error is not None:
        if not found.card:
            raise InputError("The gate cannot be judged: no row has a label. Give other rows.")
        metric = found.card.scores.scorer.metric
        check_score_gates(metric, flags.min_score, flags.max_error)
        score = found.metrics.get(f"test_{metric.name}", np.nan)
        if np.isnan(score):
            raise InputError(
                f"The gate cannot be judged: {metric.name} needs labels that differ, and for "
                "ranking rows also probabilities. Give other rows, or another `metric`."
            )
        gates.on_score(metric, score, flags.min_score, flags.max_error)
    if found.explanation and flags.min_fidelity is not None:
        fidelity = found.explanation.fidelity.overall
        gates.at_least("explanation_fidelity", fidelity, flags.min_fidelity)
        if not found.explanation.beats_majority:
            gates.check("The explanation does no better than giving every row the same answer.")
    if found.drift:
        gates.at_most("largest_drift", found.drift.largest, flags.max_drift)
    return gates


def _names(ours: versions.ModelReference, theirs: versions.ModelReference) -> tuple[str, str]:
    first, second = ours.version, theirs.version
    if not first or not second or ours.uri == theirs.uri:
        return "this model", "the other model"
    if first.name == second.name:
        return f"version {first.version}", f"version {second.version}"
    return ours.title, theirs.title
