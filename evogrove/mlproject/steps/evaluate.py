"""Derives each part of an evaluation from a model's predictions on new rows.

Scores are of all rows. Drift, rules and importance are of a sample, if the rows are many.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.start_from import NONE
from evogrove.components.ensembles.model import ClassEnsemble
from evogrove.components.evaluation import distributions, drift
from evogrove.components.evaluation.comparison import compare, shared_target
from evogrove.components.evaluation.distributions import Movement
from evogrove.components.evaluation.error_rules import find_error_rules
from evogrove.components.evaluation.estimated_scores import EstimatedScores, estimate_scores
from evogrove.components.evaluation.explanation_check import check_explanation
from evogrove.components.evaluation.group_ratios import favourable_answers, group_ratios
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.periods import period_table
from evogrove.components.evaluation.slices import slice_table
from evogrove.components.reasons.importance import Importance, mean_contributions
from evogrove.components.tables.glossary import titles_of
from evogrove.components.tables.schema import Column
from evogrove.components.targets.label import Label
from evogrove.components.targets.positive_class import positive_class
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Target
from evogrove.mlproject.steps.bars import Bars
from evogrove.mlproject.steps.earlier_scores import (
    EarlierScores,
    earlier_scores,
    last_foretold,
    on_record,
)
from evogrove.mlproject.steps.evaluated_rows import EvaluatedRows
from evogrove.mlproject.steps.evaluation import Drift, Evaluation, Rivalry
from evogrove.mlproject.steps.known_facts import Approved
from evogrove.mlproject.steps.model_facts import model_facts
from evogrove.mlproject.steps.true_labels import Scoring, TrueLabels
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations.reference_rows import blanked_like, has_reference_rows
from evogrove.tracking import history
from evogrove.tracking.progress import note, warn
from evogrove.tracking.run import digest


@dataclass(frozen=True)
class Rival:
    """Another model's `predictions` for the same rows, and the rows that it has `seen`.

    `names` are those of our model and of the other, in a comparison.
    """

    title: str
    names: tuple[str, str]
    predictions: Predictions
    seen: np.ndarray | None


class Evaluator:
    """`trained` is what is known of the model's label, and `run_id` names the run that made it."""

    def __init__(
        self,
        model: BlackBox,
        rows: EvaluatedRows,
        scoring: Scoring,
        trained: Label,
        run_id: str | None,
        decimal: str | None,
        rival: Rival | None,
    ) -> None:
        self._model, self._rows, self._scoring, self._trained = model, rows, scoring, trained
        self._run_id, self._decimal, self._rival = run_id, decimal, rival
        self._ours, self._cells = rows.answered.predictions, rows.answered.cells
        self._sample, self._sampled = rows.answered.sample, rows.answered.positions
        self._earlier = None
        if rows.reference:
            self._earlier = model.predict_all(rows.reference.rows.iloc[rows.reference.predicted])
        # A model without probabilities may not show all of its classes in every month.
        firsts = self._ours.take(np.flatnonzero(~pd.Index(self._ours.values).duplicated()))
        shown = Predictions.concatenate([firsts, self._earlier or firsts])
        self._target = shared_target(
            shown, rival.predictions if rival else None, rival.title if rival else ""
        )
        self._truth = self._read_labels() if rows.label else None
        if self._truth:
            self._target = self._truth.target
        self._positive = self._positive_code(len(shown.classes))

    def evaluate(
        self, approved: Approved | None, earlier: Sequence[history.Entry], bars: Bars
    ) -> Evaluation:
        model, rows, labels = self._model, self._rows, self._target.labels
        approved = approved and replace(approved, tree=approved.tree.named_like(rows.features))
        positive = None if labels is None else labels.tolist()[self._positive]
        card, explanation, importance = self._card(positive), None, None
        if rows.features:
            for_class = positive if self._target.width == 2 else None
            features, described = self._sample[rows.features], approved and approved.tree.schema
            attribution = model.attribution(features, for_class, described or None)
            importance = mean_contributions(attribution, features)
        if approved and rows.features:
            then = {"test_fidelity": approved.summary["fidelity"]} | approved.summary["metrics"]
            explanation = check_explanation(
                approved.tree, self._sample, self._ours.take(self._sampled), then, approved.rules
            )
        elif rows.features:
            note("No explanation is attached to this model. `explain` attaches one.")
        else:
            note("The answers come without the model's columns, so drift is not measured.")
        if not rows.answered.is_whole:
            note(f"Drift and rules are measured on a sample of {len(self._sample):,} rows.")
        for warning in rows.answered.warnings:
            warn(warning)
        group_column = self._scoring.group_column
        return Evaluation(
            table=self._sample,
            rows=len(self._cells),
            has_label_column=rows.label is not None,
            estimated=self._estimated(earlier),
            expected=card.scores.expected if card and self._is_calibrated else {},
            group_ratios=self._group_ratios(bars),
            label=self._scoring.target,
            positive=positive,
            card=card,
            then=self._earlier_scores(card.scores.main.name, earlier) if card else None,
            promised=model.coverage,
            slices=card.slices if card else self._unscored_slices(),
            drift=self._drift(importance) if rows.features else None,
            explanation=explanation,
            rivalry=self._rivalry(card),
            importance=importance,
            about=model_facts(model.own, self._run_id, has_reference_rows(self._run_id)),
            periods=self._periods(card),
            repeated=rows.repeated,
            titles=titles_of(model.schema or (approved.tree.schema if approved else None)),
            missing_groups=None if group_column in (NONE, *self._cells.columns) else group_column,
        )

    def _read_labels(self) -> TrueLabels | None:
        rows, scoring, target = self._rows, self._scoring, self._target
        truth = TrueLabels.read(
            self._cells, target, scoring, self._trained, self._decimal, rows.left_out
        )
        if isinstance(target, Classes):
            all_are_known = self._ours.probabilities is not None
            if warning := truth.unknown_classes(target, rows.label, all_are_known):
                warn(warning)
        if seen := int(rows.left_out.sum()):
            warn(f"The model trained on up to {seen:,} of these rows, so those are not scored.")
        if len(waiting := self._unlabelled(truth)):
            warn(f"{len(waiting):,} rows have no label yet, and are not scored.")
        if len(waiting) and len(truth.rows) and (how := self._differences(truth.rows, waiting)):
            warn(
                f"The rows without a label differ from the others in {how}, so the scores may not "
                "hold for all. Evaluate again when their labels have come."
            )
        if truth.weights is not None:
            note(f"Scores and curves, but no counts, are weighted by {scoring.weight_column!r}.")
        return truth if len(truth.rows) else None

    def _unlabelled(self, truth: TrueLabels | None) -> np.ndarray:
        waiting = ~self._rows.left_out
        waiting[truth.rows if truth else []] = False
        return np.flatnonzero(waiting)

    def _differences(self, first: np.ndarray, second: np.ndarray) -> str:
        """Say in what two sets of rows differ, by the tests for drift."""
        answers = (self._ours.take(rows[drift.sampled(len(rows))]) for rows in (first, second))
        found = []
        if drift.prediction_drift(self._target, *answers) >= drift.ALARM:
            found.append("the model's answers")
        sides = [self._sample[np.isin(self._sampled, rows)] for rows in (first, second)]
        if self._rows.schema and min(map(len, sides)) >= drift.MIN_ROWS:
            table = drift.drift_table(self._rows.schema, *sides)
            found += [quoted_list(table.column[table.drifted])] if table.drifted.any() else []
        return " and in ".join(found)

    @property
    def _is_calibrated(self) -> bool:
        own = self._model.own
        return isinstance(own, ClassEnsemble) and own.calibration is not None

    def _estimated(self, earlier: Sequence[history.Entry]) -> EstimatedScores | None:
        """Estimate the score of the rows that have no label, if the model is calibrated."""
        rows, scoring = self._unlabelled(self._truth), self._scoring
        is_calibrated = self._is_calibrated
        if len(rows) < drift.MIN_ROWS or not isinstance(self._target, Classes):
            return None
        if not is_calibrated or self._ours.probabilities is None:
            needed = "calibrated probabilities"
            needed = (
                "answers that `predict` stored with `probabilities`" if is_calibrated else needed
            )
            note(f"The score is not estimated, since that needs {needed}.")
            return None
        stand_ins = np.zeros(len(self._cells), int)
        stand_ins[rows[::2]] = 1  # some measures are only offered for two classes or more
        labels = TrueLabels.of(self._cells, self._target, stand_ins, rows, scoring)
        scores = labels.scorer(scoring, self._positive).score(self._ours.take(rows))
        stored = self._trained.test_scores if self._is_as_trained(labels) else None
        return estimate_scores(scores, *last_foretold(earlier, stored))

    def _is_as_trained(self, labels: TrueLabels) -> bool:
        """Scores on record were made with the model's own costs, weights and positive class."""
        scoring, trained = self._scoring, self._trained
        settings = (scoring.costs or None, scoring.positive_class, labels.weights is not None)
        return settings == (trained.costs or None, trained.positive_class, trained.weighted)

    def _group_ratios(self, bars: Bars) -> pd.DataFrame:
        scoring, columns = self._scoring, self._rows.slice_by
        is_gated = bars.min_group_ratio is not None
        favourable = favourable_answers(self._target, scoring.favourable_class, is_gated)
        units = scoring.structure(self._cells).units if columns else None
        answers = self._target.encode(self._ours.values if columns else [])
        return group_ratios(self._cells, columns, answers, favourable, units)

    def _positive_code(self, n_model_classes: int) -> int:
        """Find the class that the user or the model names, or else yes, or else the rarest."""
        target = self._target
        if not isinstance(target, Classes):
            return 0
        y = self._truth.y if self._truth else target.encode(self._ours.values)
        positive = positive_class(target, named=self._scoring.positive_class)
        return positive.code if positive.reason else target.rarest(y, max(2, n_model_classes))

    def _card(self, positive: object) -> ModelCard | None:
        if not self._truth:
            return None
        scored, threshold = self._truth.rows, self._model.threshold
        scores = self._truth.scorer(self._scoring, self._positive).score(self._ours.take(scored))
        if threshold is not None and self._model.positive_class != str(positive):
            threshold = 1 - threshold
        error_rules = None
        if self._rows.schema:
            _, in_sample, in_scored = np.intersect1d(self._sampled, scored, True, True)
            sample, errors = self._sample.iloc[in_sample], scores.row_errors[in_scored]
            error_rules = find_error_rules(self._rows.schema, sample, errors)
        cells = self._cells[self._rows.slice_by].iloc[scored]
        return ModelCard.of(scores, cells, self._rows.slice_by, error_rules, threshold)

    def _periods(self, card: ModelCard | None) -> pd.DataFrame | None:
        if not (period := self._scoring.period):
            return None
        if not card or not self._truth:
            raise InputError("`period` needs labels. Name their column with `target`.")
        structure = self._truth.structure
        if structure.times is None or not structure.are_dates:
            raise InputError("`period` needs a date in every row. Name it with `time_column`.")
        return period_table(card.scores, structure, period)

    def _unscored_slices(self) -> pd.DataFrame:
        flagged = None
        if isinstance(self._target, Classes):
            flagged = self._target.encode(self._ours.values) == self._positive
        return slice_table(self._cells, self._rows.slice_by, None, flagged)

    def _drift(self, importance: Importance | None) -> Drift | None:
        reference, own = self._rows.reference, self._model.schema
        if not reference or not self._earlier:
            warn("No drift: the model has no reference rows. Pass `reference_data`.")
            return None
        note(reference.note)
        schema = own or self._rows.schema
        assert schema
        new = np.flatnonzero(~self._rows.left_out[self._sampled])  # training rows would hide drift
        new = new if len(new) >= drift.MIN_ROWS else np.arange(len(self._sample))
        new = new[drift.sampled(len(new))]
        table = blanked_like(reference.rows, self._sample.iloc[new], schema)
        watched = drift.watched(schema, reference.rows, self._rows.unwatched, all_given=not own)
        now = self._ours.take(self._sampled[new])
        target, label_drift = self._target, 0.0
        answers = target.encode(self._earlier.values), target.encode(now.values)
        outcomes = [_movement("The model's predictions", target, *answers)]
        if self._truth and (truth := self._reference_labels(reference.whole)):
            scored = self._truth.rows[drift.sampled(len(self._truth.rows))]
            labels = truth.y[truth.rows], self._truth.y[scored]
            title = f"{self._scoring.target or 'The label'}, as it truly is"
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
        assert self._rows.reference and self._truth
        scoring = replace(self._scoring, target=self._rows.reference.label)
        if self._truth.weights is None:
            scoring = replace(scoring, weight_column=None)
        if scoring.target in table:
            with suppress(InputError):
                table = table.reset_index(drop=True)
                truth = TrueLabels.read(table, self._target, scoring, self._trained, self._decimal)
                if isinstance(self._target, Classes):
                    truth.unknown_classes(self._target, None, self._ours.probabilities is not None)
                return truth if len(truth.rows) else None
        return None

    def _earlier_scores(
        self, measure: str, earlier: Sequence[history.Entry]
    ) -> EarlierScores | None:
        scoring, trained, reference = self._scoring, self._trained, self._rows.reference
        assert self._truth
        is_as_trained = self._is_as_trained(self._truth)
        if is_as_trained and (stored := on_record(measure, trained.test_scores)):
            return stored
        scores = None
        if reference and self._earlier:
            truth = self._reference_labels(reference.whole.iloc[reference.predicted])
            if truth:
                scores = truth.scorer(scoring, self._positive).score(self._earlier.take(truth.rows))
        rows = digest(self._sample)
        return earlier_scores(
            measure,
            self._run_id if is_as_trained else None,
            [each for each in earlier if each.digest != rows],
            scores,
            bool(reference and reference.held_out),
            self._truth.groups is not None,
        )

    def _rivalry(self, card: ModelCard | None) -> Rivalry | None:
        if not (rival := self._rival):
            return None
        target, truth, scores = self._target, self._truth, None
        ours, others = (
            target.encode(each.values[self._sampled]) for each in (self._ours, rival.predictions)
        )
        y = truth.y[self._sampled] if truth else None
        assert self._rows.schema
        comparison = compare(
            self._rows.schema, self._sample, target, rival.names, (ours, others), y
        )
        if card and truth:
            theirs = card.scores.scorer.score(rival.predictions.take(truth.rows))
            seen = np.zeros(len(truth.rows), bool) if rival.seen is None else rival.seen[truth.rows]
            fair = np.flatnonzero(~seen | seen.all())
            if seen.any():
                effect = (
                    "which favours it" if seen.all() else "so the difference in score omits them"
                )
                warn(f"{rival.title} trained on {seen.sum():,} of the scored rows, {effect}.")
            scores = (card.scores.take(fair), theirs.take(fair))
        return Rivalry.of(comparison, rival.names, scores)


def _movement(title: str, target: Target, then: np.ndarray, now: np.ndarray) -> Movement:
    """Compare labels or predictions, as the `target` encodes them."""
    if isinstance(target, Classes):
        return distributions.of_categories(title, then, now, dict(enumerate(target.names)))
    return distributions.of_numbers(Column(title, "number"), then, now)
