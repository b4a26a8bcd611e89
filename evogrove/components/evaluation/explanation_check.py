"""Checks whether an approved explanation still holds on new rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from evogrove.components.base.judge import Estimate
from evogrove.components.evaluation.degradation import RATE_MARGIN, Trend, like, score_margin
from evogrove.components.surrogates.assessment.fidelity import Fidelity
from evogrove.components.surrogates.assessment.held_out import verdict_on
from evogrove.components.surrogates.assessment.standing import class_checks
from evogrove.components.surrogates.assessment.tables import typical_miss
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import rules as rules_of
from evogrove.components.targets.predictions import Predictions

_MOST_GROWTH_OF_MISS = 1.1


@dataclass(frozen=True)
class ExplanationCheck:
    """A tree's fidelity on new rows.

    `trends` set it, and that of the weakest class, beside the approved figures. `rules` has each
    rule's share of the rows and its fidelity, then and now, and `outcomes` its prediction in words.
    A tree of numbers has `misses`: how far it typically is from the model, now and then.
    If it `was_drawn` from the model, its earlier fidelity is that on made-up rows.
    """

    fidelity: Fidelity
    trends: list[Trend]
    beats_majority: bool
    rules: pd.DataFrame
    outcomes: list[str]
    misses: tuple[float, float] | None
    was_drawn: bool

    @property
    def of_classes(self) -> bool:
        return self.misses is None

    @property
    def misses_alike(self) -> bool:
        """Whether it is as near to the model as it was, so that only less spread lowered R²."""
        return self.misses is not None and self.misses[0] <= _MOST_GROWTH_OF_MISS * self.misses[1]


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
        weak_now=now.weak,
    )
    is_constant = len(set(tree.leaf_predictions.tolist())) == 1
    beats = (fidelity.overall == 1 and is_constant) or fidelity.beats(verdict.majority)
    misses = None
    if tree.classes is None:
        misses = (typical_miss(now), typical_miss(then) if "rmse" in then else math.nan)
        rules = rules.assign(rmse_then=then.get("rmse"), rmse_now=now.rmse)
    outcomes = [rule.outcome for rule in rules_of(tree)]
    return ExplanationCheck(fidelity, trends, beats, rules, outcomes, misses, was_drawn)
