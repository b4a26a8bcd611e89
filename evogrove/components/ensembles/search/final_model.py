"""Turns a search's best tree into a model: refits it, then fits the stages after the vote."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.calibration import best_line, fit_final_calibration, fit_line
from evogrove.components.ensembles.intervals import fit_intervals
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.members.fitted import compile_members
from evogrove.components.ensembles.members.footprint import Footprint, model_mb, row_latency_ms
from evogrove.components.ensembles.members.refit import refit
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble, NumberEnsemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.limits import ServingLimits
from evogrove.components.ensembles.tree import Member, Step, Tree, Vote, influence, members, without
from evogrove.components.reasons.background import synthetic_background, with_true_mean
from evogrove.components.reasons.domain import domain_of
from evogrove.components.runtime.intervals import Intervals, residual_features
from evogrove.components.runtime.outputs import Calibration, Line, Link
from evogrove.components.runtime.program import CompiledFit
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.decision import AsPredicted, Decision
from evogrove.components.targets.goal import NumberGoal
from evogrove.components.targets.skill import Skill

_PASSES = 5
"""A latency that a limit applies to is measured over this many passes."""


def finish(tree: Tree | None, evaluator: Evaluator, budget: Budget, schema: Schema) -> Ensemble:
    """Refit `tree` on all rows, and return it as a complete model."""
    tree, fitted, training_rows = refit(tree, evaluator.cache, budget)
    model = _with_stages(tree, compile_members(fitted), training_rows, evaluator, schema)
    return replace(model, originals=fitted) if evaluator.cache.data.readable else model


def base_footprint(evaluator: Evaluator, schema: Schema, frame: pd.DataFrame) -> Footprint:
    """Measure what every model of these rows costs, on one whose only member is a constant."""
    evaluator = evaluator.with_empty_cache()
    kind = "Regressor" if evaluator.rows.target.labels is None else "Classifier"
    member, unhurried = Member(Step(f"sklearn.dummy.Dummy{kind}")), Budget()
    evaluator.cache.fill([member], unhurried)
    model = finish(Vote("soft", (member,)), evaluator, unhurried, schema)
    model = replace(model, domain=domain_of(schema, frame))
    return Footprint(row_latency_ms(model, frame, _PASSES), model_mb(model))


def finish_within_limits(
    tree: Tree | None,
    evaluator: Evaluator,
    budget: Budget,
    schema: Schema,
    monotone: Mapping[str, str],
    frame: pd.DataFrame,
) -> tuple[Ensemble, float]:
    """Finish a model and time it on `frame`. While it breaks a limit, drop a member."""
    cache, limits = evaluator.cache, evaluator.limits
    if limits and cache and tree is None:
        tree = limits.cheapest(cache)
    domain = domain_of(schema, frame)
    model = finish(tree, evaluator, budget, schema)
    while True:
        model = replace(model, domain=domain, monotone=dict(monotone))
        if limits is None:
            return model, row_latency_ms(model, frame)
        measured = Footprint(row_latency_ms(model, frame, _PASSES), model_mb(model))
        shares = influence(model.tree)
        if limits.holds(measured, len(shares)):
            return model, measured.latency_ms
        if list(shares) == [limits.cheapest(cache)]:
            raise limits.unmet(measured)
        costliest = max(shares, key=lambda m: limits.share_of(cache[m].footprint) / shares[m])
        if smaller := without(model.tree, [costliest]):
            fitted = {member: model.fitted[member] for member in members(smaller)}
            model = _with_stages(smaller, fitted, model.training_rows, evaluator, schema)
        else:
            cheaper = _next_cheaper(costliest, evaluator, limits)
            model = finish(cheaper, evaluator, Budget(), schema)


def _next_cheaper(member: Member, evaluator: Evaluator, limits: ServingLimits) -> Member:
    """Find the best member that costs clearly less than this one, or else the cheapest."""
    cache = evaluator.cache
    most = 0.7 * limits.share_of(cache[member].footprint)
    cheaper = [other for other in cache if limits.share_of(cache[other].footprint) < most]
    return min(cheaper, key=lambda other: cache[other].loss, default=limits.cheapest(cache))


def _with_stages(
    tree: Tree,
    fitted: dict[Member, tuple[CompiledFit, ...]],
    training_rows: int,
    evaluator: Evaluator,
    schema: Schema,
) -> Ensemble:
    """Fit the stages that follow the vote, on its out-of-fold predictions."""
    cache, goal = evaluator.cache, evaluator.goal
    data = cache.data
    stages: dict[str, Any] = {
        "schema": schema,
        "target": data.target,
        "baseline": data.baseline,
        "tree": tree,
        "fitted": fitted,
        "calibrations": {member: cache[member].calibration for member in fitted},
        "training_rows": training_rows,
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
    if background is None:
        return model

    def rows_of_class(code: int) -> pd.DataFrame | None:
        return synthetic_background(schema, data.X[data.y == code])

    more = None if model.classes is None else rows_of_class
    background, weights = with_true_mean(background, model.outputs, model.baseline, more)
    return replace(model, background=background, background_weights=weights)


def validation_score(model: Ensemble, evaluator: Evaluator) -> float:
    """Return the metric of the out-of-fold predictions, after the calibration and the decision."""
    outputs = model.calibrated(evaluator.combiner.probabilities(model.tree))
    return evaluator.shown_score(outputs, model.decision)


def fold_skills(model: Ensemble, evaluator: Evaluator) -> list[Skill]:
    """Measure how well the out-of-fold predictions rank the labels, in each fold."""
    rows, outputs = evaluator.rows, evaluator.combiner.probabilities(model.tree)
    y = rows.target.for_metrics(rows.y)
    outputs = outputs if model.classes is not None else rows.target.for_metrics(outputs)
    folds = (np.isin(rows.positions, held) for _, held in evaluator.cache.data.folds)
    return [Skill.of(y[fold], outputs[fold]) for fold in folds if fold.any()]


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
    shares = influence(tree)
    features = residual_features(
        schema.without_slots(data.X[rows.positions]),
        predictions[:, 0],
        np.array([combiner.labels(member) for member in shares]),
        np.array(list(shares.values())),
    )
    residuals = goal.target.distances(rows.y, predictions[:, 0])
    intervals = fit_intervals(features, residuals, rows.loss_weights, goal.coverage, data.seed)
    return line, intervals
