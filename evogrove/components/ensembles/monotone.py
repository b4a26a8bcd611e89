"""Monotone constraints: checks them, converts them for the learners, and tests a model by them.

As a constrained column rises, the model's output may only go "up" or only go "down". The output
is the positive class's probability, or the predicted number.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list, unknown_name
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import evenly_spaced

TOLERANCE = 1e-5
"""The largest reversal that counts as rounding: a probability, or in standard deviations."""
_SIGNS = {"up": 1, "down": -1}
_SWEPT_ROWS = 300
_SWEEP_STEPS = 25


def checked_monotone(monotone: object, schema: Schema, width: int) -> dict[str, str]:
    """Validate the user's constraints, and map each column to "up" (or 1) or "down" (or -1)."""
    if not monotone:
        return {}
    if not isinstance(monotone, Mapping):
        raise InputError(f"monotone must map columns to 'up' or 'down', not {monotone!r}.")
    if width > 2:
        raise InputError(
            f"Monotone columns need two classes, and there are {width}. Leave out `monotone`, or "
            "merge the classes into two."
        )
    columns = {column.name: column for column in schema.columns}
    checked = {}
    for name, direction in monotone.items():
        if (column := columns.get(str(name))) is None:
            raise unknown_name("monotone column", name, columns)
        if column.kind == "left out":
            raise InputError(
                f"Column {name!r} is left out of the model ({column.note}). Take it out of "
                "`monotone`."
            )
        if column.kind not in ("number", "boolean"):
            raise InputError(
                f"Column {name!r} is a {column.kind}, which has no up or down. Take it out of "
                "`monotone`, or give it as numbers."
            )
        checked[column.name] = {1: "up", -1: "down"}.get(direction, str(direction).lower())
        if checked[column.name] not in _SIGNS:
            raise InputError(f"Column {name!r} may be monotone 'up' or 'down', not {direction!r}.")
    return checked


def feature_signs(monotone: Mapping[str, str], schema: Schema, positive: int) -> np.ndarray | None:
    """Return 1, -1 or 0 for each feature, or None if there are no constraints.

    Learners constrain the second class, so the signs are flipped if the first is the `positive`.
    """
    if not monotone:
        return None
    by_column = {name: _SIGNS[direction] for name, direction in monotone.items()}
    signs = np.array([by_column.get(feature.column.name, 0) for feature in schema.features])
    return signs if positive else -signs


def worst_reversals(model: Ensemble, frame: pd.DataFrame) -> dict[str, float]:
    """Sweep each monotone column, and return the furthest that any row moves the wrong way."""
    rows = frame.iloc[evenly_spaced(len(frame), _SWEPT_ROWS)]
    reversals = {}
    for column in model.schema.used:
        if direction := model.monotone.get(column.name):
            [values] = column.encode(frame[column.name])
            observed = np.r_[values[~np.isnan(values)], 0, 1]
            steps = np.unique(
                np.quantile(observed, np.linspace(0, 1, _SWEEP_STEPS), method="nearest")
            )
            swept = rows.iloc[np.tile(np.arange(len(rows)), len(steps))].copy()
            swept[column.name] = np.repeat(steps, len(rows))
            output = model.outputs(swept)[:, model.decision.positive]
            signed = _SIGNS[direction] * output.reshape(len(steps), -1)
            reversals[column.name] = float((np.maximum.accumulate(signed) - signed).max())
    return reversals


def check_monotone(model: Ensemble, frame: pd.DataFrame) -> None:
    """Refuse a finished model that breaks one of its constraints on these rows."""
    broken = [name for name, size in worst_reversals(model, frame).items() if size > TOLERANCE]
    if broken:
        raise InputError(
            f"The model's {model.output_words} moves the wrong way along {quoted_list(broken)}, "
            "so a member ignores monotone constraints. Remove unusual parameters from the space."
        )
