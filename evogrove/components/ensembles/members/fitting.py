"""The tasks that workers run: fit related members once, on a fold or on all rows."""

import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from sklearn import config_context
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils.validation import has_fit_parameter

from evogrove.components.ensembles.learners.catalogue import (
    at_size,
    build,
    learner_of,
    learner_of_fitted,
    link_kind,
    model_size,
    shared_fit,
)
from evogrove.components.ensembles.members.fitted import FittedMember, SeenClasses
from evogrove.components.ensembles.members.link import Link
from evogrove.components.ensembles.members.preparation import Preparation, fit_preparation
from evogrove.components.ensembles.members.processors import (
    rank_columns,
    shared_part,
    with_processor,
)
from evogrove.components.ensembles.tree import Member
from evogrove.components.tables.splitting import Fold, stratified_sample
from evogrove.components.target import Standardised, Target

_PREPARED_BYTES = 128 * 2**20


def _prepared_store() -> LRUCache[Any, Any]:
    return LRUCache(_PREPARED_BYTES, getsizeof=lambda value: value[-1].nbytes + 1)


@dataclass(frozen=True, eq=False)
class ValidationRows:
    """`weights` weigh the metric, and `loss_weights` the loss and the calibrations.
    `positions` are among the training rows."""

    target: Target
    positions: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    loss_weights: np.ndarray

    def loss(self, predictions: np.ndarray) -> float:
        return self.target.loss(predictions, self.y, self.loss_weights)


@dataclass(eq=False)
class TrainingData:
    """What all tasks of one search share.

    `weights` weigh the metric, `fit_weights` the fits and `loss_weights` the calibrations; they
    differ by the `class_weights`. `signs` are those of the monotone features. If `readable`, white
    boxes get only columns that a reader can follow.
    """

    X: np.ndarray
    y: np.ndarray
    target: Target
    category_counts: np.ndarray
    folds: list[Fold]
    seed: int
    weights: np.ndarray | None = None
    fit_weights: np.ndarray | None = None
    loss_weights: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    signs: np.ndarray | None = None
    readable: bool = False
    _prepared: LRUCache[Any, Any] = field(default_factory=_prepared_store, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _prepared=_prepared_store())

    @property
    def baseline(self) -> np.ndarray:
        return self.target.baseline(self.y, self.loss_weights)

    @property
    def skew(self) -> float:
        """Of a target that has a logarithm; minus infinity for classes and negative numbers."""
        if not isinstance(self.target, Standardised) or not self.target.never_negative:
            return -np.inf
        return float(np.mean((self.y - self.y.mean()) ** 3))

    def validation_rows(self, folds: Iterable[int]) -> ValidationRows:
        rows = np.concatenate([self.folds[fold][1] for fold in folds])
        return ValidationRows(
            self.target,
            rows,
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            np.ones(len(rows)) if self.loss_weights is None else self.loss_weights[rows],
        )

    def fit(self, member: Member, rows: np.ndarray, rows_name: object) -> FittedMember:
        """Fit on `rows`. Calls with the same `rows_name` share their preprocessing."""
        learner = learner_of(member.classifier)
        if learner.max_rows and len(rows) > learner.max_rows:
            rows = rows[
                stratified_sample(self.target.strata(self.y[rows]), learner.max_rows, self.seed)
            ]
        coding, constant = self._coding(member, self.y[rows])
        y = coding.encode(self.y[rows])
        preparation, X = self._prepare(member, rows, (rows_name, len(rows)))
        counts = self.category_counts
        if learner.takes_codes:
            counts = counts[preparation.kept] if preparation.kept.size else counts
        seed = zlib.crc32(repr(shared_fit(member)[0]).encode(), self.seed) % 2**31
        classifier = build(member.classifier, X, counts, seed) if np.ptp(y) else constant
        weights = None if self.fit_weights is None else self.fit_weights[rows]
        if self.signs is None or classifier is constant:
            _fit(classifier, X, y, weights)
        else:
            signs = preparation.signs(self.signs, learner.takes_codes)
            _fit(classifier.set_params(**learner.monotone_params(signs)), X, y, weights)
            while (wrong := learner.disobedient(classifier, signs)).any():
                if wrong.all():
                    classifier = _fit(constant, X, y, weights)
                    break
                kept = np.flatnonzero(~wrong)
                preparation, X, signs = preparation.keeping(kept), X[:, kept], signs[kept]
                _fit(classifier, X, y, weights)
        return FittedMember(preparation, learner.takes_codes, classifier, coding)

    def _coding(self, member: Member, y: np.ndarray) -> tuple[SeenClasses | Link, Any]:
        """Also the unfitted model that gives every row the same answer."""
        if not isinstance(self.target, Standardised):
            return SeenClasses(np.unique(y), self.target.width), DummyClassifier()
        return Link.of(link_kind(member.classifier), y, self.target.least), DummyRegressor()

    def _prepare(
        self, member: Member, rows: np.ndarray, rows_name: object
    ) -> tuple[Preparation, np.ndarray]:
        learner = learner_of(member.classifier)
        takes_codes, readable = learner.takes_codes, self.readable and learner.box == "white"
        key = (rows_name, member.impute, member.scaler, takes_codes, readable)

        def expand() -> tuple[Preparation, np.ndarray]:
            X = self.X if np.array_equal(rows, np.arange(len(self.X))) else self.X[rows]
            preparation = fit_preparation(
                X, self.category_counts, member.impute, member.scaler, readable
            )
            return preparation, X if takes_codes else preparation.apply(X)

        preparation, X = self._remembered(key, expand)
        if (processor := member.processor) is None:
            return preparation, X

        def rank() -> tuple[np.ndarray]:
            complete = np.where(np.isnan(X), preparation.fills, X) if takes_codes else X
            return (rank_columns(processor, complete, self.y[rows], self.seed),)

        [ranking] = self._remembered((*key, shared_part(processor)), rank)
        preparation = with_processor(preparation, processor, ranking)
        return preparation, X[:, preparation.kept] if takes_codes else preparation.reduce(X)

    def _remembered(self, key: object, make: Any) -> Any:
        if key in self._prepared:
            return self._prepared[key]
        value = make()
        if value[-1].nbytes < _PREPARED_BYTES:
            self._prepared[key] = value
        return value


