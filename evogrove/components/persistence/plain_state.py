"""Lets skops store objects that hold tables, or dictionaries with keys that JSON has not."""

import copyreg
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class PlainState:
    """skops asks `__getstate__`. Pickles and copies need no such detour, and do not take it."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: _packed(value) for name, value in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _unpacked(value) for name, value in state.items()})

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), vars(self)  # type: ignore[attr-defined]


class _Pairs(NamedTuple):
    items: list[tuple[Any, Any]]


class _Table(NamedTuple):
    """Arrow keeps each column's type, but cannot take objects of several types."""

    labels: list[Any]
    arrow: bytes
    objects: dict[str, list[Any]]


def _packed(value: Any) -> Any:
    if isinstance(value, dict) and any(type(key) not in (str, int) for key in value):
        return _Pairs(list(value.items()))
    if not isinstance(value, pd.DataFrame):
        return value
    import pyarrow

    table = value.set_axis(list(map(str, range(value.shape[1]))), axis="columns")
    objects = {name: cells.tolist() for name, cells in table.items() if cells.dtype == object}
    typed = table.assign(**dict.fromkeys(objects, 0))
    return _Table(list(value.columns), pyarrow.serialize_pandas(typed).to_pybytes(), objects)


def _unpacked(value: Any) -> Any:
    if isinstance(value, _Pairs):
        return dict(value.items)
    if not isinstance(value, _Table):
        return value
    import pyarrow

    table = pyarrow.deserialize_pandas(value.arrow)
    for name, cells in value.objects.items():
        table[name] = pd.Series(np.fromiter(cells, object), table.index, object)
    return table.set_axis(value.labels, axis="columns")
