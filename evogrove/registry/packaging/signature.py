"""Lets a loaded model take rows in whatever types the caller has.

MLflow enforces the signature before a model sees its rows, and refuses int64 for double and bool
for string. Its one type that takes anything breaks CSV requests. So we cast just before that check.
"""

from collections.abc import Mapping
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PyFuncModel

from evogrove.components.tables.schema import Schema

_MARK = "casts_for_evogrove"


def cast_before_enforcement() -> None:
    """Only a model with an `evogrove_cast` method is affected. Releases share that name."""
    enforcing = PyFuncModel.predict
    if hasattr(enforcing, _MARK):
        return

    @wraps(enforcing)
    def predict(self: PyFuncModel, data: Any, params: Any = None) -> Any:
        try:
            cast = getattr(self.unwrap_python_model(), "evogrove_cast", None)
        except MlflowException:  # a model of another flavor
            cast = None
        return enforcing(self, cast(data, self.metadata) if cast else data, params)

    setattr(predict, _MARK, True)
    PyFuncModel.predict = predict


def in_signature_types(rows: Any, schema: Schema, doubles: set[str]) -> Any:
    """The `doubles` are read as in training. Other cells stay as they are, as objects."""
    if isinstance(rows, Mapping):
        rows = pd.DataFrame(rows if any(map(np.ndim, rows.values())) else [rows], dtype=object)
    elif isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows):
        rows = pd.DataFrame(rows, dtype=object)
    if not isinstance(rows, pd.DataFrame):
        return rows
    given = {str(name): values.reset_index(drop=True) for name, values in rows.items()}
    return pd.DataFrame(
        {
            column.name: column.encode(given[column.name])[0]
            if column.name in doubles
            else given[column.name].astype(object)
            for column in schema.used
            if column.name in given
        }
    )
