"""Checks whether an approved explanation still holds on new rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from evogrove.components.base.judge import Estimate
from evogrove.components.evaluation.degradation import RATE_MARGIN, Trend, like, score_margin
from evogrove.components.surrogates.assessment.fidelity import Fidelity
from evogrove.components.surrogates.assessment.held_out import verdict_on
from evogrove.components.surrogates.assessment.standing import class_checks
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.targets.predictions import Predictions

_MOST_GROWTH_OF_MISS = 1.1


@dataclass(frozen=True)
class ExplanationCheck:
    """A tree's fidelity on new rows.

    `trends` set it, and that of the weakest class, beside the approved figures. `rules` has each
    rule's share of the rows and its fidelity, then and now. A tree of numbers `misses_alike` if
    it is as near to the model as it was, so that only their spread can have lowered its fidelity.
    If it `was_drawn` from the model, its earlier fidelity is that on made-up rows.
    """

    fidelity: Fidelity
    trends: list[Trend]
    beats_majority: bool
    of_classes: bool
    rules: pd.DataFrame
    misses_alike: bool
    was_drawn: bool


def check_explanation(
    tree: Surrogate,
    frame: pd.DataFrame,
    predictions: Predictions,
    approved: Mapping[str, float],
    then: pd.DataFrame,
) -> ExplanationCheck:
    """Set a tree against its model's `predictions`.

    `approved` are its metrics when it was made, and `then` its table of rules.
    """
    verdict = verdict_on(tree, frame, tree.subject.answers(predictions))
    fidelity, now, was_drawn = verdict.fidelity, verdict.per_leaf, "rows" not in then
    growth = 0 if was_drawn else len(frame) / then.rows.sum()
    overall = Estimate(fidelity.overall, *verdict.interval)
    was = approved["test_fidelity"]
    trends = [Trend("fidelity", overall, like(was, overall, growth), score_margin(was))]
    if (checks := class_checks(verdict.per_class)) and "test_class_fidelity" in approved:
        weakest = Estimate(*min(checks, key=lambda check: check.high)[:3])
        earlier = like(approved["test_class_fidelity"], weakest, growth)
        trends.append(Trend("class_fidelity", weakest, earlier, RATE_MARGIN, is_rate=True))
    rules = now[["rule", "condition", "prediction"]].assign(
        share_then=None if was_drawn else then.rows / then.rows.sum(),
        share_now=now.rows / len(frame),
        fidelity_then=then.get("fidelity"),
        fidelity_now=now.fidelity,
    )
    is_constant = len(set(tree.leaf_predictions.tolist())) == 1
    beats = (fidelity.overall == 1 and is_constant) or fidelity.beats(verdict.majority)
    alike = "rmse" in then and _miss(now) <= _MOST_GROWTH_OF_MISS * _miss(then)
    return ExplanationCheck(
        fidelity, trends, beats, tree.classes is not None, rules, alike, was_drawn
    )


def _miss(rules: pd.DataFrame) -> float:
    return float((rules.rmse**2 * rules.rows).sum() / rules.rows.sum()) ** 0.5
