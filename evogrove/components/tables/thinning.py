"""Samples a stream of rows, in one pass and in bounded memory.

Each row draws a number, and those with the lowest numbers are kept. So classes and periods keep
their shares, however the stream is sorted or cut. The rows of one group share their draw.
"""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from evogrove.components.base.limits import MAX_CLASSES
from evogrove.components.base.start_from import NONE
from evogrove.components.tables.structure.groups import likely_key

_COPIES = 10
"""A job's peak memory is at most about this many times that of its table."""
_BYTES_PER_SECOND, _LEAST_SECONDS = 12e6, 40
"""A search has no time to refit on more of a table than this."""
_PROBED_ROWS = 1000
_ROWS_OF_EACH_CLASS = 2
_SLACK = 1.2


def affordable_bytes(seconds: float | None = None) -> int:
    """Give the size of the largest table that the memory and a search's `seconds` allow."""
    memory = psutil.virtual_memory().total
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # a container's
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup", limit).read_text()))
    in_time = _BYTES_PER_SECOND * max(seconds, _LEAST_SECONDS) if seconds else np.inf
    return int(min(memory / _COPIES, in_time))


def rows_within(size: int, like: pd.DataFrame) -> int:
    """Count the rows `like` these that fit into `size` bytes, to two digits."""
    head = like.head(_PROBED_ROWS).select_dtypes(exclude=["number", "bool", "datetime"])
    lengths = [cells.astype(str).str.len().fillna(0).mean() for _, cells in head.items()]
    row = 8 * (like.shape[1] + sum(length // 16 * 2 for length in lengths))
    return max(_PROBED_ROWS, int(float(f"{size / max(row, 8):.2g}")))


class Thinning:
    """Keeps as many of the rows that are added as fit into `size` bytes.

    No class of the column `label` is lost; -1 is the last column. Whole groups are kept, of the
    `group_column` or else of a column that looks like a key, if they are many. That column is
    then its `key`. `rows` counts all that were added.
    """

    def __init__(
        self, size: int, seed: int, label: str | int | None = None, group_column: str | None = NONE
    ) -> None:
        self.size, self._seed, self._label, self._group_column = size, seed, label, group_column
        self.clear()

    def clear(self) -> None:
        self._rng = np.random.default_rng(self._seed)
        self._chunks: list[pd.DataFrame] = []
        self._draws: list[np.ndarray] = []
        self._most, self._bar = 0, np.inf
        self.key: str | None = None
        self._classes = Counter[object]()
        self.rows = 0

    def add(self, chunk: pd.DataFrame) -> None:
        self._most = self._most or rows_within(self.size, chunk)
        self._chunks.append(chunk.set_axis(pd.RangeIndex(self.rows, self.rows + len(chunk))))
        self.rows += len(chunk)
        if self.rows > self._most and not self._draws and self._group_column != NONE:
            self.key = likely_key(self._chunks, self._group_column, self._label_of(chunk))
        while self.rows > self._most and len(self._draws) < len(self._chunks):
            self._draws.append(self._draw(self._chunks[len(self._draws)]))
            self._drop_above_bar(len(self._draws) - 1)
        if sum(map(len, self._draws)) > _SLACK * self._most:
            self._lower_bar()

    def table(self) -> pd.DataFrame:
        """Give the sample in the stream's order. Its index holds the rows' positions there."""
        self._lower_bar()
        if len(self._chunks) == 1:
            return self._chunks[0]
        # A column may be empty in one chunk, and so have no type there.
        table = pd.concat(self._chunks).infer_objects()
        table.attrs = self._chunks[-1].attrs
        return table

    def _label_of(self, chunk: pd.DataFrame) -> object:
        return chunk.columns[-1] if self._label == -1 else self._label

    def _draw(self, chunk: pd.DataFrame) -> np.ndarray:
        draws = self._rng.random(len(chunk))
        if self.key:
            keys = chunk[self.key]
            if keys.dtype.kind in "iuf":  # a gap in one chunk turns its integers into floats
                keys = keys.astype(float)
            hashes = pd.util.hash_pandas_object(keys, index=False).to_numpy()
            mixed = pd.util.hash_array(hashes + np.uint64(self._seed))
            draws = np.where(keys.isna(), draws, mixed / 2**64)
        if (label := self._label_of(chunk)) in chunk and len(self._classes) <= MAX_CLASSES:
            labels = chunk[label].reset_index(drop=True)
            if labels.nunique() <= MAX_CLASSES:
                for row, value in labels.groupby(labels).head(_ROWS_OF_EACH_CLASS).items():
                    self._classes[value] += 1
                    if self._classes[value] <= _ROWS_OF_EACH_CLASS:
                        draws[row] = -1
        return draws

    def _lower_bar(self) -> None:
        if len(draws := np.concatenate([[], *self._draws])) > self._most:
            self._bar = np.partition(draws, self._most)[self._most]
            for position in range(len(self._draws)):
                self._drop_above_bar(position)

    def _drop_above_bar(self, position: int) -> None:
        if not (kept := self._draws[position] < self._bar).all():
            self._chunks[position] = self._chunks[position][kept]
            self._draws[position] = self._draws[position][kept]
