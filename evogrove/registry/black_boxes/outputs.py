"""Makes one answer per row out of whatever a model returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.targets.labels import is_continuous
from evogrove.registry.black_boxes.class_columns import (
    ClassColumns,
    are_probabilities,
    without_prefix,
)
from evogrove.registry.explanations.obstacles import NeedsDataError, NotTabularError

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


def normalise(
    output: Any, rows: int, kind: str = "auto", class_columns: ClassColumns | None = None
) -> Answers:
    table = _as_table(output, rows)
    named = [name for name in table if str(name).lower() in _LABEL_NAMES]
    named = named or [
        name
        for name in table
        if not pd.api.types.is_numeric_dtype(table[name]) and table.shape[1] > 1
    ]
    if table.shape[1] == 1 or len(named) == 1:
        name = named[0] if named else table.columns[0]
        rest = table.drop(columns=name)
        # Beside whole numbers, it is the other columns that hold the probabilities.
        if kind == "probabilities" and rest.shape[1] and _are_whole(table[name].to_numpy()):
            kind = "labels"
        answers = _one_column(table[name], kind)
        if answers.kind != "labels":
            return answers
        shares = (class_columns or ClassColumns()).named(rest, answers.values)
        return answers._replace(probabilities=shares)
    if (
        kind in ("auto", "probabilities")
        and not named
        and (kind != "auto" or are_probabilities(table))
    ):
        table = without_prefix(table)
        return Answers(
            np.array(table.columns.tolist())[table.to_numpy(float).argmax(axis=1)],
            "probabilities",
            table if _within_0_and_1(table.to_numpy(float)) else None,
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


def requested_shares(
    output: Any, labels: np.ndarray, class_columns: ClassColumns
) -> pd.DataFrame | None:
    """The probabilities in a reply to a request for them, which the model may have ignored."""
    try:
        table = _as_table(output, len(labels))
    except NotTabularError:
        return None
    if table.shape[1] == 1:
        if table.iloc[:, 0].tolist() == labels.tolist() or _are_whole(table.to_numpy()):
            return None
        table = table.set_axis(["probability"], axis="columns")
    elif not are_probabilities(table):
        table = table.drop(columns=[name for name in table if str(name).lower() in _LABEL_NAMES])
    return class_columns.named(table, labels)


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


def _within_0_and_1(values: np.ndarray) -> bool:
    return bool(((values >= -1e-6) & (values <= 1 + 1e-6)).all())


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf" and bool((values % 1 == 0).all())


def _one_column(column: pd.Series, kind: str) -> Answers:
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
        whole = values.dtype.kind == "f" and _are_whole(values)
        return Answers(values.astype(int) if whole else values, "labels")
    if kind == "probabilities":
        if not _within_0_and_1(values):
            raise InputError(
                f"The model returns numbers from {values.min():.4g} to {values.max():.4g}, "
                "which are no probabilities. Pass --model-output regression to take them as scores."
            )
        return Answers((values >= 0.5).astype(int), kind, pd.DataFrame({0: 1 - values, 1: values}))
    return Answers(values.astype(float), kind)
