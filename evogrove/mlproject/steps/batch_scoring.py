"""Scores a whole source, in this process, on local workers or on a Dask cluster.

The rows are cut into the same slices wherever they are scored, so the output has the same digits.
"""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import cloudpickle
import pandas as pd

from evogrove.components.base.errors import InputError, cause_of
from evogrove.components.execution.factory import count_workers, open_executor
from evogrove.components.execution.ordered import in_order
from evogrove.components.io.copied_columns import with_copies
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.reading import read_chunks
from evogrove.components.io.spans import Span, parquet_spans
from evogrove.mlproject.steps.scoring import RowScorer, Scored
from evogrove.tracking.progress import note

_SLICE_ROWS, _EXPLAINED_SLICE_ROWS = 16_384, 128
_SPANS_EACH = 4


@dataclass(frozen=True, eq=False)
class Batch:
    """The rows at `path`, their `scorer`, and the columns that are `kept` in the output."""

    path: str
    options: ReadOptions
    kept: list[str]
    to_parquet: bool
    scorer: RowScorer

    def slices(self, span: Span | None) -> Iterator["_Slice"]:
        """Read a span of the source, or else all of it."""
        chunks = filter(len, read_chunks(self.path, self.options, span))
        size = _EXPLAINED_SLICE_ROWS if self.scorer.explainer.is_wanted else _SLICE_ROWS
        for chunk, copies in with_copies(chunks, self.kept, span, not self.to_parquet):
            for start in range(0, len(chunk), size):
                yield _Slice(chunk.iloc[start : start + size], copies.iloc[start : start + size])


class _Shipped:
    """A batch as it travels to a worker, which unpacks it once."""

    def __init__(self, batch: Batch) -> None:
        self._packed = cloudpickle.dumps(batch)
        self._batch: Batch | None = None

    @property
    def batch(self) -> Batch:
        self._batch = self._batch or pickle.loads(self._packed)
        return self._batch


class _Slice(NamedTuple):
    """The task of scoring rows that the job has read."""

    rows: pd.DataFrame
    copies: pd.DataFrame

    def import_libraries(self) -> None:
        """There is no clock to spare."""

    def run(self, shipped: _Shipped) -> list[Scored]:
        return [shipped.batch.scorer.score(*self)]


class _Part(NamedTuple):
    """The task of reading rows and scoring them."""

    span: Span

    def import_libraries(self) -> None:
        """There is no clock to spare."""

    def run(self, shipped: _Shipped) -> list[Scored]:
        return [shipped.batch.scorer.score(*each) for each in shipped.batch.slices(self.span)]


def score_batch(
    batch: Batch, n_jobs: int, scheduler: str | None, is_shared: bool
) -> Iterator[Scored]:
    """Yield the output in order. Workers read Parquet themselves; a cluster's if it `is_shared`."""
    spans = parquet_spans(batch.path)
    slices = chain.from_iterable(map(batch.slices, spans)) if spans else batch.slices(None)
    first = [] if scheduler else list(islice(slices, 3))
    slices, shipped = chain(first, slices), None
    if scheduler or (len(first) == 3 and count_workers(n_jobs) > 1):
        shipped = _ship(batch, is_needed=bool(scheduler))
    if shipped is None:
        yield from (batch.scorer.score(*each) for each in slices)
        return
    # An object store's client does not survive a fork, and a few large spans would idle workers.
    is_worth_it = "://" not in batch.path and len(spans) >= _SPANS_EACH * count_workers(n_jobs)
    reads_itself = spans and (is_shared if scheduler else is_worth_it)
    reads_itself = reads_itself and not batch.scorer.explainer.is_wanted
    with open_executor(shipped, n_jobs, scheduler, lambda seconds: None) as executor:
        for scored in in_order(executor, map(_Part, spans) if reads_itself else slices):
            yield from scored


def _ship(batch: Batch, is_needed: bool) -> _Shipped | None:
    try:
        return _Shipped(batch)
    except Exception as error:  # the model may hold anything, such as a pipe to its environment
        problem = f"This model cannot be sent to workers: {cause_of(error)}."
        if is_needed:
            raise InputError(f"{problem} Leave out `scheduler`.") from error
        note(f"{problem} It runs in this process.")
        return None
