"""Makes one answer per row out of whatever a model returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.tables.labels import is_continuous
from evogrove.registry.obstacles import NeedsDataError, NotTabularError

OUTPUT_KINDS = ("auto", "labels", "probabilities", "regression")
_LABEL_NAMES = (
    "predict",
    "prediction",
    "predictions",
    "label",
    "labels",
    "output_label",
    "class",
    "predicted_label",
    "predicted_class",
)


class Answers(NamedTuple):
    """`kind` is one of `OUTPUT_KINDS`. `probabilities`, if known, has the labels as its columns."""

    values: np.ndarray
    kind: str
    probabilities: pd.DataFrame | None = None


def normalise(output: Any, rows: int, kind: str = "auto") -> Answers:
    table = _as_table(output, rows)
    named = [name for name in table if str(name).lower() in _LABEL_NAMES]
    named = named or [
        name
        for name in table
        if not pd.api.types.is_numeric_dtype(table[name]) and table.shape[1] > 1
    ]
    if table.shape[1] == 1 or len(named) == 1:
        return _one_column(
            table[named[0] if named else table.columns[0]], kind, table.drop(columns=named[:1])
        )
    if (
        kind in ("auto", "probabilities")
        and not named
        and (kind != "auto" or _are_probabilities(table))
    ):
        return Answers(
            np.array(table.columns.tolist())[table.to_numpy(float).argmax(axis=1)],
            "probabilities",
            table,
        )
    if kind == "auto" and not named:
        raise NeedsDataError(
            f"The model returns {table.shape[1]} numbers a row that do not add up to 1. If they "
            "are class scores, pass --model-output probabilities or set the tag "
            "evogrove.model_output."
        )
    raise NotTabularError(
        f"The model returns {table.shape[1]} values a row, and one answer cannot be told from them."
    )


def _as_table(output: Any, rows: int) -> pd.DataFrame:
    if isinstance(output, Mapping):
        parts = {name: _as_table(part, rows) for name, part in output.items()}
        output = pd.concat(
            [
                part.set_axis([name], axis=1) if part.shape[1] == 1 else part
                for name, part in parts.items()
            ],
            axis=1,
        )
    elif not isinstance(output, pd.DataFrame):
        array = np.asarray(output)
        if array.ndim not in (1, 2):
            raise NotTabularError(
                f"The model returns an array of shape {array.shape}, not one answer a row."
            )
        nested = (
            array.dtype == object
            and array.ndim == 1
            and len(array)
            and isinstance(array[0], Mapping | list)
        )
        output = pd.DataFrame(array.tolist() if nested else array)
    if len(output) != rows:
        raise NotTabularError(f"The model returned {len(output)} answers for {rows} rows.")
    table: pd.DataFrame = output.reset_index(drop=True).infer_objects()
    for name in [
        name for name in table if isinstance(table[name].iloc[0], Mapping | list | np.ndarray)
    ]:
        table = pd.concat([table.drop(columns=name), pd.DataFrame(table[name].tolist())], axis=1)
    return table


def _are_probabilities(table: pd.DataFrame) -> bool:
    numeric = all(pd.api.types.is_numeric_dtype(values) for _, values in table.items())
    return bool(
        table.shape[1] > 1
        and numeric
        and table.min(axis=None) >= 0
        and np.allclose(table.sum(axis=1), 1, atol=0.02)
    )


def _one_column(column: pd.Series, kind: str, rest: pd.DataFrame) -> Answers:
    values = column.to_numpy()
    if kind == "auto":
        fractional = values.dtype.kind == "f" and bool((values % 1 != 0).any())
        if fractional and values.min() >= 0 and values.max() <= 1:
            raise NeedsDataError(
                "The model returns one number from 0 to 1, which may be a probability or a "
                "regression. Pass --model-output probabilities or regression, or set the tag "
                "evogrove.model_output."
            )
        kind = "regression" if fractional or is_continuous(values) else "labels"
    if kind == "labels" or values.dtype.kind not in "fiu":
        whole = values.dtype.kind == "f" and (values % 1 == 0).all()
        return Answers(
            values.astype(int) if whole else values,
            "labels",
            rest if _are_probabilities(rest) else None,
        )
    if kind == "probabilities":
        return Answers((values >= 0.5).astype(int), kind, pd.DataFrame({0: 1 - values, 1: values}))
    return Answers(values.astype(float), kind)
