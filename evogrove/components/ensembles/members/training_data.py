"""The rows of a search, and the fit of one member on some of them."""

import zlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from evogrove.components.ensembles.learners.catalogue import (
    build,
    learner_of,
    link_kind,
    shared_fit,
)
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping, Rows
from evogrove.components.ensembles.members.evolved import EvolvedFeatures
from evogrove.components.ensembles.members.fitted import FittedMember, with_evolved
from evogrove.components.ensembles.members.folds import SampledFold
from evogrove.components.ensembles.members.learnt import LearntFeatures, Timeline
from evogrove.components.ensembles.members.preprocessing import fit_preprocessing
from evogrove.components.ensembles.members.processors import (
    rank_columns,
    with_processor,
    without_cut_off,
)
from evogrove.components.ensembles.members.timing import hidden_features, hiding, recency
from evogrove.components.ensembles.tree import Member
from evogrove.components.runtime.formulas import Formulas
from evogrove.components.runtime.learnt import SPLITTABLE
from evogrove.components.runtime.outputs import Link, SeenClasses
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.tables.expressions import Expression
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import Fold, stratified_sample
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.targets.target import Standardised, Target

_CACHE_BYTES = 128 * 2**20
_MIN_AVERAGED_FRACTION = 0.6
_TRAINING, _VALIDATION = 0, 1
_Cached = TypeVar("_Cached", bound=tuple[Any, ...])
"""A cached value is a tuple whose last item is an array, and counts as that array's size."""


def _new_cache() -> LRUCache[Hashable, Any]:
    return LRUCache(_CACHE_BYTES, getsizeof=lambda value: value[-1].nbytes + 1)


class _Prepared(NamedTuple):
    """A member's fitted preprocessing, and the training rows after it."""

    learnt: LearntFeatures | None
    formulas: Formulas | None
    preprocessing: Preprocessing
    X: np.ndarray


@dataclass(frozen=True, eq=False)
class ValidationRows:
    """The pooled validation rows of some folds, at `positions` in the `TrainingData`.

    `weights` are for the metric, and `loss_weights` for the loss and the calibrations.
    """

    target: Target
    positions: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    loss_weights: np.ndarray

    def loss(self, predictions: np.ndarray) -> float:
        return self.target.loss(predictions, self.y, self.loss_weights)


