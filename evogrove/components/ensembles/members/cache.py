"""Out-of-fold predictions: each member is fitted once per fold, and searches run on the arrays."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.calibration import Calibration, Line, fit_calibration
from evogrove.components.ensembles.learners.catalogue import shared_fit
from evogrove.components.ensembles.members.fitted import FittedMember
from evogrove.components.ensembles.members.scheduler import Failures, FitScheduler, Race
from evogrove.components.ensembles.members.tasks import FitGroup, FoldScores, group_by_fit
from evogrove.components.ensembles.members.training_data import ValidationRows
from evogrove.components.ensembles.tree import Member
from evogrove.components.ensembles.voting import MemberScores

DEFAULT_CACHE_MB = 512


class OutOfFold(MemberScores):
    """A member's predictions for validation `rows`, calibrated on first use."""

    def __init__(
        self,
        scores: np.ndarray,
        rows: ValidationRows,
        fit_seconds: float = 0.0,
        size: int = 0,
        models: Sequence[FittedMember] = (),
    ) -> None:
        self.scores = np.asfortranarray(scores)
        self._rows = rows
        self.fit_seconds, self.size, self.models = fit_seconds, size, models

    @cached_property
    def calibration(self) -> Calibration | Line:  # type: ignore[override]
        if self._rows.target.labels is None:
            return Line()
        return fit_calibration(self.scores, self._rows.y, self._rows.loss_weights)

    @cached_property
    def loss(self) -> float:
        return self._rows.loss(self.calibrated)


class MemberCache(Mapping[Member, OutOfFold]):
    """The members' predictions on the given folds, or on all. It belongs to one `fit`.

    `rows` are the validation rows of those folds, and `first_rows` those of the first.
    """

    def __init__(
        self,
        scheduler: FitScheduler,
        megabytes: float = DEFAULT_CACHE_MB,
        folds: Sequence[int] = (),
    ) -> None:
        self.scheduler, self.data = scheduler, scheduler.data
        self.failures = Failures()
        self._megabytes, self._folds = megabytes, folds or range(len(self.data.folds))
        self.rows = self.data.validation_rows(self._folds)
        self.first_rows = self.data.validation_rows(self._folds[:1])
        self.fitted_rows = sum(len(self.data.folds[n][0]) for n in self._folds) // len(self._folds)
        self._entries: dict[Member, OutOfFold] = {}

    def __getitem__(self, member: Member) -> OutOfFold:
        return self._entries[member]

    def __contains__(self, member: object) -> bool:
        return member in self._entries

    def __iter__(self) -> Iterator[Member]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def sibling(self, folds: Sequence[int] = ()) -> "MemberCache":
        """An empty cache that knows of the same failures."""
        other = MemberCache(self.scheduler, self._megabytes, folds or self._folds)
        other.failures = self.failures
        return other

    def absorb(self, other: "MemberCache") -> None:
        self._entries.update(other)

    def fill(
        self,
        wanted: Iterable[Member],
        budget: Budget,
        race: Race | None = None,
        seconds: float | None = None,
    ) -> None:
        """Fit what is missing. Members that fail, lose the race or run out of time stay absent.

        With `seconds` for a fit, so do the sizes beyond where it stopped early.
        """
        groups = group_by_fit(m for m in wanted if m not in self and m not in self.failures)
        # Raced groups start slowest first, so that no worker idles at the end of the batch.
        slowest = {m.classifier.name: -entry.fit_seconds for m, entry in self.items()}
        queue = (
            sorted(groups, key=lambda group: slowest.get(group.base.classifier.name, 0))
            if race
            else groups
        )
        finished: dict[FitGroup, dict[int, FoldScores]] = defaultdict(dict)
        for outcome in self.scheduler.on_folds(queue, self._folds, budget, race, seconds):
            if outcome.error:
                self.failures.note(outcome, budget)
            else:
                budget.hit_time_limit |= outcome.value.late
                finished[outcome.task.group][outcome.task.fold] = outcome.value
        # In the order asked for, not of finishing, so that the worker count changes nothing.
        for group in groups:
            if len(results := finished.pop(group, {})) == len(self._folds):
                self._add(group, [results[fold] for fold in self._folds])

    def strongest(self, count: int) -> list[Member]:
        return sorted(self, key=lambda member: self[member].loss)[:count]

    def by_errors(self) -> list[Member]:
        """Most first: a ranking that needs no calibration."""
        target, y = self.rows.target, self.rows.y
        return sorted(self, key=lambda member: -target.errors(y, self[member].labels).sum())

    @property
    def capacity(self) -> int:
        """How many members fit under the memory cap, with scores, calibrated scores and labels."""
        member_bytes = len(self.rows.y) * (8 * self.data.target.width + 2)
        return max(1, int(self._megabytes * 2**20 // member_bytes))

    def let_stand_for(self, member: Member, other: Member) -> None:
        """A member that was sized for all rows is judged by its form on the folds."""
        self._entries[other] = self[member]

    def forget(self, members: Iterable[Member]) -> None:
        for member in members:
            del self._entries[member]

    def trim(self, keep: Collection[Member]) -> None:
        """Forget the weakest members that the memory cap has no room for."""
        if (excess := len(self) - self.capacity) > 0:
            self.forget([member for member in self.by_errors() if member not in keep][:excess])

    def _add(self, group: FitGroup, results: list[FoldScores]) -> None:
        """A fold that stopped for lack of gain stays as it was for the larger sizes."""
        longest = max(len(result.scores) for result in results)
        count = min((len(result.scores) for result in results if result.late), default=longest)
        reached = np.mean([result.reached or group.sizes[-1] for result in results])
        seconds = float(np.mean([result.fit_seconds for result in results]))
        size = max(result.size for result in results)
        for position, member in enumerate(group.members[:count]):
            own = [(result, min(position, len(result.scores) - 1)) for result in results]
            scores = np.concatenate([result.scores[last] for result, last in own])
            models = [result.models[last] for result, last in own if result.models]
            share = shared_fit(member)[1] / reached if reached else 1.0
            self._entries[member] = OutOfFold(
                scores, self.rows, seconds * share, round(size * share), models
            )
