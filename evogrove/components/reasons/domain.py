"""Summarises the values that each column takes, without revealing any single row's value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.reasons.indicators import Indicators, find_indicators
from evogrove.components.tables.parsing.cells import MIN_ROWS_TO_NAME
from evogrove.components.tables.schema import Column, Schema

_NEARBY_ROWS = 2 * MIN_ROWS_TO_NAME
"""Density is measured over this many rows, and a stretch of rare values needs as many."""
_SURVEYED_ROWS, _MAX_STRETCHES, _MAX_DECIMALS = 20_000, 250, 6


class Stretch(NamedTuple):
    """The multiples of `step` from `low` to `high`, or all such numbers if the step is 0.

    The ends are the same for a value that stands alone, such as a special code.
    """

    low: float
    high: float
    step: float = 0


@dataclass(frozen=True)
class Domain:
    """Each column's numbers or category codes, in order, and the sets of indicator columns."""

    values: dict[str, list[Stretch]]
    indicators: list[Indicators]

    def to_dict(self) -> dict[str, Any]:
        return {
            "values": self.values,
            "indicators": [each._asdict() for each in self.indicators],
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Domain":
        values = {name: [Stretch(*x) for x in each] for name, each in stored["values"].items()}
        return cls(values, [Indicators(**each) for each in stored["indicators"]])


def domain_of(schema: Schema, rows: pd.DataFrame) -> Domain:
    """Summarise the values and the one-hot columns of raw rows."""
    rows = rows.iloc[:: math.ceil(len(rows) / _SURVEYED_ROWS)].rename(columns=str)
    columns = (column.bare for column in _with_values(schema))
    encoded = {column: column.encode(rows[column.name])[0] for column in columns}
    values = {column.name: values_of(column, cells) for column, cells in encoded.items()}
    return Domain(values, find_indicators(encoded))


def domain_of_background(schema: Schema, background: pd.DataFrame) -> Domain:
    """Estimate the domain from the synthetic background, for a model that stores none."""
    values = {}
    for column in _with_values(schema):
        cells = column.encode(background[column.name])[0]
        known = cells[~np.isnan(cells)]
        if column.kind != "number":  # categories are listed commonest first
            values[column.name] = [Stretch(0, known.max(), 1)] if (known >= 0).any() else []
        elif column.span:
            # A value that comes twice among so few quantiles is a common one.
            distinct, counts = np.unique(known, return_counts=True)
            common = values_of(column, distinct.repeat(np.where(counts > 1, 3 * counts, 1)))
            is_discrete = len(known) and (counts == 1).sum() <= len(known) / 8
            values[column.name] = common if is_discrete else _whole_span(column)
    return Domain(values, [])


def _with_values(schema: Schema) -> list[Column]:
    return [column for column in schema.used if column.kind in ("number", "category", "boolean")]


def values_of(column: Column, cells: np.ndarray) -> list[Stretch]:
    """Describe a column's encoded cells, and name no value that only a few of them have."""
    if column.kind == "number":
        return _number_values(np.sort(cells[np.isfinite(cells)])) or _whole_span(column)
    codes, counts = np.unique(cells[cells >= 0], return_counts=True)
    codes = codes[counts >= MIN_ROWS_TO_NAME]
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    return [Stretch(int(run[0]), int(run[-1]), 1) for run in runs if len(run)]


def _whole_span(column: Column) -> list[Stretch]:
    """Return a numeric column's whole range, for use when too few of its values are known."""
    return [Stretch(column.span[0], column.span[1], int(column.whole))] if column.span else []


def _number_values(ordered: np.ndarray) -> list[Stretch]:
    """Split sorted numbers into stretches, at each gap that is too wide to be due to chance."""
    if not len(ordered):
        return []
    distinct, starts, counts = np.unique(ordered, return_index=True, return_counts=True)
    step, is_common, cuts = _common_step(distinct), counts >= MIN_ROWS_TO_NAME, starts[1:]
    before = ordered[cuts - 1] - ordered[np.maximum(cuts - _NEARBY_ROWS, 0)]
    after = ordered[np.minimum(cuts + _NEARBY_ROWS, len(ordered)) - 1] - ordered[cuts]
    before[cuts < _NEARBY_ROWS] = after[cuts > len(ordered) - _NEARBY_ROWS] = np.inf
    gaps = np.diff(distinct)
    is_wide = gaps > 2 * np.minimum(before, after) + 2.5 * step
    is_hole = is_wide | ((gaps > 1.5 * step) & (is_common[:-1] | is_common[1:]))
    parts = sorted(np.split(ordered, cuts[is_hole]), key=len, reverse=True)[:_MAX_STRETCHES]
    return sorted(filter(None, map(_stretch, parts)))


def _common_step(distinct: np.ndarray) -> float:
    """Find the largest decimal of which all numbers are multiples, or else return 0."""
    for decimals in range(_MAX_DECIMALS + 1):
        scaled = distinct * 10**decimals
        if np.abs(scaled).max() > 2**53:
            break
        # The tolerance is for numbers that were once in single precision.
        if (np.abs(scaled - scaled.round()) <= np.minimum(1e-7 * np.abs(scaled), 0.01)).all():
            return float(np.gcd.reduce(scaled.round().astype(np.int64)) / 10**decimals)
    return 0


def _stretch(ordered: np.ndarray) -> Stretch | None:
    """Describe sorted numbers that have no wide gap, unless they are too few to be shown."""
    distinct, counts = np.unique(ordered, return_counts=True)
    if len(ordered) < _NEARBY_ROWS:
        commonest = float(distinct[counts.argmax()])
        return Stretch(commonest, commonest) if counts.max() >= MIN_ROWS_TO_NAME else None
    step, inner = _common_step(distinct), MIN_ROWS_TO_NAME - 1
    low = _low_end(ordered[0], ordered[inner], step)
    high = 0.0 - _low_end(-ordered[-1], -ordered[-1 - inner], step)
    return Stretch(low, high, step if low < high else 0) if low <= high else None


def _low_end(lowest: float, inner: float, step: float) -> float:
    """Return the `lowest` number if it is also an `inner` one, and else a round one up to that."""
    if lowest == inner:
        return float(lowest)
    unit = round_unit(inner - lowest)
    end = (math.floor(round(lowest / unit, 6)) + 1) * unit
    return float(multiples(np.array(end), step or unit, np.ceil if step else np.round))


def round_unit(size: float) -> float:
    """Return the largest power of ten that is at most `size`."""
    return float(10.0 ** math.floor(math.log10(size) + 1e-9))


def multiples(
    numbers: np.ndarray, step: float, rounding: Callable[..., Any] = np.round
) -> np.ndarray:
    """Round to multiples of `step`, and leave no trace of binary fractions, as 0.1 * 3 does."""
    decimals = len(np.format_float_positional(float(f"{step:.15g}")).partition(".")[2])
    return np.asarray((rounding((numbers / step).round(6)) * step).round(decimals) + 0.0)