def _fit(classifier: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Any:
    if weights is not None and has_fit_parameter(classifier, "sample_weight"):
        classifier.fit(X, y, sample_weight=weights)
    else:
        classifier.fit(X, y)
    return classifier


class FitGroup(NamedTuple):
    """Members that one fit serves: `base` at each of the rising `sizes`, or (0,) for itself."""

    base: Member
    sizes: tuple[int, ...]

    @property
    def members(self) -> list[Member]:
        return [at_size(self.base, size) for size in self.sizes]


def group_by_fit(members: Iterable[Member]) -> list[FitGroup]:
    sizes: dict[Member, set[int]] = {}
    for member in members:
        base, size = shared_fit(member)
        sizes.setdefault(base, set()).add(size)
    return [FitGroup(base, tuple(sorted(wanted))) for base, wanted in sizes.items()]


class FoldScores(NamedTuple):
    """`scores` has shape (members, validation rows, width); `size` is the largest's."""

    scores: np.ndarray
    fit_seconds: float
    size: int


class FoldFit(NamedTuple):
    group: FitGroup
    fold: int

    def run(self, data: TrainingData) -> FoldScores:
        train, validation = data.folds[self.fold]
        started = time.perf_counter()
        with config_context(assume_finite=True):
            fitted = data.fit(self.group.members[-1], train, self.fold)
            fit_seconds = time.perf_counter() - started
            prepared = fitted.prepare(data.X[validation])
            learner = learner_of_fitted(fitted.classifier)
            if self.group.sizes[0] and learner.size_parameter:
                stages = learner.stages(fitted.classifier, prepared, self.group.sizes)
                scores = list(map(fitted.coding.decode, stages))
            else:
                scores = [fitted.scores(prepared)] * len(self.group.sizes)
        return FoldScores(
            np.array(scores, dtype=np.float32), fit_seconds, model_size(fitted.classifier)
        )


class FinalFit(NamedTuple):
    group: FitGroup
    rows: int

    def run(self, data: TrainingData) -> dict[Member, FittedMember]:
        *smaller, largest = self.group.members
        with config_context(assume_finite=True):
            fitted = data.fit(
                largest,
                stratified_sample(data.target.strata(data.y), self.rows, data.seed),
                "final",
            )
        result, learner = {largest: fitted}, learner_of_fitted(fitted.classifier)
        for member, size in zip(smaller, self.group.sizes, strict=False):
            cut = (
                learner.cut(fitted.classifier, size)
                if learner.size_parameter
                else fitted.classifier
            )
            result[member] = replace(fitted, classifier=cut)
        return result
