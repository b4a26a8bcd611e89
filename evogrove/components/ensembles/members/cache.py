"""Out-of-fold predictions: each member is fitted once per fold, and searches run on the arrays."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from evogrove.components.ensembles.calibration import Calibration, fit_calibration
from evogrove.components.ensembles.learners.catalogue import shared_fit
from evogrove.components.ensembles.members.context import SearchContext
from evogrove.components.ensembles.members.fitting import FitGroup, FoldFit, group_by_fit
from evogrove.components.ensembles.tree import Member
from evogrove.components.ensembles.voting import Prediction
from evogrove.components.execution.executor import WORKER_DIED, Outcome

Race = Callable[[np.ndarray], bool]
"""Given a group's scores on the first fold, says whether the other folds are worth fitting."""


class OutOfFold(Prediction):
    """A member's predictions for the validation rows of all folds, calibrated on first use."""

    def __init__(
        self,
        scores: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        fit_seconds: float = 0.0,
        size: int = 0,
    ) -> None:
        self.scores = np.asfortranarray(scores)
        self._y = y
        self._weights = weights
        self.fit_seconds, self.size = fit_seconds, size

    @cached_property
    def calibration(self) -> Calibration:  # type: ignore[override]
        return fit_calibration(self.scores, self._y, self._weights)

    @cached_property
    def loss(self) -> float:
        return brier(self.calibrated, self._y, self._weights)


def brier(probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    errors = (
        np.einsum("ij,ij->i", probabilities, probabilities)
        - 2 * probabilities[np.arange(len(y)), y]
    )
    return 1 + float(errors @ weights / max(weights.sum(), 1e-12))


class MemberCache:
    """The members' predictions on the given folds, or on all. It belongs to one search."""

    def __init__(self, context: SearchContext, folds: Sequence[int] = ()) -> None:
        self.context, data = context, context.data
        self.folds = folds or range(len(data.folds))
        rows = np.concatenate([data.folds[fold][1] for fold in self.folds])
        self.y = data.y[rows]
        self.weights = None if data.weights is None else data.weights[rows]
        self.fit_weights = (
            np.ones(len(rows)) if data.fit_weights is None else data.fit_weights[rows]
        )
        self.entries: dict[Member, OutOfFold] = {}

    def fill(self, wanted: Iterable[Member], race: Race | None = None) -> None:
        """Fit what is missing. Members that fail, lose the race or run out of time stay absent."""
        failures = self.context.failures
        groups = group_by_fit(m for m in wanted if m not in self.entries and m not in failures)
        # Raced groups start slowest first, so that no worker idles at the end of the batch.
        slowest = {m.classifier.name: -entry.fit_seconds for m, entry in self.entries.items()}
        queue = (
            sorted(groups, key=lambda group: slowest.get(group.base.classifier.name, 0))
            if race
            else groups
        )
        finished = _Batch(self.context, self.folds, race).run(queue)
        # In the order asked for, not of finishing, so that the worker count changes nothing.
        for group in groups:
            if len(outcomes := finished.pop(group)) == len(self.folds):
                results = [outcomes[fold].value for fold in self.folds]
                seconds = float(np.mean([result.fit_seconds for result in results]))
                size = max(result.size for result in results)
                for position, member in enumerate(group.members):
                    scores = np.concatenate([result.scores[position] for result in results])
                    share = _share_of_fit(member, group)
                    self.entries[member] = OutOfFold(
                        scores, self.y, self.fit_weights, seconds * share, round(size * share)
                    )

    @property
    def capacity(self) -> int:
        """How many members fit under the memory cap, with scores, calibrated scores and labels."""
        member_bytes = len(self.y) * (8 * self.context.data.target.width + 2)
        return max(1, int(self.context.cache_mb * 2**20 // member_bytes))

    def trim(self, keep: Collection[Member]) -> None:
        """Forget the weakest members that the memory cap has no room for."""
        if (excess := len(self.entries) - self.capacity) > 0:
            others = [member for member in self.entries if member not in keep]
            others.sort(key=lambda member: np.count_nonzero(self.entries[member].labels == self.y))
            for member in others[:excess]:
                del self.entries[member]


def _share_of_fit(member: Member, group: FitGroup) -> float:
    return shared_fit(member)[1] / group.sizes[-1] if group.sizes[-1] else 1.0


class _Batch:
    """Fits each group on the first fold, and on the others only if that went well."""

    def __init__(self, context: SearchContext, folds: Sequence[int], race: Race | None) -> None:
        self._context, self._folds, self._race = context, folds, race
        self._finished: dict[FitGroup, dict[int, Outcome]] = {}
        self._retried: set[FoldFit] = set()

    def run(self, groups: list[FitGroup]) -> dict[FitGroup, dict[int, Outcome]]:
        context = self._context
        self._finished = {group: {} for group in groups}
        for group in groups:
            self._request(FoldFit(group, self._folds[0]))
        for outcome in context.executor.outcomes(context.budget.out_of_time):
            context.fits += 1
            context.fit_seconds += outcome.seconds
            if outcome.error == WORKER_DIED and outcome.task not in self._retried:
                self._retried.add(outcome.task)
                self._request(outcome.task, urgent=True)
                continue
            if context.checkpoint:
                context.checkpoint.record(outcome)
            self._accept(outcome)
        if context.checkpoint:
            context.checkpoint.flush()
        return self._finished

    def _request(self, task: FoldFit, urgent: bool = False) -> None:
        context = self._context
        if context.checkpoint and (outcome := context.checkpoint.recall(task)):
            context.budget.charge(outcome.seconds / context.executor.workers)
            self._accept(outcome)
        else:
            context.executor.submit(task, context.member_time_limit, urgent)

    def _accept(self, outcome: Outcome) -> None:
        context, (group, fold) = self._context, outcome.task
        if outcome.error:
            context.note_failure(outcome)
            return
        self._finished[group][fold] = outcome
        if fold != self._folds[0] or len(self._folds) == 1:
            return
        if self._race is None or self._race(outcome.value.scores):
            for other in reversed(self._folds[1:]):
                self._request(FoldFit(group, other), urgent=True)
