"""From a search's best tree to a model: refit it, then fit the stages that follow the vote."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.calibration import best_line, fit_final_calibration, fit_line
from evogrove.components.ensembles.intervals import fit_intervals, residual_features
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.members.fitted import sharing_features
from evogrove.components.ensembles.members.link import Link
from evogrove.components.ensembles.members.refit import refit
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble, NumberEnsemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.tree import Member, Tree, Vote
from evogrove.components.reasons.background import made_up_rows
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.goal import NumberGoal


def finish(
    tree: Tree | None,
    evaluator: Evaluator,
    budget: Budget,
    schema: Schema,
    monotone: Mapping[str, str] | None = None,
) -> Ensemble:
    cache, goal, data = evaluator.cache, evaluator.goal, evaluator.cache.data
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
    model = (
        NumberEnsemble(**stages, **_line_and_intervals(tree, evaluator, goal, schema))
        if isinstance(goal, NumberGoal)
        else ClassEnsemble(**stages, **_calibration_and_decision(tree, evaluator))
    )
    typical = made_up_rows(schema, data.X, lambda rows: model.outputs(rows) - model.baseline)
    return replace(model, background=typical)


def validation_score(model: Ensemble, evaluator: Evaluator) -> float:
    """The metric on the out-of-fold predictions, through all of the model's stages."""
    outputs = model.calibrated(evaluator.combiner.probabilities(model.tree))
    return evaluator.shown_score(outputs, model.decision)


def _calibration_and_decision(tree: Tree, evaluator: Evaluator) -> dict[str, Any]:
    goal, rows = evaluator.goal, evaluator.rows
    if not evaluator.calibrates:
        return {"decision": goal.given}
    shares = evaluator.combiner.probabilities(tree)
    additive = isinstance(tree, Member) and learner_of(tree.classifier).additive
    calibration = fit_final_calibration(
        shares, rows.y, rows.loss_weights, isinstance(tree, Vote), additive
    )
    decision = goal.choose(calibration.apply(shares), rows.y, rows.loss_weights)
    return {"calibration": calibration, "decision": decision}


def _line_and_intervals(
    tree: Tree, evaluator: Evaluator, goal: NumberGoal, schema: Schema
) -> dict[str, Any]:
    data, rows, combiner = evaluator.cache.data, evaluator.rows, evaluator.combiner
    said, line = combiner.probabilities(tree).astype(float), None
    if evaluator.calibrates:
        least = goal.target.least
        floor = None if least is None else Link.of("plain", data.y, least).low
        if goal.minimises_squared_error:
            line = fit_line(said[:, 0], rows.y, rows.loss_weights, floor)
        else:
            line = best_line(lambda one: evaluator.score_probabilities(one.apply(said)), floor)
        said = line.apply(said)
    clues = residual_features(
        schema.without_slots(data.X[rows.positions]), said[:, 0], combiner, tree
    )
    misses = goal.target.distances(rows.y, said[:, 0])
    intervals = fit_intervals(clues, misses, rows.loss_weights, goal.coverage, data.seed)
    return {"calibration": line, "intervals": intervals}
