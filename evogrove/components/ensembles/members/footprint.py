"""Measures what a model or one member costs to serve: its time for one row, and its stored size."""

import pickle
import statistics
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from evogrove.components.ensembles import storage
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.members.fitted import FittedMember
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.outputs import SeenClasses
from evogrove.components.runtime.predictors import Predictor
from evogrove.components.runtime.program import CompiledFit, Program
from evogrove.components.tables.splitting import evenly_spaced

T = TypeVar("T")
_TIMED_ROWS = 9
_TIMED_TREES = 128
"""A larger booster or forest is measured at about this many trees, and its cost extrapolated."""
_COMPRESSED_BYTES = 200_000
_STEP_MS = 0.006
"""The time that a model spends on each member besides its prediction."""


class Footprint(NamedTuple):
    latency_ms: float = 0.0
    size_mb: float = 0.0


def row_latency_ms(model: Ensemble, frame: pd.DataFrame, passes: int = 1) -> float:
    """Time `predict_row` on some of the rows, and give the median."""
    records = frame.iloc[evenly_spaced(len(frame), _TIMED_ROWS)].to_dict("records")
    with encoder.forgetting() if (encoder := model.schema.encoder) else nullcontext():
        return _median_ms(model.predict_row, records * passes)


def model_mb(model: Ensemble) -> float:
    """Give the size of the model's own files, in millions of bytes."""
    return sum(map(len, storage.to_files(model).values())) / 1e6


def member_footprints(
    at_size: Callable[[int], FittedMember],
    step: Step,
    sizes: Sequence[int],
    X: np.ndarray,
    copies: int,
) -> list[Footprint]:
    """Estimate what a member adds to a model, at each of its `sizes`.

    `at_size` gives the fitted member, `X` holds some encoded rows, and `copies` is the number of
    fold models that the member would average.
    """

    def measured(size: int) -> np.ndarray:
        fitted = at_size(size)
        fit = fitted.compiled(step, fitted.learnt and fitted.learnt.tables)
        return np.array([_added_ms(fit, copies, X), copies * _compressed_mb(fit.predictor)])

    if not sizes[0] or not learner_of(step).size_counts_trees:
        return [Footprint(*measured(sizes[-1]).tolist())] * len(sizes)
    coding = at_size(1).coding
    outputs = len(coding.seen) if isinstance(coding, SeenClasses) else 1
    timed = int(np.clip(sizes[-1], 2, max(4, _TIMED_TREES // max(1, outputs - 1))))
    first = measured(1)
    growth = np.maximum(measured(timed) - first, 0) / (timed - 1)
    return [Footprint(*(first + growth * (size - 1)).tolist()) for size in sizes]


def _added_ms(fit: CompiledFit, copies: int, X: np.ndarray) -> float:
    """Time a member, less the time of its preprocessing and its coding, which members share."""
    width = fit.coding.n_classes if isinstance(fit.coding, SeenClasses) else 1
    rows = list(X[evenly_spaced(len(X), _TIMED_ROWS), None])
    whole = _median_ms(Program([[fit] * copies], width).scores, rows)
    shared = _median_ms(Program([[replace(fit, predictor=_Nothing())]], width).scores, rows)
    return max(whole - shared, 0) + _STEP_MS


class _Nothing(Predictor):
    def outputs(self, X: np.ndarray) -> np.ndarray:
        return X[:, :1]


def _compressed_mb(predictor: Predictor) -> float:
    content = pickle.dumps(predictor)
    blocks = np.linspace(0, len(content), 20, endpoint=False, dtype=int)
    length = min(_COMPRESSED_BYTES, len(content)) // len(blocks)
    sample = b"".join(content[start : start + length] for start in blocks)
    return len(zlib.compress(sample, 1)) / len(sample) * len(content) / 1e6


def _median_ms(call: Callable[[T], object], arguments: Sequence[T]) -> float:
    call(arguments[0])  # the first call compiles
    seconds = []
    for argument in arguments:
        started = time.perf_counter()
        call(argument)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)
