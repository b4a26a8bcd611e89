"""Converts a caller's table to a pandas frame with string column names, and back."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.limits import check_size
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.tables.parsing.cells import EXACT_IN_DOUBLES


def has_names(X: object) -> bool:
    """Return whether `X` is a data frame, of any library."""
    return isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X)


def as_frame(X: Any) -> pd.DataFrame:
    """Convert a data frame of any library, an array-like or a sparse matrix to pandas.

    An array's columns are named x0, x1 and so on. The levels of a MultiIndex are joined by "_".
    """
    if not has_names(X):
        from sklearn.utils import check_array  # a frame needs no scikit-learn

        if scipy.sparse.issparse(X):
            check_size("The matrix, with its zeros,", size=X.shape[0] * X.shape[-1] * 8)
            X = X.toarray()
        array = check_array(X, dtype=None, ensure_all_finite=False)
        return pd.DataFrame(array, columns=[f"x{n}" for n in range(array.shape[1])], copy=False)
    frame: pd.DataFrame = X if isinstance(X, pd.DataFrame) else _to_pandas(nw.from_native(X))
    names = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    frame = frame.set_axis(names, axis="columns")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"Several columns are named {quoted_list(repeated)}. Rename them.")
    return frame


def _to_pandas(frame: nw.DataFrame[Any]) -> pd.DataFrame:
    """Convert a frame, and keep as objects the columns of which floats would lose something."""
    converted = frame.to_pandas()
    for name in frame.columns:
        if _needs_objects(frame[name]):
            converted[name] = np.array(frame[name].to_list(), dtype=object)
    return converted


def _needs_objects(cells: nw.Series[Any]) -> bool:
    """Return whether a column has nulls beside long integers, or beside NaNs, which differ."""
    if not 0 < cells.null_count() < len(cells):
        return False
    if cells.dtype.is_integer():
        return bool(max(int(cells.max()), -int(cells.min())) > EXACT_IN_DOUBLES)
    return _has_nan(cells)


def _has_nan(cells: nw.Series[Any]) -> bool:
    return cells.dtype.is_float() and bool(cells.is_nan().sum())


class Form(PlainState):
    """Remembers the types of the table `X` and its columns, so that a black box gets the same."""

    # An explainer that an earlier release stored has none of these.
    _categories: pd.DataFrame | None = None
    _arrow_schema: bytes | None = None
    _columns_with_nan: tuple[str, ...] = ()

    def __init__(self, X: Any) -> None:
        self._columns = self._backend = None
        self._sparse = type(X) if scipy.sparse.issparse(X) else None
        if isinstance(X, pd.DataFrame):
            self._columns = list(X.columns)
            self._categories = as_frame(X.head(0)).select_dtypes("category").copy()
        elif has_names(X):
            frame = nw.from_native(X, eager_only=True)
            self._backend = frame.implementation.value
            self._columns_with_nan = tuple(name for name in frame.columns if _has_nan(frame[name]))
            # Arrow has no type for Python objects. Its schema carries the levels of an Enum.
            objects = [name for name, dtype in frame.schema.items() if dtype == nw.Object]
            self._arrow_schema = (
                frame.drop(objects).head(0).to_arrow().schema.serialize().to_pybytes()
            )

    def of(self, rows: pd.DataFrame) -> Any:
        """Convert `rows` to the type of table that `X` was, with its column types."""
        if self._columns is not None:
            return self._with_categories(rows).set_axis(self._columns, axis="columns")
        if self._backend:
            return nw.from_arrow(self._to_arrow(rows), backend=self._backend).to_native()
        return self._sparse(rows.to_numpy()) if self._sparse else rows.to_numpy()

    def _with_categories(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give a column its categorical type back, unless it has a value that the type lacks."""
        rows = rows.copy(deep=False)
        dtypes = {} if self._categories is None else self._categories.dtypes
        for name, dtype in dtypes.items():
            if rows[name].dropna().isin(dtype.categories).all():
                rows[name] = pd.Categorical(rows[name].astype(object), dtype=dtype)
        return rows

    def _to_arrow(self, rows: pd.DataFrame) -> pa.Table:
        stored = pa.ipc.read_schema(pa.py_buffer(self._arrow_schema)) if self._arrow_schema else ()
        known = {field.name: field for field in stored}
        fields, arrays = [], []
        for name, cells in rows.items():
            nan_is_null = name not in self._columns_with_nan
            try:
                field = known[name]
                array = _arrow_cells(cells, field.type, nan_is_null)
            except (KeyError, pa.ArrowException):
                # A value that the type cannot hold, such as 2.5 among integers, is left as it is.
                array = pa.array(cells, from_pandas=nan_is_null)
                field = pa.field(name, array.type)
            fields.append(field)
            arrays.append(array)
        return pa.table(arrays, schema=pa.schema(fields))


def _arrow_cells(cells: pd.Series, kind: pa.DataType, nan_is_null: bool) -> pa.Array:
    if pa.types.is_dictionary(kind):
        values = _arrow_cells(cells.astype(object), kind.value_type, True)
        return values.dictionary_encode().cast(kind)
    if cells.dtype == object and (pa.types.is_nested(kind) or pa.types.is_integer(kind)):
        return pa.array(cells, kind, from_pandas=True)  # Arrow cannot infer all of these types
    return pa.array(cells, from_pandas=nan_is_null).cast(kind)
