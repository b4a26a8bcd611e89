"""Turns a search's best tree into a model: refits it, then fits the stages after the vote."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.calibration import (
    Calibration,
    Line,
    best_line,
    fit_final_calibration,
    fit_line,
)
from evogrove.components.ensembles.intervals import Intervals, fit_intervals, residual_features
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.members.fitted import sharing_features
from evogrove.components.ensembles.members.link import Link
from evogrove.components.ensembles.members.refit import refit
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble, NumberEnsemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.tree import Member, Tree, Vote
from evogrove.components.reasons.background import synthetic_background
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.decision import AsPredicted, Decision
from evogrove.components.targets.goal import NumberGoal


def finish(
    tree: Tree | None,
    evaluator: Evaluator,
    budget: Budget,
    schema: Schema,
    monotone: Mapping[str, str] | None = None,
) -> Ensemble:
    """Refit `tree` on all rows, and return it as a complete model."""
    cache, goal = evaluator.cache, evaluator.goal
    data = cache.data
    tree, fitted, training_rows = refit(tree, cache, budget)
    stages: dict[str, Any] = {
        "schema": schema,
        "target": data.target,
        "baseline": data.baseline,
        "tree": tree,
        "fitted": sharing_features(fitted),
        "calibrations": {member: cache[member].calibration for member in fitted},
        "training_rows": training_rows,
        "monotone": dict(monotone or {}),
        "class_weights": data.class_weights,
    }
    model: Ensemble
    if isinstance(goal, NumberGoal):
        line, intervals = _line_and_intervals(tree, evaluator, goal, schema)
        model = NumberEnsemble(**stages, calibration=line, intervals=intervals)
    else:
        calibration, decision = _calibration_and_decision(tree, evaluator)
        assert isinstance(decision, Decision)
        model = ClassEnsemble(**stages, calibration=calibration, decision=decision)
    background = synthetic_background(
        schema, data.X, deviations=lambda rows: model.outputs(rows) - model.baseline
    )
    return replace(model, background=background)


def validation_score(model: Ensemble, evaluator: Evaluator) -> float:
    """Return the metric of the out-of-fold predictions, after the calibration and the decision."""
    outputs = model.calibrated(evaluator.combiner.probabilities(model.tree))
    return evaluator.shown_score(outputs, model.decision)


def _calibration_and_decision(
    tree: Tree, evaluator: Evaluator
) -> tuple[Calibration | None, Decision | AsPredicted]:
    goal, rows = evaluator.goal, evaluator.rows
    if not evaluator.calibrates:
        return None, goal.given
    scores = evaluator.combiner.probabilities(tree)
    additive = isinstance(tree, Member) and learner_of(tree.classifier).additive
    calibration = fit_final_calibration(
        scores, rows.y, rows.loss_weights, averaged=isinstance(tree, Vote), additive=additive
    )
    # A vote's members are calibrated already, so it may do without a stage that costs score.
    if isinstance(tree, Vote) and evaluator.metric.needs_probabilities:
        before, after = map(evaluator.score_probabilities, (scores, calibration.apply(scores)))
        if after < before - 1e-6:
            calibration = Calibration.identity(rows.target.width)
    return calibration, goal.choose(calibration.apply(scores), rows.y, rows.loss_weights)


def _line_and_intervals(
    tree: Tree, evaluator: Evaluator, goal: NumberGoal, schema: Schema
) -> tuple[Line | None, Intervals]:
    data, rows, combiner = evaluator.cache.data, evaluator.rows, evaluator.combiner
    predictions = combiner.probabilities(tree).astype(float)
    line = None
    if evaluator.calibrates:
        least = goal.target.least
        floor = None if least is None else Link.of("plain", data.y, least).low
        if goal.minimises_squared_error:
            line = fit_line(predictions[:, 0], rows.y, rows.loss_weights, floor)
        else:
            line = best_line(
                lambda candidate: evaluator.score_probabilities(candidate.apply(predictions)), floor
            )
        predictions = line.apply(predictions)
    features = residual_features(
        schema.without_slots(data.X[rows.positions]), predictions[:, 0], combiner, tree
    )
    residuals = goal.target.distances(rows.y, predictions[:, 0])
    intervals = fit_intervals(features, residuals, rows.loss_weights, goal.coverage, data.seed)
    return line, intervals
