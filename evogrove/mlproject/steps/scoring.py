"""Turns some rows into the output of `predict`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.targets.decision import Decision
from evogrove.components.targets.positive_class import positive_class, unknown_positive_class
from evogrove.components.targets.target import Classes
from evogrove.mlproject.steps.reasons import RowExplainer
from evogrove.mlproject.steps.served import MODEL_URI, PREDICTION, SCORED_AT
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.packaging.pyfunc import answer
from evogrove.tracking.progress import say

Decide = Callable[[pd.DataFrame], np.ndarray]
_PROBED_ROWS = 1000


class Scored(NamedTuple):
    """The output for some rows, with counts of what is odd about them."""

    table: pd.DataFrame
    warned: int
    trained_on: float
    unseen: UnseenCategories


@dataclass(frozen=True, eq=False)
class RowScorer:
    """Asks the model at `model_uri` about the columns `features`, for the outputs that are wanted.

    `decide` is the job's own threshold, if it has one. `new_names` are for the kept columns that
    are named like an output.
    """

    box: BlackBox
    features: list[str]
    probabilities: bool
    intervals: bool
    rules: bool
    decide: Decide | None
    explainer: RowExplainer
    model_uri: str
    scored_at: str
    new_names: dict[str, str]

    def score(self, chunk: pd.DataFrame, copies: pd.DataFrame) -> Scored:
        box, rows = self.box, chunk.reindex(columns=self.features).reset_index(drop=True)
        needs_shares = self.probabilities or self.decide is not None
        found = box.predict_all(rows, values_only=not (needs_shares or self.intervals))
        if self.probabilities and found.probabilities is None:
            raise InputError("This model gives no probabilities. Leave out `probabilities`.")
        shares = pd.DataFrame(found.probabilities).reset_index(drop=True)
        parts = [pd.DataFrame({PREDICTION: self.decide(shares) if self.decide else found.values})]
        if self.rules and box.own:
            parts = [answer(box.own, rows, "predict_rule")]
        if self.intervals:
            parts.append(pd.DataFrame(found.intervals, columns=["lower", "upper"]))
        if self.probabilities:
            parts.append(shares.add_prefix("probability_"))
        parts += self.explainer.columns(rows, parts[0][PREDICTION].to_numpy())
        warnings = list(map(" ".join, box.warnings(rows)))
        constants = {MODEL_URI: self.model_uri, SCORED_AT: self.scored_at}
        kept = copies.reset_index(drop=True).rename(columns=self.new_names)
        answers = pd.concat(parts, axis="columns").assign(warnings=warnings, **constants)
        seen = box.trained_on(rows.iloc[:: max(1, len(rows) // _PROBED_ROWS)])
        return Scored(
            pd.concat([kept, answers], axis="columns"),
            len(rows) - warnings.count(""),
            0.0 if seen is None else float(seen.mean() * len(rows)),
            UnseenCategories(box.known_columns).count(rows),
        )


def thresholded(box: BlackBox, rows: pd.DataFrame, named: str | None, threshold: float) -> Decide:
    """Make the function from a model's probabilities to its labels under another threshold."""
    if (shares := box.predict_all(rows).probabilities) is None:
        raise InputError("This model gives no probabilities. Leave out `threshold`.")
    target = Classes(shares.columns.sort_values().to_numpy())
    positive = positive_class(target, named=named)
    decision = Decision(positive.code).at(threshold, target.names)
    if not positive.reason:
        raise unknown_positive_class(target, "the threshold")
    say(f"This run {decision.words(target.names)}.")
    return lambda shares: target.decode(
        decision.apply(shares.reindex(columns=target.labels).to_numpy())
    )


def make_way(kept: list[str], outputs: list[str]) -> dict[str, str]:
    """Find a new name for each kept column that is named like an output, and tell the user."""
    new_names: dict[str, str] = {}
    for name in kept:
        if name in outputs:
            new_name = f"input_{name}"
            while new_name in (*kept, *outputs, *new_names.values()):
                new_name = f"input_{new_name}"
            new_names[name] = new_name
            say(f"The kept column {name!r} is written as {new_name!r}, as an output has its name.")
    return new_names
