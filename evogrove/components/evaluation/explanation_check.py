"""Whether an approved explanation still holds on new rows."""

from dataclasses import dataclass

import pandas as pd

from evogrove.components.surrogates.assessment.fidelity import Fidelity, measure, of_majority
from evogrove.components.surrogates.assessment.tables import rule_table
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.subject import Reply


@dataclass(frozen=True)
class Upkeep:
    """`rules` has each one's share of the rows and its fidelity, then and now."""

    approved: float
    fidelity: Fidelity
    beats_majority: bool
    of_classes: bool
    rules: pd.DataFrame

    @property
    def sentence(self) -> str:
        now = self.fidelity
        text = (
            f"The explanation's fidelity is {now.overall:.3f} on these rows, and was "
            f"{self.approved:.3f} when it was made."
        )
        if self.of_classes:
            text += f" Its weakest class now has {now.weakest:.3f}."
        return text + " It does no better than one answer for all." * (not self.beats_majority)


def upkeep(
    tree: Surrogate, frame: pd.DataFrame, reply: Reply, approved: float, then: pd.DataFrame
) -> Upkeep:
    """`then` has the rules' `rows` and `fidelity` on the rows that it was approved on."""
    target, leaf = tree.target, tree.leaf_of(frame)
    wanted = target.encode(tree.subject.answers(reply))
    fidelity = measure(target, wanted, target.encode(tree.leaf_predictions)[leaf])
    now = rule_table(tree, leaf, wanted)
    rules = now[["rule", "condition", "prediction"]].assign(
        share_then=then.rows / then.rows.sum(),
        share_now=now.rows / len(frame),
        fidelity_then=then.get("fidelity"),
        fidelity_now=now.fidelity,
    )
    beats = fidelity.overall == 1 or fidelity.beats(of_majority(target, wanted))
    return Upkeep(approved, fidelity, beats, tree.classes is not None, rules)
