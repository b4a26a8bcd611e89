"""The interface that all executors share: submit tasks, then iterate over their outcomes."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, Self

_POLL_SECONDS = 0.05
_MAX_MESSAGE_LENGTH = 200
# Why a task ended without an answer. Checkpoints store these texts, so they must not change.
WORKER_DIED = "its worker process died"
TIMED_OUT = "it passed its time limit"


class Task(Protocol):
    """A piece of work whose result depends only on itself and on the data that all tasks share."""

    def import_libraries(self) -> None:
        """Import what `run` needs, so that a new worker does that before the clock starts."""

    def run(self, shared: Any) -> object: ...


class Outcome(NamedTuple):
    """A task's `value`, or else an `error`: why it was killed, or the exception that it raised."""

    task: Any
    value: Any
    seconds: float
    error: str | None = None

    @property
    def timed_out(self) -> bool:
        return self.error == TIMED_OUT


def describe_failure(error: Exception) -> str:
    """Return the exception's class and the start of its first line, for `Outcome.error`."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:_MAX_MESSAGE_LENGTH]}"


class Executor(ABC):
    """A queue of tasks, of which up to `workers` run at a time."""

    workers: int

    def __init__(self) -> None:
        self._waiting: deque[tuple[Task, float]] = deque()

    def submit(self, task: Task, limit: float, urgent: bool = False) -> None:
        """Queue a task that is killed after `limit` seconds; an urgent one goes to the front."""
        if urgent:
            self._waiting.appendleft((task, limit))
        else:
            self._waiting.append((task, limit))

    def outcomes(self, give_up: Callable[[], bool]) -> Iterator[Outcome]:
        """Yield outcomes, also of tasks submitted meanwhile, until none is left or `give_up()`."""
        while self._waiting or self._running():
            if give_up():
                self._waiting.clear()
                self._abandon()
                return
            self._dispatch()
            finished = self._collect(_POLL_SECONDS)
            self._dispatch()  # so that no worker idles while the caller handles the outcomes
            yield from finished

    def _dispatch(self) -> None:
        while self._waiting and self._running() < self.workers:
            self._start(*self._waiting.popleft())

    @abstractmethod
    def _running(self) -> int:
        """Count the tasks that have been started and not yet collected."""

    @abstractmethod
    def _start(self, task: Task, limit: float) -> None: ...

    @abstractmethod
    def _collect(self, timeout: float) -> list[Outcome]:
        """Return the outcomes of finished tasks, after waiting up to `timeout` seconds for one."""

    @abstractmethod
    def _abandon(self) -> None:
        """Stop the running tasks."""

    def close(self) -> None:
        self._abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
