"""The MLflow signature of our models, their input example, and the cast of rows to that signature.

MLflow enforces a signature before the model sees its rows, and refuses int64 for double and bool
for string. Its one type that takes anything breaks CSV requests. So that callers can pass whatever
types they have, we cast their rows just before MLflow's check.
"""

from collections.abc import Mapping
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.pyfunc import PyFuncModel
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec
from mlflow.types import Schema as MlflowSchema

from evogrove.components.reasons.counterfactuals import DEFAULT_COUNTERFACTUALS
from evogrove.components.reasons.wording import DEFAULT_REASONS
from evogrove.components.runtime.records import read_numbers_of
from evogrove.components.tables.schema import Column, Schema
from evogrove.registry.spark import with_session_zone

_LABEL_TYPES = {"b": DataType.boolean, "i": DataType.long, "u": DataType.long, "f": DataType.double}
"""MLflow's type for each NumPy dtype kind. Labels of any other kind are strings."""
_PATCHED_MARK = "casts_requests_for_evogrove"


OPTIONS = {
    "threshold": ("double", None),
    "reasons": ("long", DEFAULT_REASONS),
    "for_class": ("string", None),
    "supporting": ("boolean", False),
    "changeable": ("string", None),
    "counterfactuals": ("long", DEFAULT_COUNTERFACTUALS),
    "at_least": ("double", None),
    "at_most": ("double", None),
}
"""The type and the default of each param that a request may give beside `predict_method`."""


def model_signature(schema: Schema, classes: np.ndarray | None) -> ModelSignature:
    kind = "f" if classes is None else classes.dtype.kind
    output = MlflowSchema([ColSpec(_LABEL_TYPES.get(kind, DataType.string))])
    params = [ParamSpec("predict_method", "string", "predict")]
    params += [ParamSpec(name, *spec) for name, spec in OPTIONS.items()]
    return ModelSignature(input_schema(schema), output, ParamSchema(params))


def input_schema(schema: Schema) -> MlflowSchema:
    """Declare each column that the model reads as either double or string.

    Integers are double and booleans string, because MLflow's own types for them mishandle nulls.
    Numbers that were written with units or separators are strings, which double would refuse.
    """
    types = {column.name: "string" if column.takes_text else "double" for column in schema.used}
    return MlflowSchema([ColSpec(kind, name) for name, kind in types.items()])


def input_example(schema: Schema, rows: pd.DataFrame | None) -> pd.DataFrame:
    """Return one made-up row of typical values, so that a model's folder holds no real record."""
    return pd.DataFrame([{column.name: _typical_value(column, rows) for column in schema.used}])


def _typical_value(column: Column, rows: pd.DataFrame | None) -> str | float:
    if column.kind == "text":
        return "Some words."
    if column.kind == "date":
        return "2024-01-31"
    if column.kind != "number":
        return column.categories[0] or "other"
    numbers = np.zeros(1) if rows is None else column.encode(rows[column.name].head(1000))[0]
    median = np.median(np.nan_to_num(numbers))
    rounded = column.origin + float(f"{median - column.origin:.3g}")
    return f"{rounded:.0f}" if column.takes_text else rounded


def cast_before_enforcement() -> None:
    """Patch MLflow to pass a request through a model's `evogrove_request` first, if it has one.

    The patch is applied once per process and serves the models of later releases too, so neither
    the method nor `_PATCHED_MARK` can be renamed. It is on the private method that `predict` calls,
    because a pickled `model.predict` is looked up before its model is restored.
    """
    original = PyFuncModel._predict
    if hasattr(original, _PATCHED_MARK):
        return

    @wraps(original)
    def predict(
        self: PyFuncModel, data: object, params: Any = None, *more: object, **options: object
    ) -> object:
        try:
            cast = getattr(self.unwrap_python_model(), "evogrove_request", None)
        except MlflowException:  # a model of another flavor
            cast = None
        if cast:
            data, params = cast(data, params, self.metadata)
        return original(self, data, params, *more, **options)

    setattr(predict, _PATCHED_MARK, True)
    PyFuncModel._predict = predict


def cast_params(params: dict[str, Any] | None) -> dict[str, Any] | None:
    """Write `for_class` as text, which is its type in the signature whatever the labels' type."""
    if isinstance(params, dict) and params.get("for_class") is not None:
        return params | {"for_class": str(params["for_class"])}
    return params


def cast_to_signature(rows: object, schema: Schema, inputs: MlflowSchema) -> object:
    """Return the model's columns of `rows` and their index, in types that `inputs` accepts.

    Columns of type double are parsed as in training, and the others become object columns.
    A frame that has those types already is returned unchanged, as is anything but a frame, a
    mapping or a list of mappings. So no cell is parsed twice.
    """
    if isinstance(rows, Mapping):
        holds_columns = any(map(np.ndim, rows.values()))
        rows = pd.DataFrame(rows if holds_columns else [rows], dtype=object)
    elif isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows):
        rows = pd.DataFrame(rows, dtype=object)
    if not isinstance(rows, pd.DataFrame):
        return rows
    doubles = {spec.name for spec in inputs if spec.type.name == "double"}
    dtypes = dict(zip(rows.columns.tolist(), rows.dtypes.tolist(), strict=True))
    if all(_conforms(dtypes.get(column.name), column.name in doubles) for column in schema.used):
        return rows
    given = {str(name): values.reset_index(drop=True) for name, values in rows.items()}
    cast = {
        column.name: read_numbers_of(column, given[column.name])
        if column.name in doubles
        else with_session_zone(given[column.name], column).astype(object)
        for column in schema.used
        if column.name in given
    }
    return pd.DataFrame(cast, index=range(len(rows))).set_axis(rows.index)


def _conforms(dtype: object, as_double: bool) -> bool:
    if as_double:
        return dtype is np.dtype(float)
    return dtype is np.dtype(object) or isinstance(dtype, pd.StringDtype)
