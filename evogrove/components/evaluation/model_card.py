"""All that labelled rows say about a model."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from evogrove.components.evaluation.curves import Curves, curves
from evogrove.components.evaluation.error_rules import ErrorRule, find_error_rules
from evogrove.components.evaluation.scores import Scored
from evogrove.components.evaluation.slices import slice_table
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Classes


@dataclass(frozen=True)
class ModelCard:
    """`threshold` is the model's own for the positive class, if it is known."""

    scored: Scored
    curves: Curves | None
    slices: pd.DataFrame
    weak_spots: list[ErrorRule]
    threshold: float | None

    @classmethod
    def of(
        cls,
        scored: Scored,
        schema: Schema,
        frame: pd.DataFrame,
        slice_by: Iterable[str],
        threshold: float | None,
    ) -> "ModelCard":
        classes = isinstance(scored.target, Classes)
        slices = slice_table(
            frame, slice_by, scored, scored.said == scored.positive if classes else None
        )
        return cls(
            scored,
            curves(scored),
            slices,
            find_error_rules(schema, frame, scored.misses),
            threshold,
        )
