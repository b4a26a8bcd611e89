"""Converts a caller's table to a pandas frame with string column names, and back."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.limits import check_size


def has_names(X: object) -> bool:
    """Return whether `X` is a data frame, of any library."""
    return isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X)


def as_frame(X: Any) -> pd.DataFrame:
    """Convert a data frame of any library, an array-like or a sparse matrix to pandas.

    An array's columns are named x0, x1 and so on. The levels of a MultiIndex are joined by "_".
    """
    if not has_names(X):
        if sparse.issparse(X):
            check_size("The matrix, with its zeros,", size=X.shape[0] * X.shape[-1] * 8)
            X = X.toarray()
        array = check_array(X, dtype=None, ensure_all_finite=False)
        return pd.DataFrame(array, columns=[f"x{n}" for n in range(array.shape[1])], copy=False)
    frame: pd.DataFrame = X if isinstance(X, pd.DataFrame) else nw.from_native(X).to_pandas()
    names = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    frame = frame.set_axis(names, axis="columns")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"Several columns are named {quoted_list(repeated)}. Rename them.")
    return frame


class Form:
    """Remembers the type of the table `X`, so that a black box gets its rows in that type."""

    def __init__(self, X: Any) -> None:
        self._columns = list(X.columns) if isinstance(X, pd.DataFrame) else None
        is_other_frame = has_names(X) and self._columns is None
        self._backend = nw.from_native(X).implementation.value if is_other_frame else None
        self._sparse = type(X) if sparse.issparse(X) else None

    def of(self, rows: pd.DataFrame) -> Any:
        """Convert `rows` to the type of table that `X` was."""
        if self._columns is not None:
            return rows.set_axis(self._columns, axis="columns")
        if self._backend:
            return nw.from_arrow(rows.reset_index(drop=True), backend=self._backend).to_native()
        return self._sparse(rows.to_numpy()) if self._sparse else rows.to_numpy()
