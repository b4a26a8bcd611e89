"""The interface behind which tasks run."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, Self

WORKER_DIED = "its worker process died"
TIMED_OUT = "it passed its time limit"
_POLL_SECONDS = 0.05


class Task(Protocol):
    """Pure work: its result depends only on the task and on the data that all tasks share."""

    def import_libraries(self) -> None: ...

    def run(self, shared: Any) -> Any: ...


class Outcome(NamedTuple):
    """A failure is data: `error` says why there is no `value`."""

    task: Any
    value: Any
    seconds: float
    error: str | None = None

    @property
    def timed_out(self) -> bool:
        return self.error == TIMED_OUT


class Executor(ABC):
    workers: int

    def __init__(self) -> None:
        self._waiting: deque[tuple[Task, float]] = deque()

    def submit(self, task: Task, limit: float, urgent: bool = False) -> None:
        """Queue a task that is killed after `limit` seconds; an urgent one goes to the front."""
        (self._waiting.appendleft if urgent else self._waiting.append)((task, limit))

    def outcomes(self, give_up: Callable[[], bool]) -> Iterator[Outcome]:
        """Yield outcomes, also of tasks submitted meanwhile, until none is left or `give_up()`."""
        while self._waiting or self._running():
            if give_up():
                self._waiting.clear()
                self._abandon()
                return
            self._dispatch()
            finished = self._collect(_POLL_SECONDS)
            self._dispatch()
            yield from finished

    def _dispatch(self) -> None:
        while self._waiting and self._running() < self.workers:
            self._start(*self._waiting.popleft())

    @abstractmethod
    def _running(self) -> int: ...

    @abstractmethod
    def _start(self, task: Task, limit: float) -> None: ...

    @abstractmethod
    def _collect(self, timeout: float) -> list[Outcome]: ...

    @abstractmethod
    def _abandon(self) -> None:
        """Stop the running tasks."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
