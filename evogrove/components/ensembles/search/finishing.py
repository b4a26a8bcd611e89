"""From a search's best tree to a model: refit it, calibrate it and choose its decision."""

from collections.abc import Mapping
from dataclasses import replace

from evogrove.components.budget import Budget
from evogrove.components.ensembles.calibration import fit_final_calibration
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.members.refit import refit
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.tree import Member, Tree, Vote
from evogrove.components.reasons.background import made_up_rows
from evogrove.components.tables.schema import Schema


def finish(
    tree: Tree | None,
    evaluator: Evaluator,
    budget: Budget,
    schema: Schema,
    monotone: Mapping[str, str] | None = None,
) -> Ensemble:
    cache, goal, rows = evaluator.cache, evaluator.goal, evaluator.rows
    data = cache.data
    tree, fitted, training_rows = refit(tree, cache, budget)
    calibration, decision = None, goal.given
    if evaluator.calibrates:
        shares = evaluator.ballot.probabilities(tree)
        additive = isinstance(tree, Member) and learner_of(tree.classifier).additive
        calibration = fit_final_calibration(
            shares, rows.y, rows.loss_weights, isinstance(tree, Vote), additive
        )
        decision = goal.choose(calibration.apply(shares), rows.y, rows.loss_weights)
    model = Ensemble(
        schema=schema,
        target=data.target,
        class_shares=data.class_shares,
        tree=tree,
        fitted=fitted,
        calibrations={member: cache[member].calibration for member in fitted},
        training_rows=training_rows,
        calibration=calibration,
        decision=decision,
        monotone=dict(monotone or {}),
        class_weights=data.class_weights,
    )
    typical = made_up_rows(schema, data.X, lambda t: model.predict_proba(t) - model.class_shares)
    return replace(model, background=typical)


def validation_score(model: Ensemble, evaluator: Evaluator) -> float:
    """The metric on the out-of-fold predictions, through all of the model's stages."""
    probabilities = model.calibrated(evaluator.ballot.probabilities(model.tree))
    rows, labels = evaluator.rows, model.decision.apply(probabilities)
    return evaluator.goal.metric(rows.y, labels, probabilities, rows.weights)
