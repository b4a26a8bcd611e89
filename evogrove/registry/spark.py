"""Restores the time zones that MLflow's `spark_udf` drops, and keeps it from dropping columns.

This module never imports PySpark. Outside a Spark task, its functions change nothing.
"""

import inspect
import sys
from typing import Any

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.tables.schema import Column

_UDF_FUNCTION = "_predict_row_batch"
"""MLflow's private function that calls a model, and then fits its answer to `result_type`."""
_WIDE_TYPES = ("struct", "array", "map")
_SPARK_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
"""Spark's type for each NumPy dtype kind. All other kinds are strings."""


def with_session_zone(cells: pd.Series, column: Column) -> pd.Series:
    """Give Spark's timestamps their zone back, if the column had one in training.

    Spark hands a timestamp over as the time on the clock in its session's zone. That is right for
    a column that was trained on clock times, but one that was trained on instants is read as UTC.
    """
    task = _current_task()
    if task is None or not column.zoned or not pd.api.types.is_datetime64_dtype(cells):
        return cells
    zone = task.getLocalProperty("spark.sql.session.timeZone") or "tzlocal()"
    return cells.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")


def check_result_type(answer: object) -> None:
    """Refuse to give several columns to a UDF that would keep only the first, without a word."""
    if _current_task() is None or not isinstance(answer, pd.DataFrame) or answer.shape[1] < 2:
        return
    result_type = _udf_result_type()
    if result_type is None or result_type.typeName() in _WIDE_TYPES:
        return
    fields = []
    for name, dtype in answer.dtypes.items():
        quoted = str(name).replace("`", "``")
        fields.append(f"`{quoted}` {_SPARK_TYPES.get(dtype.kind, 'string')}")
    raise InputError(
        f"The answer has {len(fields)} columns, and this UDF would keep only the first. "
        f"Pass result_type={', '.join(fields)!r} to spark_udf."
    )


def _current_task() -> Any:
    """Return PySpark's `TaskContext`, or None if this is not a Spark task."""
    task_context = getattr(sys.modules.get("pyspark"), "TaskContext", None)
    return task_context.get() if task_context else None


def _udf_result_type() -> Any:
    """Return the Spark type of the calling UDF, or None. MLflow does not pass it to the model."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != _UDF_FUNCTION:
        frame = frame.f_back
    return frame.f_locals.get("result_type") if frame else None
