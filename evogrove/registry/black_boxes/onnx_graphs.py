"""Reads from an ONNX graph how to feed it rows, and which class each probability belongs to."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd

from evogrove.components.tables.parsing.cells import category_text
from evogrove.registry.black_boxes.class_columns import are_probabilities, spelt_like
from evogrove.registry.black_boxes.portable.loaded import Loaded
from evogrove.registry.explanations.errors import NotTabularError

_Tensors = dict[str, Any]
_PASS_THROUGH_OPERATORS = ("Cast", "Identity", "Reshape", "Squeeze")


def wrap_graph(file: Path, run: Callable[[_Tensors], _Tensors]) -> Loaded:
    """Return a model that takes rows, given a graph's `file` and a function that runs it."""
    model = onnx.load(file, load_external_data=False)
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = {s.name: s.type.tensor_type for s in model.graph.input if s.name not in constants}
    shapes = [[dim.dim_value or None for dim in spec.shape.dim] for spec in inputs.values()]
    if any(len(shape) > 2 for shape in shapes):
        raise NotTabularError(f"The model takes tensors of shape {shapes[0]}, not a table's rows.")
    input_per_column = len(inputs) > 1 or len(shapes[0]) == 1
    classes = _class_list(model.graph)

    def predict(rows: pd.DataFrame) -> _Tensors:
        feed = {
            name: _tensor(spec, rows.iloc[:, [n]] if input_per_column else rows)
            for n, (name, spec) in enumerate(inputs.items())
        }
        return run(feed)

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame | None:
        if model.producer_name == "evogrove":
            return _exported_probabilities(predict(rows))
        return _foreign_probabilities(predict(rows), classes)

    if input_per_column:
        text = [name for name, spec in inputs.items() if spec.elem_type == onnx.TensorProto.STRING]
        return Loaded(predict, columns=list(inputs), text_columns=text, predict_proba=probabilities)
    return Loaded(predict, width=shapes[0][1] if shapes[0] else None, predict_proba=probabilities)


def _tensor(spec: onnx.TypeProto.Tensor, cells: pd.DataFrame) -> np.ndarray:
    if spec.elem_type == onnx.TensorProto.STRING:
        array = cells.map(category_text, na_action="ignore").astype(object).fillna("").to_numpy()
    else:
        array = cells.to_numpy(onnx.helper.tensor_dtype_to_np_dtype(spec.elem_type))
    return array.ravel() if len(spec.shape.dim) == 1 else array


def _exported_probabilities(outputs: _Tensors) -> pd.DataFrame | None:
    """Return the probabilities of a graph that we exported, which has one output for each class."""
    table = pd.DataFrame(outputs).drop(columns="label")
    names = spelt_like([name.removeprefix("probability_") for name in table], outputs["label"])
    return table.set_axis(names, axis="columns") if names else None


def _foreign_probabilities(
    outputs: _Tensors, classes: list[Hashable] | None
) -> pd.DataFrame | None:
    """Return the one output that holds probabilities, with the classes as column names.

    A ZipMap output names its classes. A matrix has them in the order of `classes`.
    """
    tables = [pd.DataFrame(output) for output in outputs.values() if isinstance(output, list)]
    if not tables and classes:
        matrices = [output for output in outputs.values() if output.shape[1:] == (len(classes),)]
        tables = [pd.DataFrame(matrix, columns=classes) for matrix in matrices]
    # An SVM's "probabilities" output holds margins.
    tables = [table for table in tables if are_probabilities(table)]
    return tables[0] if len(tables) == 1 else None


def _class_list(graph: onnx.GraphProto) -> list[Hashable] | None:
    """Return the list of classes from which the graph picks its first output, if it has one."""
    producers = {name: node for node in graph.node for name in node.output}
    node = producers.get(graph.output[0].name)
    while node is not None and node.op_type in _PASS_THROUGH_OPERATORS:
        node = producers.get(node.input[0])
    if node is None:
        return None
    for attribute in node.attribute:
        if attribute.name.startswith("classlabels_") and (attribute.ints or attribute.strings):
            return [*attribute.ints, *(text.decode() for text in attribute.strings)]
    if node.op_type in ("ArrayFeatureExtractor", "Gather"):
        for tensor in graph.initializer:
            if tensor.name == node.input[0] and not tensor.external_data:
                return list(onnx.numpy_helper.to_array(tensor).ravel().tolist())
    return None
