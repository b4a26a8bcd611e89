"""Runs a stream of tasks on workers, and gives their values in the order of the tasks."""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from evogrove.components.base.errors import InputError, JobError
from evogrove.components.execution.executor import WORKER_DIED, Executor, Task

_TRIES = 3
_AHEAD = 3
"""So many tasks for each worker may be waiting, running or done out of turn."""


class _Numbered(NamedTuple):
    """A task with its place in the stream. It returns our own errors, so that they stay whole."""

    number: int
    task: Task
    tries: int = 1

    def import_libraries(self) -> None:
        self.task.import_libraries()

    def run(self, shared: Any) -> object:
        try:
            return self.task.run(shared)
        except (InputError, JobError) as error:
            return error


def in_order(executor: Executor, tasks: Iterable[Task]) -> Iterator[Any]:
    """Yield each task's value. The task of a worker that is lost goes to another."""
    waiting, done, given, taken = enumerate(tasks), dict[int, Any](), 0, 0

    def top_up() -> None:
        nonlocal taken
        for number, task in islice(waiting, _AHEAD * executor.workers - (taken - given)):
            executor.submit(_Numbered(number, task), inf)
            taken += 1

    top_up()
    for outcome in executor.outcomes(lambda: False):
        numbered: _Numbered = outcome.task
        if outcome.error == WORKER_DIED and numbered.tries < _TRIES:
            executor.submit(numbered._replace(tries=numbered.tries + 1), inf, urgent=True)
            continue
        if outcome.error:
            raise JobError(f"A worker failed: {outcome.error}. Try with `n_jobs=1`.")
        if isinstance(outcome.value, Exception):
            raise outcome.value
        done[numbered.number] = outcome.value
        while given in done:
            yield done.pop(given)
            given += 1
        top_up()
