"""A small builder for ONNX graphs. Learners get one as an argument, and never import ONNX."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

_OPSETS = {"": 18, "ai.onnx.ml": 3}
FLOAT, DOUBLE, INT64 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64
_IR_VERSION = 9
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")


class Graph:
    """An ONNX graph under construction. Its methods take and return the names of values."""

    opsets = _OPSETS

    def __init__(self, prefix: str = "evogrove/") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def fresh_name(self) -> str:
        return next(self._names)

    def op(self, operator: str, *arguments: ArrayLike, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, and return its output's name, or a list of names for several `outputs`.

        An argument that is not a name becomes a constant.
        """
        names = [self.fresh_name() for _ in range(outputs)]
        inputs = [value if isinstance(value, str) else self.constant(value) for value in arguments]
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value: ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.fresh_name()))
        return str(self.constants[-1].name)

    def floats(self, value: str) -> str:
        return self.op("Cast", value, to=FLOAT)

    def doubles(self, value: str) -> str:
        return self.op("Cast", value, to=DOUBLE)

    def integers(self, value: str) -> str:
        return self.op("Cast", value, to=INT64)

    def affine(self, X: str, matrix: ArrayLike, offset: ArrayLike) -> str:
        product = self.op("MatMul", X, np.asarray(matrix, float))
        return self.op("Add", product, np.asarray(offset, float))

    def each_row(self, X: str, step: Callable[["Graph", str], str]) -> str:
        """Apply `step` to one row of floats at a time, so that memory does not grow with them."""
        body = Graph(self.fresh_name() + "/")
        row = body.fresh_name()
        inputs = [helper.make_tensor_value_info(row, FLOAT, [None])]
        outputs = [helper.make_tensor_value_info(step(body, row), FLOAT, [None])]
        loop = helper.make_graph(body.nodes, "row", inputs, outputs, body.constants)
        return self.op("Scan", X, body=loop, num_scan_inputs=1)

    def columns(self, matrix: str, positions: ArrayLike) -> str:
        return self.op("Gather", matrix, np.asarray(positions, np.int64), axis=1)

    def one_hot(self, labels: str, classes: int) -> str:
        """Encode labels of shape (rows, 1) as doubles of shape (rows, classes)."""
        return self.doubles(self.op("Equal", labels, np.arange(classes)))

    def softmax(self, margins: str, log_odds: bool) -> str:
        """Turn margins into probabilities. With `log_odds`, they are the second class's."""
        both = self.op("MatMul", margins, [[0.0, 1.0]]) if log_odds else margins
        return self.op("Softmax", both, axis=1)

    def embed(self, model: onnx.ModelProto, value: str, output: int) -> str:
        """Splice in another converter's graph, fed by `value`, and return one of its outputs."""
        graph = onnx.compose.add_prefix(model, self.fresh_name() + "/").graph
        self.nodes += [helper.make_node("Identity", [value], [graph.input[0].name]), *graph.node]
        self.constants += graph.initializer
        return str(graph.output[output].name)

    def model(self, outputs: Sequence[tuple[str, str, int, int]]) -> onnx.ModelProto:
        """Finish the graph. Each output is (preferred name, value, element type, rank)."""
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
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="evogrove"
        )
