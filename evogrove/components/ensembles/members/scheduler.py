"""Sends fits to the workers, unless the checkpoint already holds their results."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.members.checkpoint import Checkpoint
from evogrove.components.ensembles.members.tasks import FinalFit, FitGroup, FoldFit, FoldScores
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.tree import Member
from evogrove.components.execution.executor import TIMED_OUT, WORKER_DIED, Executor, Outcome

_UNBUDGETED_FIT_SECONDS = 600.0
_MIN_OVERTIME = 30.0

Race = Callable[[FoldScores], bool]
"""Given a group's scores on the first fold, says whether the other folds are worth fitting."""


class Failures(dict[Member, str]):
    """Why each member could not be fitted. `only_timeouts` is true until another cause occurs."""

    only_timeouts = True

    def record(self, outcome: Outcome, budget: Budget) -> None:
        assert outcome.error
        budget.hit_time_limit |= outcome.timed_out
        self.only_timeouts &= outcome.timed_out
        self.update(dict.fromkeys(outcome.task.group.members, outcome.error))

    def forget_timeouts(self) -> None:
        for member in [member for member, cause in self.items() if cause == TIMED_OUT]:
            del self[member]

    def __str__(self) -> str:
        causes = Counter(f"{m.classifier.title}: {cause}" for m, cause in self.items())
        return " ".join(f"{n} x {cause.rstrip('.')}." for cause, n in causes.most_common(5))


class FitScheduler:
    """Runs the fits of one search on an executor.

    `fits` counts the fits on folds that have run, and `fit_seconds` sums the workers' time.
    """

    def __init__(
        self, data: TrainingData, executor: Executor, checkpoint: Checkpoint | None = None
    ) -> None:
        self.data = data
        self.workers = executor.workers
        self.measures = False
        """Whether the first fold of each member also measures its footprint."""
        self.fits = 0
        self.fit_seconds = 0.0
        self._executor = executor
        self._checkpoint = checkpoint

    def run_fold_fits(
        self,
        groups: Sequence[FitGroup],
        folds: Sequence[int],
        budget: Budget,
        race: Race | None,
        seconds: float | None = None,
    ) -> list[Outcome]:
        """Fit each group on the first fold, and on the others if it succeeds and wins the race."""
        outcomes: list[Outcome] = []

        def request(task: FoldFit, urgent: bool) -> None:
            # A checkpoint holds no models, so the fits whose models are kept must run again.
            stored = None if task.keeps_models(self.data) else self._checkpoint
            if stored and (outcome := stored.recall(task, budget.per_fit)):
                budget.charge(outcome.seconds / self.workers)
                accept(outcome)
            else:
                self._executor.submit(task, budget.per_fit, urgent)

        def accept(outcome: Outcome) -> None:
            outcomes.append(outcome)
            group, fold = outcome.task.group, outcome.task.fold
            goes_on = not outcome.error and fold == folds[0] and len(folds) > 1
            if goes_on and (race is None or race(outcome.value)):
                for other in reversed(folds[1:]):
                    request(FoldFit(group, other, seconds), urgent=True)

        for group in groups:
            request(FoldFit(group, folds[0], seconds, self.measures), urgent=False)
        for outcome in self._outcomes(budget.out_of_time, lambda task: budget.per_fit):
            if self._checkpoint:
                self._checkpoint.record(outcome)
            accept(outcome)
        if self._checkpoint:
            self._checkpoint.flush()
        return outcomes

    def run_final_fits(
        self, limits: Mapping[FinalFit, float], give_up: Callable[[], bool]
    ) -> list[Outcome]:
        """Run each task within its limit in seconds, until all have ended or `give_up()`."""
        for task, limit in limits.items():
            self._executor.submit(task, limit)
        return list(self._outcomes(give_up, limits.__getitem__))

    def _outcomes(
        self, give_up: Callable[[], bool], limit_of: Callable[..., float]
    ) -> Iterator[Outcome]:
        """Yield the outcomes of the submitted tasks. One whose worker died gets a second try."""
        retried = set()
        for outcome in self._executor.outcomes(give_up):
            self.fits += isinstance(outcome.task, FoldFit)
            self.fit_seconds += outcome.seconds
            if outcome.error == WORKER_DIED and outcome.task not in retried:
                retried.add(outcome.task)
                self._executor.submit(outcome.task, limit_of(outcome.task), urgent=True)
            else:
                yield outcome


def limit_fits(budget: Budget, folds: int, member_time_limit: float | None) -> None:
    """Set the budget's limit on one fit, and the overtime of a search that would have no model."""
    budget.per_fit = member_time_limit or usual_fit_limit(budget.seconds, folds)
    if math.isfinite(budget.seconds):
        budget.overtime = max(_MIN_OVERTIME, 3 * budget.seconds)
        budget.per_late_fit = member_time_limit or usual_fit_limit(budget.overtime, folds)


def usual_fit_limit(seconds: float, folds: int) -> float:
    """Return the default seconds after which a fit is killed, given the search's budget.

    At that pace, one member's folds and refit would take the whole budget.
    """
    if math.isinf(seconds):
        return _UNBUDGETED_FIT_SECONDS
    return max(0.5, seconds / max(3, min(folds, 5) + 1))
