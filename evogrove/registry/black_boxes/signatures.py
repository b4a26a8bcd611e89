"""Reads a foreign model's MLflow signature, and casts rows to it.

Throughout, `inputs` is the signature's input schema, or None if the model has no signature.
"""

import numpy as np
import pandas as pd
from mlflow.types import ColSpec, DataType, Schema

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import (
    BOOLEAN_CODES,
    EXACT_IN_DOUBLES,
    EXACT_IN_SINGLES,
    category_text,
    folded,
)
from evogrove.components.tables.parsing.numbers import as_texts, factorize, read_numbers
from evogrove.registry.explanations.errors import NotTabularError


def check_tabular(inputs: Schema | None) -> None:
    """Raise a NotTabularError if the model takes images, free text or the like."""
    if not inputs:
        return
    specs = inputs.inputs
    for spec in specs:
        if inputs.is_tensor_spec():
            if len(spec.shape) > 2 or (len(specs) > 1 and spec.shape[1:] not in ((), (1,))):
                raise NotTabularError(
                    f"The model takes tensors of shape {spec.shape}, not a table's rows."
                )
        elif not isinstance(spec.type, DataType) or spec.type == DataType.binary:
            raise NotTabularError(
                f"The model's input {spec.name!r} is of type {spec.type}, not a table's cell."
            )
    if not inputs.has_input_names() and len(specs) == 1 and specs[0].type == DataType.string:
        raise NotTabularError("The model takes free text, not a table's rows.")


def column_names(inputs: Schema | None) -> list[str] | None:
    if not inputs or not inputs.has_input_names() or _is_one_matrix(inputs):
        return None
    # MLflow's `input_names` would replace the name 0 with its position.
    return [str(spec.name) for spec in inputs.inputs]


def optional_columns(inputs: Schema | None) -> set[str]:
    return {str(spec.name) for spec in _columns(inputs) if not spec.required}


def column_count(inputs: Schema | None) -> int | None:
    if not inputs:
        return None
    if _is_one_matrix(inputs):
        width = int(inputs.inputs[0].shape[1])
        return width if width > 0 else None
    return len(inputs.inputs)


def text_columns(inputs: Schema | None) -> list[str]:
    named = (spec for spec in _columns(inputs) if spec.name is not None)
    return [str(spec.name) for spec in named if spec.type == DataType.string]


def positions_of(inputs: Schema | None, *kinds: str) -> list[int]:
    """List the columns whose type has one of these names, such as "long"."""
    return [n for n, spec in enumerate(_columns(inputs)) if spec.type.name in kinds]


def date_positions(inputs: Schema | None) -> list[int]:
    return positions_of(inputs, "datetime")


def cast_cells(rows: pd.DataFrame, inputs: Schema | None) -> pd.DataFrame:
    """Cast each column to its type in the signature.

    `rows` must have the signature's columns in its order, with any dates already parsed.
    """
    specs = _columns(inputs)
    if not specs or len(specs) != rows.shape[1]:
        return rows
    pairs = zip(rows.items(), specs, strict=True)
    return pd.DataFrame({name: _cast(values, spec.type) for (name, values), spec in pairs})


def in_signature_form(
    rows: pd.DataFrame, inputs: Schema | None
) -> pd.DataFrame | np.ndarray | dict[str | None, np.ndarray]:
    """Return the rows in the container that the signature asks for, under its column names."""
    if not inputs:
        return rows
    if _is_one_matrix(inputs):
        return rows.to_numpy(inputs.inputs[0].type)
    if inputs.is_tensor_spec():
        arrays = {
            spec.name: values.to_numpy(spec.type).reshape(-1, *spec.shape[1:])
            for spec, (_, values) in zip(inputs.inputs, rows.items(), strict=True)
        }
        return arrays if inputs.has_input_names() else arrays[None]
    if len(inputs.inputs) == rows.shape[1]:
        rows = rows.set_axis(range(rows.shape[1]), axis="columns")
    return with_signature_names(rows, inputs)


def with_signature_names(rows: pd.DataFrame, inputs: Schema | None) -> pd.DataFrame:
    """Name the columns exactly as the signature does, where a name may be a number."""
    if inputs and len(column_names(inputs) or ()) == rows.shape[1]:
        return rows.set_axis([spec.name for spec in inputs.inputs], axis="columns")
    return rows


def _columns(inputs: Schema | None) -> list[ColSpec]:
    """List the signature's columns. A signature of tensors has none."""
    return inputs.inputs if inputs and not inputs.is_tensor_spec() else []


def _is_one_matrix(inputs: Schema) -> bool:
    return inputs.is_tensor_spec() and len(inputs.inputs) == 1 and len(inputs.inputs[0].shape) == 2


def _refuse_rounded_codes(values: pd.Series) -> None:
    """Refuse a float that is so large that its digits may be those of a neighbouring code."""
    is_single = values.dtype.kind == "f" and getattr(values.dtype, "itemsize", 8) < 8
    limit = EXACT_IN_SINGLES if is_single else EXACT_IN_DOUBLES
    for cell in factorize(values)[1]:
        if isinstance(cell, float) and cell.is_integer() and abs(cell) >= limit:
            raise InputError(
                f"The model takes column {values.name!r} as text, and {cell!r} is a float, which "
                "may have lost the last digits of a code. Give the codes as text."
            )


def _cast(values: pd.Series, kind: DataType) -> pd.Series:
    try:
        if kind == DataType.string:
            _refuse_rounded_codes(values)
            return as_texts(values)
        if kind == DataType.boolean:
            booleans = values.astype(object).map(
                lambda value: bool(BOOLEAN_CODES[folded(category_text(value))]), na_action="ignore"
            )
            return booleans.astype(object if booleans.hasnans else bool)
        if kind == DataType.datetime:
            return values
        numbers = values
        if not pd.api.types.is_integer_dtype(values):  # large integers would lose digits as floats
            numbers = pd.Series(read_numbers(values), values.index)
        if np.dtype(kind.to_numpy()).kind == "i":
            numbers = numbers.round()
        return numbers.astype(kind.to_numpy())
    except InputError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"Column {values.name!r} does not fit the type {kind.name} in the model's signature: "
            f"{error}. Correct it, or leave out those rows."
        ) from error
