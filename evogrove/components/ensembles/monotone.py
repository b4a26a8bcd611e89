"""Columns against which the positive class's probability, or a number, may move only one way."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, unknown_name
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import evenly_spaced

TOLERANCE = 1e-5
"""In probability, or in standard deviations of a numeric target."""
_SIGNS = {"up": 1, "down": -1}
_SWEPT_ROWS, _STEPS = 300, 25


def checked_monotone(monotone: Any, schema: Schema, width: int) -> dict[str, str]:
    """Column names to "up" or "down"; 1 and -1 are taken for those."""
    if not monotone:
        return {}
    if not isinstance(monotone, Mapping):
        raise InputError(f"monotone must map columns to 'up' or 'down', not {monotone!r}.")
    if width > 2:
        raise InputError(
            f"Monotone columns need two classes, and there are {width}. Leave out --monotone, or "
            "merge the classes into two."
        )
    columns, checked = {column.name: column for column in schema.columns}, {}
    for name, way in monotone.items():
        if (column := columns.get(str(name))) is None:
            raise unknown_name("monotone column", name, columns)
        if column.kind == "left out":
            raise InputError(
                f"Column {name!r} is left out of the model ({column.note}). Take it out of "
                "--monotone."
            )
        if column.kind not in ("number", "boolean"):
            raise InputError(
                f"Column {name!r} is a {column.kind}, which has no up or down. Take it out of "
                "--monotone, or give it as numbers."
            )
        checked[column.name] = {1: "up", -1: "down"}.get(way, str(way).lower())
        if checked[column.name] not in _SIGNS:
            raise InputError(f"Column {name!r} may be monotone 'up' or 'down', not {way!r}.")
    return checked


def feature_signs(monotone: Mapping[str, str], schema: Schema, positive: int) -> np.ndarray | None:
    """Per feature, the way that the second class's probability, or the number, may move; or 0."""
    signs = [_SIGNS.get(monotone.get(feature.column.name, ""), 0) for feature in schema.features]
    return np.array(signs) * (1 if positive else -1) if monotone else None


def worst_reversals(model: Ensemble, frame: pd.DataFrame) -> dict[str, float]:
    """Sweep each monotone column over the rows: the furthest that a row goes the wrong way."""
    rows, reversals = frame.iloc[evenly_spaced(len(frame), _SWEPT_ROWS)], {}
    for column in model.schema.used:
        if way := model.monotone.get(column.name):
            [values] = column.encode(frame[column.name])
            known = np.r_[values[~np.isnan(values)], 0, 1]
            steps = np.unique(np.quantile(known, np.linspace(0, 1, _STEPS), method="nearest"))
            swept = rows.iloc[np.tile(np.arange(len(rows)), len(steps))].copy()
            swept[column.name] = np.repeat(steps, len(rows))
            own = model.outputs(swept)[:, model.decision.positive]
            rising = _SIGNS[way] * own.reshape(len(steps), -1)
            reversals[column.name] = float((np.maximum.accumulate(rising) - rising).max())
    return reversals
