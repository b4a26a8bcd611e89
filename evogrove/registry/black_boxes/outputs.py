"""Turns whatever a model returns into `Predictions`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.targets.predictions import Predictions, within_0_and_1
from evogrove.components.targets.target import is_continuous
from evogrove.registry.black_boxes.class_columns import (
    ClassColumns,
    are_probabilities,
    without_prefix,
)
from evogrove.registry.explanations.errors import ClassScoresError, NeedsDataError, NotTabularError

OUTPUT_KINDS = ("auto", "labels", "probabilities", "regression")
_LABEL_NAMES = (
    "predict", "prediction", "predictions", "label", "labels", "output_label", "class",
    "predicted_label", "predicted_class",
)  # fmt: skip


def normalise(
    output: object, rows: int, kind: str = "auto", class_columns: ClassColumns | None = None
) -> Predictions:
    """Find the predictions in a model's output. `kind` is one of `OUTPUT_KINDS`."""
    table = _as_table(output, rows)
    label_columns = [name for name in table if str(name).lower() in _LABEL_NAMES]
    if not label_columns and table.shape[1] > 1:
        label_columns = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    if table.shape[1] == 1 or len(label_columns) == 1:
        name = label_columns[0] if label_columns else table.columns[0]
        rest = table.drop(columns=name)
        # Beside whole numbers, it is the other columns that hold the probabilities.
        if kind == "probabilities" and rest.shape[1] and _are_whole(table[name].to_numpy()):
            kind = "labels"
        predictions = _from_one_column(table[name], kind)
        if predictions.kind != "labels":
            return predictions
        probabilities = (class_columns or ClassColumns()).named(rest, predictions.values)
        return replace(predictions, probabilities=probabilities)
    class_scores = kind == "probabilities" or (kind == "auto" and are_probabilities(table))
    if class_scores and not label_columns:
        predictions = Predictions.from_probabilities(without_prefix(table))
        if within_0_and_1(table.to_numpy(float)):
            return predictions
        return replace(predictions, probabilities=None)
    if kind == "auto" and not label_columns:
        raise ClassScoresError(
            f"The model returns {table.shape[1]} numbers a row that do not add up to 1. If they "
            "are class scores, pass `model_output='probabilities'` or set the tag "
            "evogrove.model_output."
        )
    raise NotTabularError(
        f"The model returns {table.shape[1]} values a row, and one answer cannot be told from them."
    )


def requested_probabilities(
    output: object, labels: np.ndarray, class_columns: ClassColumns
) -> pd.DataFrame | None:
    """Find the probabilities in the reply to a request for them; None if the model ignored it."""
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


def _as_table(output: object, rows: int) -> pd.DataFrame:
    """Make a flat table of an array, a frame, a dictionary of those, or rows of records."""
    if isinstance(output, Mapping):
        parts = []
        for name, values in output.items():
            part = _as_table(values, rows)
            parts.append(part.set_axis([name], axis=1) if part.shape[1] == 1 else part)
        table = pd.concat(parts, axis=1)
    elif isinstance(output, pd.DataFrame):
        table = output
    else:
        array = np.asarray(output)
        if array.ndim not in (1, 2):
            raise NotTabularError(
                f"The model returns an array of shape {array.shape}, not one answer a row."
            )
        nested = array.ndim == 1 and len(array) and isinstance(array[0], Mapping | list)
        table = pd.DataFrame(array.tolist() if nested else array)
    if len(table) != rows:
        raise NotTabularError(f"The model returned {len(table)} answers for {rows} rows.")
    table = table.reset_index(drop=True).infer_objects()
    for name, cells in list(table.items()):
        if isinstance(cells.iloc[0], Mapping | list | np.ndarray):
            table = pd.concat([table.drop(columns=name), pd.DataFrame(cells.tolist())], axis=1)
    return table


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf" and bool((values % 1 == 0).all())


def _from_one_column(column: pd.Series, kind: str) -> Predictions:
    values = column.to_numpy()
    if kind == "auto":
        fractional = values.dtype.kind == "f" and bool((values % 1 != 0).any())
        if fractional and values.min() >= 0 and values.max() <= 1:
            raise NeedsDataError(
                "The model returns one number from 0 to 1, which may be a probability or a "
                "regression. Pass `model_output='probabilities'` or regression, or set the tag "
                "evogrove.model_output."
            )
        kind = "regression" if fractional or is_continuous(values) else "labels"
    if kind == "labels" or values.dtype.kind not in "fiu":
        whole = values.dtype.kind == "f" and _are_whole(values)
        return Predictions(values.astype(int) if whole else values, "labels")
    if kind == "probabilities":
        if not within_0_and_1(values):
            raise InputError(
                f"The model returns numbers from {values.min():.4g} to {values.max():.4g}, "
                "which are no probabilities. Pass `model_output='regression'` if they are scores."
            )
        probabilities = pd.DataFrame({0: 1 - values, 1: values})
        return Predictions((values >= 0.5).astype(int), "probabilities", probabilities)
    return Predictions(values.astype(float), "regression")
