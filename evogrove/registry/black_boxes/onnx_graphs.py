"""Reads from an ONNX graph how to feed it rows, and which class each probability is of."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd

from evogrove.components.tables.parsing.cells import category_text
from evogrove.registry.black_boxes.class_columns import are_probabilities, spelt_like
from evogrove.registry.black_boxes.portable.loaded import Loaded
from evogrove.registry.explanations.obstacles import NotTabularError

_Tensors = dict[str, Any]
_KEEP_VALUES = ("Cast", "Identity", "Reshape", "Squeeze")


def on_rows(file: Path, run: Callable[[_Tensors], _Tensors]) -> Loaded:
    """`run` runs the graph in `file`."""
    model = onnx.load(file, load_external_data=False)
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = {s.name: s.type.tensor_type for s in model.graph.input if s.name not in constants}
    shapes = [[dim.dim_value or None for dim in spec.shape.dim] for spec in inputs.values()]
    if any(len(shape) > 2 for shape in shapes):
        raise NotTabularError(f"The model takes tensors of shape {shapes[0]}, not a table's rows.")
    by_column = len(inputs) > 1 or len(shapes[0]) == 1
    classes, ours = _classes(model.graph), model.producer_name == "evogrove"

    def predict(rows: pd.DataFrame) -> _Tensors:
        return run(
            {
                name: _tensor(spec, rows.iloc[:, [n]] if by_column else rows)
                for n, (name, spec) in enumerate(inputs.items())
            }
        )

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame | None:
        return _exported_shares(predict(rows)) if ours else _shares(predict(rows), classes)

    if by_column:
        text = [name for name, spec in inputs.items() if spec.elem_type == onnx.TensorProto.STRING]
        return Loaded(predict, columns=list(inputs), text_columns=text, predict_proba=probabilities)
    return Loaded(predict, width=shapes[0][1] if shapes[0] else None, predict_proba=probabilities)


def _tensor(spec: Any, cells: pd.DataFrame) -> np.ndarray:
    array: np.ndarray = (
        cells.map(category_text, na_action="ignore").astype(object).fillna("").to_numpy()
        if spec.elem_type == onnx.TensorProto.STRING
        else cells.to_numpy(onnx.helper.tensor_dtype_to_np_dtype(spec.elem_type))
    )
    return array.ravel() if len(spec.shape.dim) == 1 else array


def _exported_shares(outputs: _Tensors) -> pd.DataFrame | None:
    table = pd.DataFrame(outputs).drop(columns="label")
    names = spelt_like([name.removeprefix("probability_") for name in table], outputs["label"])
    return table.set_axis(names, axis="columns") if names else None


def _shares(outputs: _Tensors, classes: list[Any] | None) -> pd.DataFrame | None:
    """A ZipMap names its classes. A matrix has them in the order of the graph's own list."""
    tables = [pd.DataFrame(part) for part in outputs.values() if isinstance(part, list)] or [
        pd.DataFrame(part, columns=classes)
        for part in outputs.values()
        if classes and part.shape[1:] == (len(classes),)
    ]
    # An SVM's output of the same name holds margins.
    tables = [table for table in tables if are_probabilities(table)]
    return tables[0] if len(tables) == 1 else None


def _classes(graph: Any) -> list[Any] | None:
    """The list from which the first output's labels are picked."""
    makers = {name: node for node in graph.node for name in node.output}
    node = makers.get(graph.output[0].name)
    while node is not None and node.op_type in _KEEP_VALUES:
        node = makers.get(node.input[0])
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
