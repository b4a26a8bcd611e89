"""Runs all the members of a vote on encoded rows, in as few array operations as it can.

With one row, the time goes into the number of NumPy calls and not into arithmetic. So all members
share one preprocessing pass, networks of one shape run as one batch, and one softmax serves all.
Scores have the shape (members, width, rows), where the width is 1 or the number of classes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from evogrove.components.runtime.formulas import FormulaProgram, Formulas
from evogrove.components.runtime.learnt import LearntTables, learnt_columns
from evogrove.components.runtime.outputs import Link, SeenClasses, softmax_of_columns
from evogrove.components.runtime.predictors import Network, NetworkBatch, Predictor
from evogrove.components.runtime.preprocessing import LARGEST_INPUT, Preprocessing

_CHUNK_CELLS = 300_000
_CHUNK_ROWS = (128, 1024)
"""Rows are run in chunks of about that many cells, within these bounds, to stay in the cache."""
_SMALL_NETWORK = 64
"""Up to this many inputs, a network's first layer costs no more than its others."""
_IS_MISSING = np.float32(-7e30)
"""A missing-value flag is computed as an indicator of this fill value."""
_NUMBER, _SQUASHED, _INDICATOR, _RAW = range(4)


@dataclass(frozen=True, eq=False)
class CompiledFit:
    """One fit of a member. A member has several if it averages its fold models.

    The rows pass through `formulas` and `learnt` (if any), `preprocessing`, `predictor` and
    `coding`. If it `takes_codes`, its preprocessing only selects columns. The `estimator`'s import
    path and `params` are kept for exported scripts, unless the predictor holds the estimator.
    """

    learnt: LearntTables | None
    preprocessing: Preprocessing
    takes_codes: bool
    predictor: Predictor
    coding: SeenClasses | Link
    estimator: str
    params: dict[str, Any]
    formulas: Formulas | None = None


class _Input(NamedTuple):
    """One preprocessed column: a feature that is imputed, and then scaled or compared."""

    kind: int
    feature: int
    fill: float = 0.0
    centre: float = 0.0
    scale: float = 1.0


class _SharedPreprocessing:
    """Computes each distinct input of the fits once. `columns` says which ones each fit reads."""

    def __init__(self, fits: Sequence[CompiledFit]) -> None:
        self._tables = list({id(fit.learnt): fit.learnt for fit in fits if fit.learnt}.values())
        self._stages = list(dict.fromkeys(fit.formulas for fit in fits if fit.formulas))
        self._formulas = FormulaProgram(self._stages) if self._stages else None
        wanted = [self._inputs_of(fit) for fit in fits]
        inputs = sorted({each for own in wanted for each in own})
        position = {each: n for n, each in enumerate(inputs)}
        self.columns = [np.array([position[each] for each in own], np.intp) for own in wanted]
        self.width = len(inputs)
        kinds, features, fills, centres, scales = np.array(inputs).T
        self._ends = np.searchsorted(kinds, [_SQUASHED, _INDICATOR, _RAW]).tolist()
        self._features = features.astype(np.intp)
        fills = np.where(kinds == _RAW, np.nan, fills)
        per_input = np.array([fills, centres, scales], np.float32)[..., None]
        self._fills, self._centres, self._scales = per_input

    def _features_of(self, fit: CompiledFit) -> np.ndarray:
        """Locate a fit's features among all: the passed ones, the learnt, and the evolved."""
        n_evolved = len(fit.formulas.expressions) if fit.formulas else 0
        n_learnt = fit.learnt.width if fit.learnt else 0
        n_passed = len(fit.preprocessing.fills) - n_evolved - n_learnt
        learnt_before = takewhile(lambda tables: tables is not fit.learnt, self._tables)
        evolved_before = takewhile(lambda stage: stage is not fit.formulas, self._stages)
        first_learnt = n_passed + sum(tables.width for tables in learnt_before)
        first_evolved = n_passed + sum(tables.width for tables in self._tables)
        first_evolved += sum(len(stage.expressions) for stage in evolved_before)
        blocks = ((0, n_passed), (first_evolved, n_evolved), (first_learnt, n_learnt))
        return np.concatenate([first + np.arange(count) for first, count in blocks])

    def _inputs_of(self, fit: CompiledFit) -> list[_Input]:
        stage, features = fit.preprocessing, self._features_of(fit)

        def inputs(kind: int, at: np.ndarray, *values: np.ndarray) -> list[_Input]:
            columns = (array.tolist() for array in (features[at], *values))
            return [_Input(kind, *fields) for fields in zip(*columns, strict=True)]

        if fit.takes_codes:
            found = inputs(_RAW, np.arange(len(features)))
        else:
            numbers, indicators = stage.numbers, stage.indicator_features
            marks = np.full(len(stage.flagged), _IS_MISSING)
            kind = _SQUASHED if stage.squash else _NUMBER
            found = inputs(kind, numbers, stage.fills[numbers], stage.centre, stage.scale)
            found += inputs(_INDICATOR, indicators, stage.fills[indicators], stage.indicator_codes)
            found += inputs(_INDICATOR, stage.flagged, marks, marks)
        return [found[n] for n in stage.kept] if stage.kept.size else found

    def apply(self, X: np.ndarray) -> np.ndarray:
        """Map encoded rows to inputs of shape (inputs, rows), of which a selection is quick."""
        blocks = [X]
        if self._tables:
            blocks = [self._tables[0].passed_columns(X), *learnt_columns(self._tables, X)]
        if self._formulas:
            blocks.append(self._formulas.columns(X).T)
        if len(blocks) > 1:
            X = np.concatenate(blocks, axis=1, dtype=np.float32)
        values = X.T.take(self._features, axis=0)
        np.copyto(values, self._fills, where=np.isnan(values))
        values -= self._centres
        values /= self._scales
        numbers, squashed, indicators = self._ends
        if squashed > numbers:
            values[numbers:squashed] = np.arcsinh(values[numbers:squashed], dtype=float)
        if indicators > squashed:
            values[squashed:indicators] = values[squashed:indicators] == 0
        scaled = values[:squashed]
        np.minimum(np.maximum(scaled, -LARGEST_INPUT, out=scaled), LARGEST_INPUT, out=scaled)
        return values


