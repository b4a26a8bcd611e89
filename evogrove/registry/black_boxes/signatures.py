"""Reads a model's signature, and casts rows to it."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.types import DataType, Schema

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import BOOLEAN_CODES, category_text, folded
from evogrove.components.tables.parsing.numbers import read_numbers
from evogrove.registry.explanations.obstacles import NotTabularError


def check_tabular(inputs: Schema | None) -> None:
    for spec in inputs.inputs if inputs else ():
        if inputs and inputs.is_tensor_spec():
            if len(spec.shape) > 2 or (len(inputs.inputs) > 1 and spec.shape[1:] not in ((), (1,))):
                raise NotTabularError(
                    f"The model takes tensors of shape {spec.shape}, not a table's rows."
                )
        elif not isinstance(spec.type, DataType) or spec.type == DataType.binary:
            raise NotTabularError(
                f"The model's input {spec.name!r} is of type {spec.type}, not a table's cell."
            )
    if (
        inputs
        and not inputs.has_input_names()
        and len(inputs.inputs) == 1
        and inputs.inputs[0].type == DataType.string
    ):
        raise NotTabularError("The model takes free text, not a table's rows.")


def column_names(inputs: Schema | None) -> list[str] | None:
    if not inputs or not inputs.has_input_names() or _is_one_matrix(inputs):
        return None
    names = inputs.input_names()
    return None if all(isinstance(name, int) for name in names) else list(map(str, names))


def column_count(inputs: Schema | None) -> int | None:
    if inputs and _is_one_matrix(inputs):
        return int(width) if (width := inputs.inputs[0].shape[1]) > 0 else None
    return len(inputs.inputs) if inputs else None


def text_columns(inputs: Schema | None) -> list[str]:
    return [
        str(spec.name)
        for spec in (inputs.inputs if inputs else ())
        if spec.name and spec.type == DataType.string
    ]


def date_positions(inputs: Schema | None) -> list[int]:
    specs = enumerate(inputs.inputs if inputs and not inputs.is_tensor_spec() else ())
    return [position for position, spec in specs if spec.type == DataType.datetime]


def cast_cells(rows: pd.DataFrame, inputs: Schema | None) -> pd.DataFrame:
    """`rows` has the signature's columns, in its order, and its dates already read."""
    if not inputs or inputs.is_tensor_spec() or len(inputs.inputs) != rows.shape[1]:
        return rows
    return pd.DataFrame(
        {
            name: _cast(values, spec.type)
            for (name, values), spec in zip(rows.items(), inputs.inputs, strict=True)
        }
    )


def in_signature_form(rows: pd.DataFrame, inputs: Schema | None) -> Any:
    if inputs and _is_one_matrix(inputs):
        return rows.to_numpy(inputs.inputs[0].type)
    if inputs and inputs.is_tensor_spec():
        columns = zip(inputs.inputs, rows.items(), strict=True)
        arrays = {
            spec.name: values.to_numpy(spec.type).reshape(-1, *spec.shape[1:])
            for spec, (_, values) in columns
        }
        return arrays if inputs.has_input_names() else arrays[None]
    return (
        rows.set_axis(inputs.input_names(), axis="columns")
        if inputs and len(inputs.inputs) == rows.shape[1]
        else rows
    )


def _is_one_matrix(inputs: Schema) -> bool:
    return bool(
        inputs.is_tensor_spec() and len(inputs.inputs) == 1 and len(inputs.inputs[0].shape) == 2
    )


def _cast(values: pd.Series, kind: DataType) -> pd.Series:
    try:
        if kind == DataType.string:
            return (
                values.astype(object)
                .map(
                    lambda value: value if isinstance(value, str) else category_text(value),
                    na_action="ignore",
                )
                .astype(object)
            )
        if kind == DataType.boolean:
            truth = values.astype(object).map(
                lambda value: bool(BOOLEAN_CODES[folded(category_text(value))]), na_action="ignore"
            )
            return truth.astype(object if truth.hasnans else bool)
        if kind == DataType.datetime:
            return values
        exact = pd.api.types.is_integer_dtype(values)
        numbers = values if exact else pd.Series(read_numbers(values), values.index)
        return (numbers.round() if np.dtype(kind.to_numpy()).kind == "i" else numbers).astype(
            kind.to_numpy()
        )
    except InputError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"Column {values.name!r} does not fit the type {kind.name} in the model's signature: "
            f"{error}. Correct it, or leave out those rows."
        ) from error
