"""The rows of a search, and the fit of one member on some of them."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from cachetools import LRUCache
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from evogrove.components.ensembles.learners.catalogue import (
    build,
    learner_of,
    link_kind,
    shared_fit,
)
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.members.fitted import FittedMember, SeenClasses
from evogrove.components.ensembles.members.learnt import SPLITTABLE, LearntFeatures
from evogrove.components.ensembles.members.link import Link
from evogrove.components.ensembles.members.preprocessing import Preprocessing, fit_preprocessing
from evogrove.components.ensembles.members.processors import (
    rank_columns,
    shared_part,
    with_processor,
)
from evogrove.components.ensembles.tree import Member
from evogrove.components.tables.splitting import Fold, stratified_sample
from evogrove.components.targets.target import Standardised, Target

_PREPARED_BYTES = 128 * 2**20
_MOST_ROWS = 0.6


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
    boxes get only columns that a reader can follow. `learnt` is cloned for each fit, if any.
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
    groups: np.ndarray | None = None
    learnt: LearntFeatures | None = None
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

    @cached_property
    def can_average(self) -> bool:
        """Whether the folds' models together have seen all rows, and each of them most."""
        most = all(len(train) >= _MOST_ROWS * len(self.y) for train, _ in self.folds)
        return most and len(np.unique(np.concatenate([t for t, _ in self.folds]))) == len(self.y)

    def validation_rows(self, folds: Iterable[int]) -> ValidationRows:
        rows = np.concatenate([self.folds[fold][1] for fold in folds])
        return ValidationRows(
            self.target,
            rows,
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            np.ones(len(rows)) if self.loss_weights is None else self.loss_weights[rows],
        )

    def fit(
        self,
        member: Member,
        rows: np.ndarray,
        rows_name: object,
        watch: EarlyStopping | None = None,
        validation: np.ndarray | None = None,
    ) -> FittedMember:
        """Fit on `rows`. Calls with the same `rows_name` share their preprocessing.

        A `watch` may end the fit early, by its loss on the `validation` rows.
        """
        step, learner = member.classifier, learner_of(member.classifier)
        learnt, preprocessing, X, rows = self._prepare(member, rows, rows_name)
        coding, constant = self._coding(member, self.y[rows])
        y, counts = (
            coding.encode(self.y[rows]),
            self._per_feature(self.category_counts, preprocessing),
        )
        if takes_codes := learner.takes_codes(step):
            counts = counts[preprocessing.kept] if preprocessing.kept.size else counts
        own = (shared_fit(member)[0], rows_name) if learner.averaged else shared_fit(member)[0]
        seed = zlib.crc32(repr(own).encode(), self.seed) % 2**31
        weights = None if self.fit_weights is None else self.fit_weights[rows]
        fitted = FittedMember(preprocessing, takes_codes, constant, coding, learnt)
        if not np.ptp(y):
            return replace(fitted, classifier=constant.fit(X, y, weights))
        model = build(step, X, counts, seed)
        if watch:
            watch.begin(
                None if validation is None else self._watched(fitted, validation, rows_name)
            )
        if self.signs is None:
            learner.fit(model, X, y, weights, watch)
            return replace(fitted, classifier=model)
        signs = preprocessing.signs(self._per_feature(self.signs, preprocessing), takes_codes)
        learner.fit(model.set_params(**learner.monotone_params(signs)), X, y, weights, watch)
        while (wrong := learner.disobedient(model, signs)).any():
            if wrong.all():
                return replace(
                    fitted, preprocessing=preprocessing, classifier=constant.fit(X, y, weights)
                )
            kept = np.flatnonzero(~wrong)
            preprocessing, X, signs = preprocessing.keeping(kept), X[:, kept], signs[kept]
            learner.fit(model, X, y, weights, None)
        return replace(fitted, preprocessing=preprocessing, classifier=model)

    def prepared(self, fitted: FittedMember, rows: np.ndarray, rows_name: object) -> np.ndarray:
        """The validation `rows` of the fold with that name, as the member takes them."""
        [X] = self._remembered((rows_name, "held"), lambda: (fitted.features(self.X[rows]),))
        return fitted.prepare(X)

    def _watched(self, fitted: FittedMember, rows: np.ndarray, rows_name: object) -> Any:
        known = fitted.coding.holds(self.y[rows])
        weights = None if self.fit_weights is None else self.fit_weights[rows][known]
        X, y = self.prepared(fitted, rows, rows_name)[known], self.y[rows][known]
        counted = len(y) if weights is None else weights.any()
        return (X, fitted.coding.encode(y), weights) if counted else None

    def _coding(self, member: Member, y: np.ndarray) -> tuple[SeenClasses | Link, Any]:
        """Also the unfitted model that gives every row the same answer."""
        if not isinstance(self.target, Standardised):
            return SeenClasses(np.unique(y), self.target.width), DummyClassifier()
        return Link.of(link_kind(member.classifier), y, self.target.least), DummyRegressor()

    def _per_feature(
        self, values: np.ndarray, preprocessing: Preprocessing | None = None
    ) -> np.ndarray:
        """Counts or signs, for what `learnt` passes on; 0 for the features that it adds."""
        if self.learnt is None:
            return values
        passed = np.minimum(values[self.learnt.passed], SPLITTABLE)
        return (
            np.pad(passed, (0, len(preprocessing.fills) - len(passed))) if preprocessing else passed
        )

    def _features(self, rows: np.ndarray, rows_name: object) -> tuple[Any, np.ndarray]:
        X = self.X if np.array_equal(rows, np.arange(len(self.X))) else self.X[rows]
        if self.learnt is None:
            return None, X

        def learn() -> tuple[LearntFeatures, np.ndarray]:
            learnt = clone(self.learnt)
            learnt.rows_name_ = repr((rows_name, len(rows)))
            weights, groups = (
                a if a is None else a[rows] for a in (self.loss_weights, self.groups)
            )
            return learnt, learnt.fit_transform(X, self.y[rows], weights, groups)

        found: tuple[Any, np.ndarray] = self._remembered((rows_name, len(rows), "learnt"), learn)
        return found

    def _prepare(
        self, member: Member, rows: np.ndarray, rows_name: object
    ) -> tuple[LearntFeatures | None, Preprocessing, np.ndarray, np.ndarray]:
        """Also the rows themselves, of which a slow family gets a sample."""
        learner = learner_of(member.classifier)
        takes_codes = learner.takes_codes(member.classifier)
        readable, given = self.readable and learner.box == "white", rows
        some: Any = slice(None)
        if learner.max_rows and len(rows) > learner.max_rows:
            sample = stratified_sample(
                self.target.strata(self.y[rows]), learner.max_rows, self.seed
            )
            rows = rows[sample]
            given, some = (given, sample) if self.learnt else (rows, some)
        key = (
            rows_name,
            len(given),
            len(rows),
            member.impute,
            member.scaler,
            takes_codes,
            readable,
        )

        def expand() -> tuple[LearntFeatures | None, Preprocessing, np.ndarray]:
            learnt, X = self._features(given, rows_name)
            X, counts = X[some], self._per_feature(self.category_counts)
            counts = np.pad(counts, (0, X.shape[1] - len(counts)))
            preprocessing = fit_preprocessing(
                X, counts, member.impute, member.scaler, readable, learnt is not None
            )
            return learnt, preprocessing, X if takes_codes else preprocessing.apply(X)

        learnt, preprocessing, X = self._remembered(key, expand)
        if (processor := member.processor) is None:
            return learnt, preprocessing, X, rows

        def rank() -> tuple[np.ndarray]:
            complete = np.where(np.isnan(X), preprocessing.fills, X) if takes_codes else X
            return (rank_columns(processor, complete, self.y[rows], self.seed),)

        [ranking] = self._remembered((*key, shared_part(processor)), rank)
        preprocessing = with_processor(preprocessing, processor, ranking)
        X = X[:, preprocessing.kept] if takes_codes else preprocessing.reduce(X)
        return learnt, preprocessing, X, rows

    def _remembered(self, key: object, make: Any) -> Any:
        if key in self._prepared:
            return self._prepared[key]
        value = make()
        if value[-1].nbytes < _PREPARED_BYTES:
            self._prepared[key] = value
        return value
