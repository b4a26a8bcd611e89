"""Lets skops store objects that hold data frames, or dictionaries with keys that JSON lacks."""

import copyreg
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
import pandas as pd


class PlainState:
    """A mixin whose `__getstate__`, which skops calls, packs such attributes into plain types.

    Pickling and copying need no packing, so `__reduce_ex__` bypasses it. Cached properties are
    left out of both.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {name: _packed(value) for name, value in _uncached(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _unpacked(value) for name, value in state.items()})

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), _uncached(self)  # type: ignore[attr-defined]


def _uncached(owner: object) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(owner).items()
        if not isinstance(getattr(type(owner), name, None), cached_property)
    }


class _Pairs(NamedTuple):
    """A dictionary as a list of its items."""

    items: list[tuple[Any, Any]]


class _Table(NamedTuple):
    """A data frame in Arrow's format, with its `object` columns as lists: they may mix types."""

    labels: list[Any]
    arrow: bytes
    objects: dict[str, list[Any]]


def _packed(value: object) -> object:
    if isinstance(value, dict) and any(type(key) not in (str, int) for key in value):
        return _Pairs(list(value.items()))
    if not isinstance(value, pd.DataFrame):
        return value
    import pyarrow

    table = value.set_axis(list(map(str, range(value.shape[1]))), axis="columns")
    objects = {name: cells.tolist() for name, cells in table.items() if cells.dtype == object}
    typed = table.assign(**dict.fromkeys(objects, 0))
    return _Table(list(value.columns), pyarrow.serialize_pandas(typed).to_pybytes(), objects)


def _unpacked(value: object) -> object:
    if isinstance(value, _Pairs):
        return dict(value.items)
    if not isinstance(value, _Table):
        return value
    import pyarrow

    table = pyarrow.deserialize_pandas(value.arrow)
    for name, cells in value.objects.items():
        table[name] = pd.Series(np.fromiter(cells, object), table.index, object)
    return table.set_axis(value.labels, axis="columns")
