"""A small builder for ONNX graphs, and the part that encodes raw columns."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from evogrove.components.errors import InputError
from evogrove.components.tables.cells import LARGEST_NUMBER, MISSING_TEXT
from evogrove.components.tables.schema import BOOLEAN_CODES, OTHER, Column, Schema

OPSETS = {"": 18, "ai.onnx.ml": 3}
FLOAT, DOUBLE, INT64 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64
_IR_VERSION = 9
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")


class Graph:
    """Values are named by strings; any other argument of `op` becomes a constant."""

    def __init__(self, prefix: str = "evogrove/") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def fresh_name(self) -> str:
        return next(self._names)

    def op(self, operator: str, *arguments: Any, outputs: int = 1, **attributes: Any) -> Any:
        names = [self.fresh_name() for _ in range(outputs)]
        inputs = [value if isinstance(value, str) else self.constant(value) for value in arguments]
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.fresh_name()))
        return str(self.constants[-1].name)

    def cast(self, value: str, element: int) -> Any:
        return self.op("Cast", value, to=element)

    def columns(self, matrix: str, positions: Any) -> Any:
        return self.op("Gather", matrix, np.asarray(positions, np.int64), axis=1)

    def one_hot(self, labels: str, classes: int) -> Any:
        """From labels of shape (rows, 1)."""
        return self.cast(self.op("Equal", labels, np.arange(classes)), DOUBLE)

    def softmax(self, margins: str, columns: int) -> Any:
        """A single margin is that of the second class against the first."""
        both = self.op("MatMul", margins, [[0.0, 1.0]]) if columns == 1 else margins
        return self.op("Softmax", both, axis=1)

    def embed(self, model: onnx.ModelProto, value: str, output: int) -> str:
        """Splice in another converter's graph, fed by `value`, and return one of its outputs."""
        graph = onnx.compose.add_prefix(model, self.fresh_name() + "/").graph
        self.nodes += [helper.make_node("Identity", [value], [graph.input[0].name]), *graph.node]
        self.constants += graph.initializer
        return str(graph.output[output].name)

    def model(self, outputs: Sequence[tuple[str, str, int, int]]) -> onnx.ModelProto:
        """Each output is (wanted name, value, element type, rank)."""
        taken = {spec.name for spec in self.inputs}
        nodes = list(self.nodes)
        described = []
        for name, value, element, rank in outputs:
            while name in taken:
                name += "_"
            taken.add(name)
            nodes.append(helper.make_node("Identity", [value], [name]))
            described.append(helper.make_tensor_value_info(name, element, [None] * rank))
        graph = helper.make_graph(nodes, "evogrove", self.inputs, described, self.constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="evogrove"
        )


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
        encoded.append(column.name if number else graph.cast(_codes(graph, column), DOUBLE))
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