@dataclass(eq=False)
class TrainingData:
    """The encoded rows and the folds of one search, which all its tasks share.

    `weights` are for the metric, `fit_weights` for the fits and `loss_weights` for the
    calibrations; they differ by the `class_weights`. `signs` are the features' monotone
    constraints. If `readable`, white boxes get only columns that a reader can follow. `learnt`, if
    any, is cloned and fitted on each set of training rows. Only evolved features and timings need
    the `schema`.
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
    structure: Structure = field(default_factory=Structure)
    learnt: LearntFeatures | None = None
    schema: Schema | None = None
    _cache: LRUCache[Hashable, Any] = field(default_factory=_new_cache, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cache=_new_cache())

    @property
    def baseline(self) -> np.ndarray:
        return self.target.baseline(self.y, self.loss_weights)

    @property
    def skew(self) -> float:
        """The target's skewness, or minus infinity if it is classes or can be negative."""
        if not isinstance(self.target, Standardised) or not self.target.never_negative:
            return -np.inf
        return float(np.mean((self.y - self.y.mean()) ** 3))

    @cached_property
    def can_average(self) -> bool:
        """Whether fold models may be averaged: each saw most rows, and together they saw all."""
        trains = [train for train, _ in self.folds]
        if any(len(train) < _MIN_AVERAGED_FRACTION * len(self.y) for train in trains):
            return False
        return len(np.unique(np.concatenate(trains))) == len(self.y)

    def validation_rows(self, folds: Iterable[int]) -> ValidationRows:
        sides = [(self.folds[fold][1], fold) for fold in folds]
        rows = np.concatenate([rows for rows, _ in sides])

        def pooled(weights: np.ndarray | None) -> np.ndarray | None:
            parts = [self._weights_of(weights, rows, fold, _VALIDATION) for rows, fold in sides]
            if all(part is None for part in parts):
                return None
            pairs = zip(parts, sides, strict=True)
            return np.concatenate([np.ones(len(of[0])) if w is None else w for w, of in pairs])

        of_loss = pooled(self.loss_weights)
        of_loss = np.ones(len(rows)) if of_loss is None else of_loss
        return ValidationRows(self.target, rows, self.y[rows], pooled(self.weights), of_loss)

    def _weights_of(
        self, weights: np.ndarray | None, rows: np.ndarray, rows_name: Hashable, side: int
    ) -> np.ndarray | None:
        """Take the rows' weights, and undo the favour that a fold's sample showed rare classes."""
        fold = dict[Hashable, Fold](enumerate(self.folds)).get(rows_name)
        if not isinstance(fold, SampledFold) or (by_class := fold.restoring[side]) is None:
            return _take(weights, rows)
        return np.asarray(by_class[self.y[rows]] * (1 if weights is None else weights[rows]))

    def fit(
        self,
        member: Member,
        rows: np.ndarray,
        rows_name: Hashable,
        early_stopping: EarlyStopping | None = None,
        validation: np.ndarray | None = None,
    ) -> FittedMember:
        """Fit a member on `rows`. Calls with the same `rows_name` share their preprocessing.

        `early_stopping` may end the fit, by time or by the loss on the `validation` rows.
        """
        step = member.classifier
        learner = learner_of(step)
        takes_codes = learner.takes_codes(step)
        recent = recency(member.time, _take(self.structure.times, rows))
        (learnt, formulas, preprocessing, X), used = self._prepare(member, rows, rows_name, recent)
        rows = rows[used]
        coding, constant = self._coding_and_constant(member, self.y[rows])
        y = coding.encode(self.y[rows])
        weights = self._weights_of(self.fit_weights, rows, rows_name, _TRAINING)
        if recent is not None:
            weights = recent[used] / recent[used].mean() * (1 if weights is None else weights)
        fallback = FittedMember(preprocessing, takes_codes, constant, coding, learnt, (), formulas)
        if not np.ptp(y):
            constant.fit(X, y, weights)
            return fallback

        counts = self._per_feature(self.category_counts, len(preprocessing.fills))
        if takes_codes and preprocessing.kept.size:
            counts = counts[preprocessing.kept]
        model = build(step, X, counts, self._seed_of(member, rows_name))
        if early_stopping:
            early_stopping.start(self._validation_set(fallback, validation, rows_name))
        signs = None
        if self.signs is not None:
            signs = self._per_feature(self.signs, len(preprocessing.fills))
            signs = preprocessing.signs(signs, takes_codes)
            model.set_params(**learner.monotone_params(signs))
        learner.fit(model, Rows(X, y, weights), early_stopping)
        # A linear model takes no constraints, so it is refitted without the columns that break one.
        while signs is not None and (violations := learner.violations(model, signs)).any():
            if violations.all():
                constant.fit(X, y, weights)
                return replace(fallback, preprocessing=preprocessing)
            kept = np.flatnonzero(~violations)
            preprocessing = preprocessing.keeping(kept)
            X, signs = X[:, kept], signs[kept]
            learner.fit(model, Rows(X, y, weights), None)
        return replace(fallback, preprocessing=preprocessing, classifier=model)

    def prepared(self, fitted: FittedMember, rows: np.ndarray, rows_name: Hashable) -> np.ndarray:
        """Return the validation `rows` of the fold `rows_name`, preprocessed for the member."""
        transform = fitted.learnt.transform if fitted.learnt else np.asarray
        [X] = self._cached((rows_name, "validation"), lambda: (transform(self.X[rows]),))
        if fitted.formulas:
            X = with_evolved(X, fitted.formulas.columns(self.X[rows]), fitted.learnt)
        return fitted.prepare(X)

    def _seed_of(self, member: Member, rows_name: Hashable) -> int:
        """Return a seed that all sizes of a member share. Averaged fold models each get another."""
        base = shared_fit(member)[0]._replace(features=())
        identity = (base, rows_name) if learner_of(member.classifier).averaged else base
        return zlib.crc32(repr(identity).encode(), self.seed) % 2**31

    def _validation_set(
        self, fitted: FittedMember, rows: np.ndarray | None, rows_name: Hashable
    ) -> Rows | None:
        """Return those of the `rows` whose target the member can encode, if any have weight."""
        if rows is None:
            return None
        usable = fitted.coding.can_encode(self.y[rows])
        weights = self._weights_of(self.fit_weights, rows[usable], rows_name, _VALIDATION)
        if not usable.any() or (weights is not None and not weights.any()):
            return None
        X = self.prepared(fitted, rows, rows_name)[usable]
        return Rows(X, fitted.coding.encode(self.y[rows[usable]]), weights)

    def _coding_and_constant(
        self, member: Member, y: np.ndarray
    ) -> tuple[SeenClasses | Link, BaseEstimator]:
        """Return the coding of the member's target, and an unfitted constant model for the task."""
        if not isinstance(self.target, Standardised):
            return SeenClasses(np.unique(y), self.target.width), DummyClassifier()
        return Link.of(link_kind(member.classifier), y, self.target.least), DummyRegressor()

    def _per_feature(self, values: np.ndarray, width: int) -> np.ndarray:
        """Align counts or signs with a member's `width` features. New ones get 0."""
        if self.learnt:
            values = np.minimum(values[self.learnt.layout.passed], SPLITTABLE)
        return np.pad(values, (0, width - len(values)))

    def _evolved(
        self, features: tuple[Expression, ...], rows: np.ndarray, rows_name: Hashable
    ) -> tuple[Formulas, np.ndarray]:
        """Return evolved features that are fitted on the rows, and their columns."""

        def learn() -> tuple[Formulas, np.ndarray]:
            assert self.schema
            stage = EvolvedFeatures(features, self.schema.origins, self.seed)
            columns = stage.fit_columns(self.X[rows], self.y[rows], *self._cross_fitting(rows))
            return stage.formulas_, columns

        return self._cached((rows_name, len(rows), features), learn)

    def _features(
        self, rows: np.ndarray, rows_name: Hashable
    ) -> tuple[LearntFeatures | None, np.ndarray]:
        """Return `learnt` fitted on the rows, if there is one, and the rows' features."""
        X = self.X if np.array_equal(rows, np.arange(len(self.X))) else self.X[rows]
        if self.learnt is None:
            return None, X

        def learn() -> tuple[LearntFeatures, np.ndarray]:
            learnt = clone(self.learnt)
            learnt.rows_name_ = repr((rows_name, len(rows)))
            return learnt, learnt.fit_transform(X, self.y[rows], *self._cross_fitting(rows))

        return self._cached((rows_name, len(rows), "learnt"), learn)

    def _cross_fitting(
        self, rows: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray | None, Timeline | None]:
        """Return the rows' weights, groups and times, as `inner_folds` takes them."""
        part = self.structure.take(rows)
        timeline = None if part.times is None else (part.times, part.gap)
        return _take(self.loss_weights, rows), part.groups, timeline

    def _prepare(
        self, member: Member, rows: np.ndarray, rows_name: Hashable, recent: np.ndarray | None
    ) -> tuple[_Prepared, slice | np.ndarray]:
        """Fit and apply the member's preprocessing.

        Also return which of the rows were used: those with a `recent` weight, and only a sample if
        the family has `max_rows`.
        """
        learner = learner_of(member.classifier)
        takes_codes = learner.takes_codes(member.classifier)
        readable = self.readable and learner.box == "white"
        sample: slice | np.ndarray = slice(None) if recent is None else np.flatnonzero(recent)
        if learner.max_rows and len(rows[sample]) > learner.max_rows:
            strata = self.target.strata(self.y[rows[sample]])
            chosen = stratified_sample(strata, learner.max_rows, self.seed)
            sample = np.arange(len(rows))[sample][chosen]
        used = rows[sample]
        stages = (member.features, member.impute, member.scaler, member.time, takes_codes, readable)
        key = (rows_name, len(rows), len(used), *stages)

        def expand() -> _Prepared:
            if self.learnt:  # features are learnt from all the rows, and only then sampled
                learnt, X = self._features(rows, rows_name)
                X = X[sample]
            else:
                learnt, X = self._features(used, rows_name)
            formulas = None
            if member.features:
                formulas, evolved = self._evolved(member.features, rows, rows_name)
                X = with_evolved(X, evolved[sample], learnt)
            counts = self._per_feature(self.category_counts, X.shape[1])
            preprocessing = fit_preprocessing(
                X, counts, member.impute, member.scaler, readable, learnt is not None
            )
            if member.time and self.schema:
                hidden = hidden_features(member.time, self.schema, self.structure.take(used))
                hidden = self._per_feature(1 * hidden, X.shape[1])
                preprocessing = hiding(preprocessing, hidden, takes_codes)
            X = preprocessing.select(X) if takes_codes else preprocessing.apply(X)
            return _Prepared(learnt, formulas, preprocessing, X)

        prepared = self._cached(key, expand)
        if (processor := member.processor) is None:
            return prepared, sample
        *_, preprocessing, X = prepared

        def rank() -> tuple[np.ndarray]:
            fills = preprocessing.select(preprocessing.fills[None]) if takes_codes else 0
            complete = np.where(np.isnan(X), fills, X) if takes_codes else X
            return (rank_columns(processor, complete, self.y[used], self.seed),)

        [ranking] = self._cached((*key, without_cut_off(processor)), rank)
        reducer = with_processor(replace(preprocessing, kept=np.empty(0, int)), processor, ranking)
        X = X[:, reducer.kept] if takes_codes else reducer.reduce(X)
        kept = preprocessing.keeping(reducer.kept).kept if reducer.kept.size else preprocessing.kept
        return prepared._replace(preprocessing=replace(reducer, kept=kept), X=X), sample

    def _cached(self, key: Hashable, compute: Callable[[], _Cached]) -> _Cached:
        if key in self._cache:
            return self._cache[key]
        value = compute()
        if value[-1].nbytes < _CACHE_BYTES:
            self._cache[key] = value
        return value


def _take(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]
