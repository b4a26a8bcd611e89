"""Checks whether an approved explanation still holds on new rows."""

from dataclasses import dataclass

import pandas as pd

from evogrove.components.surrogates.assessment.fidelity import Fidelity, measure, of_majority
from evogrove.components.surrogates.assessment.tables import rule_table
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.targets.predictions import Predictions


@dataclass(frozen=True)
class ExplanationCheck:
    """A tree's fidelity on new rows, beside the fidelity that it was `approved` with.

    `rules` has each rule's share of the rows and its fidelity, then and now.
    """

    approved: float
    fidelity: Fidelity
    beats_majority: bool
    of_classes: bool
    rules: pd.DataFrame

    @property
    def sentence(self) -> str:
        text = (
            f"The explanation's fidelity is {self.fidelity.overall:.3f} on these rows, and was "
            f"{self.approved:.3f} when it was made."
        )
        if self.of_classes:
            text += f" Its weakest class now has {self.fidelity.weakest:.3f}."
        if not self.beats_majority:
            text += " It does no better than one answer for all."
        return text


def check_explanation(
    tree: Surrogate,
    frame: pd.DataFrame,
    predictions: Predictions,
    approved: float,
    then: pd.DataFrame,
) -> ExplanationCheck:
    """Set a tree against its model's `predictions`. `then` is its table of rules when approved."""
    target, leaf = tree.target, tree.leaf_of(frame)
    y = target.encode(tree.subject.answers(predictions))
    fidelity = measure(target, y, target.encode(tree.leaf_predictions)[leaf])
    now = rule_table(tree, leaf, y)
    rules = now[["rule", "condition", "prediction"]].assign(
        share_then=then.rows / then.rows.sum(),
        share_now=now.rows / len(frame),
        fidelity_then=then.get("fidelity"),
        fidelity_now=now.fidelity,
    )
    beats = fidelity.overall == 1 or fidelity.beats(of_majority(target, y))
    return ExplanationCheck(approved, fidelity, beats, tree.classes is not None, rules)
