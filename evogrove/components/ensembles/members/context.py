"""The data, workers and limits within which one search fits its members."""

import math
from collections import Counter
from dataclasses import dataclass, field

from evogrove.components.budget import Budget
from evogrove.components.ensembles.members.checkpoint import Checkpoint
from evogrove.components.ensembles.members.fitting import TrainingData
from evogrove.components.ensembles.tree import Member
from evogrove.components.execution.executor import Executor, Outcome

DEFAULT_CACHE_MB = 512
_UNBUDGETED_MEMBER_SECONDS = 600.0


@dataclass
class SearchContext:
    """What the caches of one search share: the data, the workers, the limits and the tallies."""

    data: TrainingData
    executor: Executor
    budget: Budget
    member_time_limit: float
    cache_mb: float = DEFAULT_CACHE_MB
    checkpoint: Checkpoint | None = None
    failures: dict[Member, str] = field(default_factory=dict)
    fits: int = 0
    fit_seconds: float = 0.0

    @property
    def failure_summary(self) -> str:
        causes = Counter(f"{m.classifier.title}: {cause}" for m, cause in self.failures.items())
        return " ".join(f"{n} x {cause.rstrip('.')}." for cause, n in causes.most_common(5))

    def note_failure(self, outcome: Outcome) -> None:
        assert outcome.error
        self.budget.hit_time_limit |= outcome.timed_out
        self.failures.update(dict.fromkeys(outcome.task.group.members, outcome.error))


def default_member_time_limit(budget: Budget, data: TrainingData) -> float:
    """One fit may take half the budget's share of a fold, and at most a quarter of the budget."""
    if math.isinf(budget.seconds):
        return _UNBUDGETED_MEMBER_SECONDS
    return max(0.5, budget.seconds / max(4, 2 * min(len(data.folds), 5)))