class _Step(NamedTuple):
    """Computes the outputs of some fits, in shape (..., k, rows), and says where they belong.

    They are for each of the `n_classes` that the fits saw, or for all but the first.
    """

    run: Callable[[np.ndarray], np.ndarray]
    n_classes: int
    places: np.ndarray
    later_places: np.ndarray


class Program:
    """The compiled members of a model whose target has the given `width`."""

    def __init__(self, members: Sequence[Sequence[CompiledFit]], width: int) -> None:
        fits = [fit for member in members for fit in member]
        self._preprocessing = _SharedPreprocessing(fits)
        self._steps = list(_steps(fits, self._preprocessing.columns, width))
        self._averaging = np.zeros((len(members), len(fits)))
        start = 0
        for number, member in enumerate(members):
            self._averaging[number, start : start + len(member)] = 1 / len(member)
            start += len(member)
        self._links = None
        self._blank = np.full((len(fits), width, 1), -np.inf)
        if isinstance(fits[0].coding, Link):
            self._links = Link(*np.array([fit.coding for fit in fits]).T[:, :, None, None])
        else:
            for blank, fit in zip(self._blank, fits, strict=True):
                blank[_classes_of(fit)] = 0
        cells = self._preprocessing.width + len(fits) * width
        self.chunk_rows = int(np.clip(_CHUNK_CELLS // cells, *_CHUNK_ROWS))

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Return each member's raw probabilities or numbers, for a chunk of float32 rows."""
        with np.errstate(all="ignore"):
            inputs = self._preprocessing.apply(X)
            raw = self._blank.repeat(len(X), axis=2)
            flat = raw.reshape(-1, len(X))
            for run, n_classes, places, later_places in self._steps:
                outputs = run(inputs)
                flat[places if outputs.shape[-2] == n_classes else later_places] = outputs
            scores = self._links.apply(raw) if self._links else self._probabilities(raw)
        if len(self._averaging) == len(scores):
            return scores
        return (self._averaging @ scores.reshape(len(scores), -1)).reshape(-1, *scores.shape[1:])

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Take the softmax. A fit that fails on a row gives its classes equal shares there."""
        probabilities = softmax_of_columns(logits)
        failed = np.isnan(probabilities)
        if failed.any():
            return np.where(failed, softmax_of_columns(self._blank), probabilities)
        return probabilities


def _classes_of(fit: CompiledFit) -> np.ndarray:
    return fit.coding.seen if isinstance(fit.coding, SeenClasses) else np.zeros(1, int)


def _steps(fits: Sequence[CompiledFit], columns: list[np.ndarray], width: int) -> Iterator[_Step]:
    """Make a step for each batch of like networks, and one for each other fit."""
    batches: dict[object, dict[int, Network]] = {}
    for position, fit in enumerate(fits):
        network, seen = fit.predictor, _classes_of(fit)
        if isinstance(network, Network) and not fit.preprocessing.components.size:
            # A batch pads its networks to one number of inputs, so those must be similar.
            size = max(len(network.columns), _SMALL_NETWORK).bit_length()
            shape = (size, seen.tobytes(), *map(len, network.biases))
            batches.setdefault(shape, {})[position] = network
        else:
            places = position * width + seen
            yield _Step(_runner(fit, columns[position]), len(seen), places, places[1:])
    for batch in batches.values():
        seen = _classes_of(fits[min(batch)])
        run = NetworkBatch(list(batch.values()), [columns[position] for position in batch]).outputs
        places = np.array(list(batch))[:, None] * width + seen
        yield _Step(run, len(seen), places, places[:, 1:])


def _runner(fit: CompiledFit, columns: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    outputs, stage = fit.predictor.outputs, fit.preprocessing
    if stage.components.size:
        return lambda inputs: outputs(stage.project(inputs.take(columns, axis=0).T)).T
    return lambda inputs: outputs(np.ascontiguousarray(inputs.take(columns, axis=0).T)).T
