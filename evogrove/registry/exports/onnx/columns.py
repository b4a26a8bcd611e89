"""The part of a graph that encodes raw columns."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from evogrove.components.errors import InputError
from evogrove.components.onnx_graph import DOUBLE, Graph
from evogrove.components.tables.cells import LARGEST_NUMBER, MISSING_TEXT
from evogrove.components.tables.schema import BOOLEAN_CODES, OTHER, Column, Schema


def encode_columns(graph: Graph, schema: Schema) -> Any:
    """One input of shape (rows,) per column, to what `Schema.encode` gives."""
    encoded = []
    for column in schema.used:
        if column.kind == "date":
            raise InputError(
                f"ONNX cannot read the dates in column {column.name!r}. Fit the model with that "
                "column in --drop, or use --format python."
            )
        number = column.kind == "number"
        graph.inputs.append(
            helper.make_tensor_value_info(
                column.name, DOUBLE if number else TensorProto.STRING, [None]
            )
        )
        encoded.append(column.name if number else graph.doubles(_codes(graph, column)))
    # Joined end to end and then folded, which takes three nodes however many columns there are.
    X = graph.op(
        "Transpose", graph.op("Reshape", graph.op("Concat", *encoded, axis=0), [len(encoded), -1])
    )
    return graph.op("Where", graph.op("LessOrEqual", graph.op("Abs", X), LARGEST_NUMBER), X, np.nan)


def _codes(graph: Graph, column: Column) -> Any:
    # ONNX Runtime spells Python's None as "None".
    codes: dict[str, float] = dict.fromkeys([*sorted(MISSING_TEXT), "None"], np.nan)
    if column.kind == "boolean":
        codes |= {
            spelling: code
            for text, code in BOOLEAN_CODES.items()
            for spelling in (text, text.title(), text.upper())
        }
    for code, category in enumerate(column.categories):
        codes |= dict.fromkeys([category, f"{category}.0"] if column.coded else [category], code)
    return graph.op(
        "LabelEncoder",
        column.name,
        keys_strings=list(codes),
        values_floats=list(map(float, codes.values())),
        default_float=float(OTHER),
    )
