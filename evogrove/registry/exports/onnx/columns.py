"""The part of a graph that encodes raw columns."""

from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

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
from evogrove.components.tables.schema import Column, Schema


def encode_columns(graph: Graph, schema: Schema, read: Iterable[int] | None = None) -> Any:
    """One input of shape (rows,) per column, to what `Schema.encode` gives.

    Features that are not `read`, if those are given, may hold anything.
    """
    if texts := schema.worded_among(range(len(schema.features)) if read is None else read):
        raise InputError(
            f"ONNX cannot carry the text in {quoted_list(texts)}. Use --format python, or leave the "
            "words out: search with --onnx, or name those columns in --drop."
        )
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
        encoded += [column.name if number else graph.doubles(_codes(graph, column))] * column.width
    # Joined end to end and then folded, which takes three nodes however many columns there are.
    X = graph.op(
        "Transpose", graph.op("Reshape", graph.op("Concat", *encoded, axis=0), [len(encoded), -1])
    )
    return graph.op("Where", graph.op("LessOrEqual", graph.op("Abs", X), LARGEST_NUMBER), X, np.nan)


def _codes(graph: Graph, column: Column) -> Any:
    # ONNX Runtime spells Python's None as "None".
    codes: dict[str, float] = dict.fromkeys([*sorted(MISSING_TEXT), "None"], np.nan)
    # A graph can only look texts up, so it lists the usual ways to retype them.
    for text in (*column.categories, *column.variants, *BOOLEAN_CODES):
        retyped = (text.lower(), text.upper(), text.title(), normalize("NFD", text), f"{text}.0")
        for spelling in (text, *retyped, text.lstrip("0")):
            if (code := column.code(spelling)) >= 0:
                codes[spelling] = code
    return graph.op(
        "LabelEncoder",
        column.name,
        keys_strings=list(codes),
        values_floats=list(map(float, codes.values())),
        default_float=float(OTHER),
    )
