"""The tasks that workers run: fit related members once, on a fold or on all rows."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

import numpy as np
from sklearn import config_context

from evogrove.components.ensembles.learners.catalogue import (
    at_size,
    class_of,
    learner_of,
    learner_of_fitted,
    model_size,
    shared_fit,
)
from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.members.fitted import FittedMember
from evogrove.components.ensembles.members.footprint import Footprint, member_footprints
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.tree import Member
from evogrove.components.tables.splitting import stratified_sample


class FitGroup(NamedTuple):
    """The members that one fit serves: `base` at each of the rising `sizes`.

    A member that shares no fit has the sizes `(0,)`.
    """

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
    return [FitGroup(base, tuple(sorted(shared))) for base, shared in sizes.items()]


def import_runtime() -> None:
    """Import what it takes to compile a member and run it."""
    for library in ("evogrove.components.persistence.onnx_graph", "onnxruntime"):
        import_module(library)


class FoldScores(NamedTuple):
    """The result of a `FoldFit`.

    `scores` has shape (members, validation rows, width), and `size` is the complexity of the
    largest model. A fit that stopped early has scores only up to the size that it `reached`. An
    averaged family also returns its `models`, and the first fold the `footprints`, for each member.
    """

    scores: np.ndarray
    fit_seconds: float
    size: int
    reached: int = 0
    out_of_time: bool = False
    models: tuple[FittedMember, ...] = ()
    footprints: tuple[Footprint, ...] = ()


class FoldFit(NamedTuple):
    """Fits a group on one fold's training rows, and predicts its validation rows.

    If `seconds` is given, a booster or network stops early, and aims to take no longer than that.
    If it `measures`, it also estimates what each member would cost to serve.
    """

    group: FitGroup
    fold: int
    seconds: float | None = None
    measures: bool = False

    @property
    def stops_early(self) -> bool:
        return bool(self.seconds and _early_stopping(self.group, self.seconds))

    def keeps_models(self, data: TrainingData) -> bool:
        return learner_of(self.group.base.classifier).averaged and data.can_average

    def import_libraries(self) -> None:
        class_of(self.group.base.classifier)
        if self.measures:
            import_runtime()

    def run(self, data: TrainingData) -> FoldScores:
        train, validation = data.folds[self.fold]
        sizes = self.group.sizes
        early_stopping = _early_stopping(self.group, self.seconds)
        stopping_rows = validation if self.seconds else None
        started = time.perf_counter()
        with config_context(assume_finite=True):
            fitted = data.fit(
                self.group.members[-1], train, self.fold, early_stopping, stopping_rows
            )
            fit_seconds = time.perf_counter() - started
            prepared = data.prepared(fitted, validation, self.fold)
            learner = learner_of_fitted(fitted.classifier)
            reached = early_stopping.reached if early_stopping else 0
            if reached:
                sizes = sizes[: bisect_left(sizes, reached) + 1]
            if sizes[0] and learner.size_parameter:
                stages = learner.stages(fitted.classifier, prepared, sizes)
                scores = list(map(fitted.coding.decode, stages))
            else:
                scores = [fitted.scores(prepared)] * len(sizes)
            footprints: list[Footprint] = []
            if self.measures:
                footprints = member_footprints(
                    lambda size: _truncated(fitted, size),
                    self.group.base.classifier,
                    [min(size, reached or size) for size in sizes],
                    data.X[validation[:100]],
                    len(data.folds) if self.keeps_models(data) else 1,
                )
        return FoldScores(
            np.array(scores, dtype=np.float32),
            fit_seconds,
            model_size(fitted.classifier),
            reached,
            bool(early_stopping and early_stopping.out_of_time),
            tuple(_truncated(fitted, size) for size in sizes) if self.keeps_models(data) else (),
            tuple(footprints),
        )


class FinalFit(NamedTuple):
    """Fits a group for the final model, on a stratified sample of this many `rows`.

    If `seconds` is given, a booster or network stops at the largest size that it reaches in that
    time, and only that member is returned. Preparing the rows counts, since they may be millions.
    """

    group: FitGroup
    rows: int
    seconds: float | None = None

    def import_libraries(self) -> None:
        class_of(self.group.base.classifier)

    def run(self, data: TrainingData) -> dict[Member, FittedMember]:
        early_stopping = _early_stopping(self.group, self.seconds, time.perf_counter())
        rows = stratified_sample(data.target.strata(data.y), self.rows, data.seed)
        members, sizes = self.group.members, self.group.sizes
        with config_context(assume_finite=True):
            fitted = data.fit(members[-1], rows, "final", early_stopping)
        if self.seconds and early_stopping and (reached := early_stopping.reached):
            return {at_size(self.group.base, reached): _truncated(fitted, reached)}
        if len(members) == 1 and not learner_of(members[0].classifier).averaged:
            return {members[0]: fitted}
        return {
            member: _truncated(fitted, size) for member, size in zip(members, sizes, strict=True)
        }


def _early_stopping(
    group: FitGroup, seconds: float | None, started: float = 0.0
) -> EarlyStopping | None:
    """Return the group's `EarlyStopping`, or None if it needs none.

    An averaged family needs one even without a time, since it tells the fit which sizes to keep.
    """
    learner = learner_of(group.base.classifier)
    if learner.stops_early and group.sizes[0] and (seconds or learner.averaged):
        return EarlyStopping(group.sizes, seconds or math.inf, started)
    return None


def _truncated(fitted: FittedMember, size: int) -> FittedMember:
    learner = learner_of_fitted(fitted.classifier)
    if not size or not learner.size_parameter:
        return fitted
    return replace(fitted, classifier=learner.truncate(fitted.classifier, size))
