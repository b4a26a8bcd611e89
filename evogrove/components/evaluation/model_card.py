"""A model card: the scores, curves, slices and error rules of a model on labelled rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from evogrove.components.evaluation.curves import Curves, curves
from evogrove.components.evaluation.error_rules import ErrorRule
from evogrove.components.evaluation.scores import Scores
from evogrove.components.evaluation.slices import slice_table
from evogrove.components.targets.target import Classes


@dataclass(frozen=True)
class ModelCard:
    """A model's evaluation on labelled rows.

    `threshold` is the model's own for the positive class, if it is known. There are no
    `error_rules` if the rows lack the model's columns.
    """

    scores: Scores
    curves: Curves | None
    slices: pd.DataFrame
    error_rules: list[ErrorRule] | None
    threshold: float | None

    @classmethod
    def of(
        cls,
        scores: Scores,
        frame: pd.DataFrame,
        slice_by: Iterable[str],
        error_rules: list[ErrorRule] | None,
        threshold: float | None,
    ) -> "ModelCard":
        flagged = None
        if isinstance(scores.target, Classes):
            flagged = scores.predicted == scores.scorer.positive
        slices = slice_table(frame, slice_by, scores, flagged)
        return cls(scores, curves(scores), slices, error_rules, threshold)
