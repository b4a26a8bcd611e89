"""The tasks that workers run: fit related members once, on a fold or on all rows."""

import math
import pkgutil
import time
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn import config_context

from evogrove.components.ensembles.learners.catalogue import (
    at_size,
    learner_of,
    learner_of_fitted,
    model_size,
    shared_fit,
)
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.members.fitted import FittedMember
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.tree import Member
from evogrove.components.tables.splitting import stratified_sample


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
    """`scores` has shape (members, validation rows, width); `size` is the largest's.

    A fit that ended early has scores only up to the size that it `reached`, and was `late` if time
    ended it. An averaged family sends its `models` along, one for each member.
    """

    scores: np.ndarray
    fit_seconds: float
    size: int
    reached: int = 0
    late: bool = False
    models: tuple[FittedMember, ...] = ()


class FoldFit(NamedTuple):
    """With `seconds`, a family that can stops early, and aims to take no longer."""

    group: FitGroup
    fold: int
    seconds: float | None = None

    @property
    def stops(self) -> bool:
        return bool(self.seconds and _watch(self.group, self.seconds))

    def keeps_models(self, data: TrainingData) -> bool:
        return learner_of(self.group.base.classifier).averaged and data.can_average

    def import_libraries(self) -> None:
        pkgutil.resolve_name(self.group.base.classifier.name)

    def run(self, data: TrainingData) -> FoldScores:
        (train, validation), sizes = data.folds[self.fold], self.group.sizes
        started, watch = time.perf_counter(), _watch(self.group, self.seconds)
        watched = validation if self.seconds else None
        with config_context(assume_finite=True):
            fitted = data.fit(self.group.members[-1], train, self.fold, watch, watched)
            fit_seconds = time.perf_counter() - started
            prepared = data.prepared(fitted, validation, self.fold)
            learner = learner_of_fitted(fitted.classifier)
            reached = watch.reached if watch else 0
            sizes = sizes[: bisect_left(sizes, reached) + 1] if reached else sizes
            if sizes[0] and learner.size_parameter:
                stages = learner.stages(fitted.classifier, prepared, sizes)
                scores = list(map(fitted.coding.decode, stages))
            else:
                scores = [fitted.scores(prepared)] * len(sizes)
        return FoldScores(
            np.array(scores, dtype=np.float32),
            fit_seconds,
            model_size(fitted.classifier),
            reached,
            bool(watch and watch.late),
            tuple(_cut(fitted, size) for size in sizes) if self.keeps_models(data) else (),
        )


class FinalFit(NamedTuple):
    """With `seconds`, a family that can gives only the largest of its sizes that they allow."""

    group: FitGroup
    rows: int
    seconds: float | None = None

    def import_libraries(self) -> None:
        pkgutil.resolve_name(self.group.base.classifier.name)

    def run(self, data: TrainingData) -> dict[Member, FittedMember]:
        rows = stratified_sample(data.target.strata(data.y), self.rows, data.seed)
        members, sizes = self.group.members, self.group.sizes
        watch = _watch(self.group, self.seconds)
        with config_context(assume_finite=True):
            fitted = data.fit(members[-1], rows, "final", watch)
        if self.seconds and watch and watch.reached:
            return {at_size(self.group.base, watch.reached): _cut(fitted, watch.reached)}
        whole = len(members) == 1 and not learner_of(members[0].classifier).averaged
        return {
            m: fitted if whole else _cut(fitted, s) for m, s in zip(members, sizes, strict=True)
        }


def _watch(group: FitGroup, seconds: float | None) -> EarlyStopping | None:
    learner = learner_of(group.base.classifier)
    needed = learner.stops_early and group.sizes[0] and (seconds or learner.averaged)
    return EarlyStopping(group.sizes, seconds or math.inf) if needed else None


def _cut(fitted: FittedMember, size: int) -> FittedMember:
    learner = learner_of_fitted(fitted.classifier)
    if not size or not learner.size_parameter:
        return fitted
    return replace(fitted, classifier=learner.cut(fitted.classifier, size))
