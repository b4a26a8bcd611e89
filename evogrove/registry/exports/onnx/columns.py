"""The part of a graph that encodes raw columns."""

from collections.abc import Iterable

import numpy as np
from onnx import TensorProto, helper

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.persistence.onnx_graph import DOUBLE, Graph
from evogrove.components.tables.parsing.cells import (
    BOOLEAN_CODES,
    LARGEST_NUMBER,
    MISSING_TEXT,
    OTHER,
)
from evogrove.components.tables.parsing.variants import usual_spellings
from evogrove.components.tables.schema import Column, Schema


def encode_columns(graph: Graph, schema: Schema, used_features: Iterable[int] | None = None) -> str:
    """Add an input of shape (rows,) for each column, and encode them as `Schema.encode` does.

    If `used_features` is given, the other features of the result may hold anything.
    """
    if used_features is None:
        used_features = range(len(schema.features))
    if texts := schema.worded_among(used_features):
        raise InputError(
            f"ONNX cannot carry the text in {quoted_list(texts)}. Use `format='python'`, or leave "
            "the words out: search with `onnx`, or name those columns in `drop`."
        )
    encoded = []
    for column in schema.used:
        if column.kind == "date":
            raise InputError(
                f"ONNX cannot read the dates in column {column.name!r}. Fit the model with that "
                "column in `drop`, or use `format='python'`."
            )
        is_number = column.kind == "number"
        element_type = DOUBLE if is_number else TensorProto.STRING
        graph.inputs.append(helper.make_tensor_value_info(column.name, element_type, [None]))
        values = column.name if is_number else graph.doubles(_category_codes(graph, column))
        encoded += [values] * column.width
    # Concatenating end to end and reshaping takes three nodes, however many columns there are.
    joined = graph.op("Concat", *encoded, axis=0)
    X = graph.op("Transpose", graph.op("Reshape", joined, [len(encoded), -1]))
    return graph.op("Where", graph.op("LessOrEqual", graph.op("Abs", X), LARGEST_NUMBER), X, np.nan)


def _category_codes(graph: Graph, column: Column) -> str:
    # ONNX Runtime spells Python's None as "None".
    codes: dict[str, float] = dict.fromkeys([*sorted(MISSING_TEXT), "None"], np.nan)
    # A graph cannot normalise text, so its look-up table lists each category's usual spellings.
    for text in (*column.categories, *column.variants, *BOOLEAN_CODES):
        for spelling in usual_spellings(text):
            if (code := column.code(spelling)) >= 0:
                codes[spelling] = code
    return graph.op(
        "LabelEncoder",
        column.name,
        keys_strings=list(codes),
        values_floats=list(map(float, codes.values())),
        default_float=float(OTHER),
    )
