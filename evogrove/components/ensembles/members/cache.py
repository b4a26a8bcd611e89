"""Out-of-fold predictions: each member is fitted once per fold, and searches run on the arrays."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.calibration import fit_calibration
from evogrove.components.ensembles.learners.catalogue import shared_fit
from evogrove.components.ensembles.members.fitted import FittedMember
from evogrove.components.ensembles.members.footprint import Footprint
from evogrove.components.ensembles.members.scheduler import Failures, FitScheduler, Race
from evogrove.components.ensembles.members.tasks import FitGroup, FoldScores, group_by_fit
from evogrove.components.ensembles.members.training_data import ValidationRows
from evogrove.components.ensembles.tree import Member
from evogrove.components.ensembles.voting import MemberScores
from evogrove.components.runtime.outputs import Calibration, Line

DEFAULT_CACHE_MB = 512


class OutOfFold(MemberScores):
    """A member's predictions for the validation `rows`, calibrated on first use.

    `fit_seconds` and `size` are the time and the complexity of one fit. `models` holds the fold
    models of a member that averages them. The `footprint` is zero unless it was measured.
    """

    def __init__(
        self,
        scores: np.ndarray,
        rows: ValidationRows,
        fit_seconds: float = 0.0,
        size: int = 0,
        models: Sequence[FittedMember] = (),
        footprint: Footprint | None = None,
    ) -> None:
        self.scores = np.asfortranarray(scores)
        self._rows = rows
        self.fit_seconds = fit_seconds
        self.size = size
        self.models = models
        self.footprint = footprint or Footprint()
        self.was_cut_short = False
        """Whether time ended its fit, and this is the largest size that it reached."""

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
    `fitted_rows` is the mean number of rows that a fold trains on.
    """

    def __init__(
        self,
        scheduler: FitScheduler,
        megabytes: float = DEFAULT_CACHE_MB,
        folds: Sequence[int] = (),
    ) -> None:
        self.scheduler = scheduler
        self.data = scheduler.data
        self.failures = Failures()
        self._megabytes = megabytes
        self._folds = folds or range(len(self.data.folds))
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
        """Return an empty cache, optionally on other folds, that shares this one's failures."""
        other = MemberCache(self.scheduler, self._megabytes, folds or self._folds)
        other.failures = self.failures
        return other

    def absorb(self, other: "MemberCache") -> None:
        self._entries.update(other)

    def fill(
        self,
        members: Iterable[Member],
        budget: Budget,
        race: Race | None = None,
        seconds: float | None = None,
    ) -> None:
        """Fit what is missing. Members that fail, lose the race or run out of time stay absent.

        If `seconds` is given, boosters and networks stop early and aim to fit a fold in that time.
        The sizes that they do not reach stay absent too.
        """
        groups = group_by_fit(m for m in members if m not in self and m not in self.failures)
        queue = groups
        if race:  # the slowest start first, so that no worker idles at the end of the batch
            times = {m.classifier.name: entry.fit_seconds for m, entry in self.items()}
            queue = sorted(groups, key=lambda group: -times.get(group.base.classifier.name, 0))
        finished: dict[FitGroup, dict[int, FoldScores]] = defaultdict(dict)
        for outcome in self.scheduler.run_fold_fits(queue, self._folds, budget, race, seconds):
            if outcome.error:
                self.failures.record(outcome, budget)
            else:
                budget.hit_time_limit |= outcome.value.out_of_time
                finished[outcome.task.group][outcome.task.fold] = outcome.value
        # Add them in the order requested, so that the number of workers changes nothing.
        for group in groups:
            if len(results := finished.pop(group, {})) == len(self._folds):
                self._add(group, [results[fold] for fold in self._folds])

    def strongest(self, count: int) -> list[Member]:
        return sorted(self, key=lambda member: self[member].loss)[:count]

    def by_errors(self) -> list[Member]:
        """Return the members from most errors to fewest. This ranking needs no calibration."""
        target, y = self.rows.target, self.rows.y
        return sorted(self, key=lambda member: -target.errors(y, self[member].labels).sum())

    @property
    def capacity(self) -> int:
        """How many members fit under the memory cap, with scores, calibrated scores and labels."""
        member_bytes = len(self.rows.y) * (8 * self.data.target.width + 2)
        return max(1, int(self._megabytes * 2**20 // member_bytes))

    def alias(self, resized: Member, member: Member) -> None:
        """Let a member that was resized for the refit use the predictions of its original."""
        self._entries[resized] = self[member]

    def forget(self, members: Iterable[Member]) -> None:
        for member in members:
            del self._entries[member]

    def trim(self, keep: Collection[Member]) -> None:
        """Forget the weakest members that the memory cap has no room for."""
        if (excess := len(self) - self.capacity) > 0:
            self.forget([member for member in self.by_errors() if member not in keep][:excess])

    def _add(self, group: FitGroup, results: list[FoldScores]) -> None:
        """Join a group's results on all folds into an entry for each size that it reached.

        A fold that stopped for lack of gain gives its last predictions for the larger sizes. If a
        fold ran out of time, those sizes get no entry.
        """
        longest = max(len(result.scores) for result in results)
        count = min(
            (len(result.scores) for result in results if result.out_of_time), default=longest
        )
        reached = np.mean([result.reached or group.sizes[-1] for result in results])
        seconds = float(np.mean([result.fit_seconds for result in results]))
        size = max(result.size for result in results)
        footprints = results[0].footprints or (Footprint(),)
        for position, member in enumerate(group.members[:count]):
            stages = [(result, min(position, len(result.scores) - 1)) for result in results]
            scores = np.concatenate([result.scores[stage] for result, stage in stages])
            models = [result.models[stage] for result, stage in stages if result.models]
            fraction = shared_fit(member)[1] / reached if reached else 1.0
            footprint = footprints[min(position, len(footprints) - 1)]
            self._entries[member] = OutOfFold(
                scores, self.rows, seconds * fraction, round(size * fraction), models, footprint
            )
        self._entries[member].was_cut_short = any(result.out_of_time for result in results)
