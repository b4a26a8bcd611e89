"""Measures whether some rows are more alike than any others, in their labels or their cells."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

from evogrove.components.tables.parsing.numbers import factorize

SURE = 1e-4
"""A likeness counts if chance would give it less often than this."""
_MAX_CLASSES = 4
_MIN_COUNT = 10
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


class Likeness(NamedTuple):
    """For each signal, the `share` of its variance that groups explain, and its `p_value`."""

    share: np.ndarray
    p_value: np.ndarray

    @property
    def is_sure(self) -> bool:
        return bool(self.p_value.size and self.p_value.min() * self.p_value.size < SURE)


def likeness(signals: np.ndarray, codes: np.ndarray) -> Likeness:
    """Give the intraclass correlation of each column of `signals`, by analysis of variance."""
    codes = np.unique(codes, return_inverse=True)[1]
    rows, sizes = len(codes), np.bincount(codes)
    if not 1 < len(sizes) < rows:
        return Likeness(np.zeros(signals.shape[1]), np.ones(signals.shape[1]))
    centred = signals - signals.mean(axis=0)
    sums = sparse.csr_array((np.ones(rows), (codes, np.arange(rows)))) @ centred
    explained = (sums**2 / sizes[:, None]).sum(axis=0)
    degrees = (len(sizes) - 1, rows - len(sizes))
    within = np.maximum((centred**2).sum(axis=0) - explained, 1e-12) / degrees[1]
    ratio = explained / degrees[0] / within
    size = (rows - sizes @ sizes / rows) / degrees[0]
    return Likeness((ratio - 1) / (ratio + size - 1 + 1e-12), stats.f.sf(ratio, *degrees))


def label_signals(y: np.ndarray) -> np.ndarray:
    """Give the ranks of numbers, or an indicator for each of the commonest class codes."""
    if y.dtype.kind == "f":
        return stats.rankdata(y)[:, None] / len(y)
    counts = np.bincount(y)
    common = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MAX_CLASSES]
    return _well_spread(1.0 * (y[:, None] == common))


def cell_signals(frame: pd.DataFrame) -> np.ndarray:
    """Give each column as ranks, or as an indicator of its commonest value."""
    signals = np.empty((len(frame), frame.shape[1]))
    for position, (_, values) in enumerate(frame.items()):
        if is_numeric(values):
            signals[:, position] = stats.rankdata(np.nan_to_num(as_numbers(values))) / len(frame)
        else:
            codes = factorize(values)[0] + 1
            signals[:, position] = codes == np.bincount(codes).argmax()
    return _well_spread(signals)


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


def as_numbers(values: pd.Series) -> np.ndarray:
    return np.asarray(values.to_numpy(float, na_value=np.nan))


def words_of(name: str) -> set[str]:
    """Split a name such as orderDate or order_date."""
    return {word.lower() for word in _WORDS.findall(name)}


def _well_spread(signals: np.ndarray) -> np.ndarray:
    """Leave out signals that are the same in nearly all rows, since the test fails on those."""
    return signals[:, (signals != np.median(signals, axis=0)).sum(axis=0) >= _MIN_COUNT]
