"""When a search stops: at the first of its limits, or at a signal.

An estimator listens only for Ctrl-C, and leaves SIGTERM to the program that hosts it. A job owns
its process, so its searches stop at either signal.
"""

import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from types import FrameType

_IN_JOB = ContextVar("in_job", default=False)


OVERTIME = (
    "No model was ready within the time budget, so the search ran on and settled for one member. "
    "Raise the budget."
)


class SearchInterruptedWarning(UserWarning):
    """Ctrl-C ended a search before its limits did."""


class OvertimeWarning(UserWarning):
    """A search ran past its time budget, since it would otherwise have had no model."""


class Budget:
    """Limits on a search's seconds, generations and candidates. The clock starts at once."""

    def __init__(
        self,
        seconds: float | None = None,
        generations: int | None = None,
        candidates: int | None = None,
    ) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self.generations = math.inf if generations is None else generations
        self.candidates = math.inf if candidates is None else candidates
        self.per_fit = math.inf
        """Seconds after which one fit is killed."""
        self.reserve = 0.0
        """Seconds kept back for the work that follows the search."""
        self.overtime = 0.0
        """Further seconds that `overrun` grants."""
        self.per_late_fit = math.inf
        """The `per_fit` that applies in overtime."""
        self.overran = False
        self.hit_time_limit = False
        self._signals: set[int] = set()
        self._parent: Budget | None = None
        self._excused = 0.0
        self._started = self._now()

    def part(
        self,
        seconds: float | None = None,
        generations: int | None = None,
        candidates: int | None = None,
    ) -> "Budget":
        """Return a budget for one search among several. A signal stops them all."""
        part = Budget(seconds, generations, candidates)
        part.per_fit = self.per_fit
        part._signals = self._signals
        part._parent = self
        part._started = part._now()
        return part

    def restart(self) -> None:
        """Start the clock again, on the seconds that are left, or on a tenth if fewer are."""
        self.seconds = max(self.remaining, self.seconds / 10)
        self._started = self._now()

    @property
    def interrupted(self) -> bool:
        return bool(self._signals)

    @property
    def elapsed(self) -> float:
        return self._now() - self._started

    @property
    def remaining(self) -> float:
        return self.seconds - self.elapsed

    def charge(self, seconds: float) -> None:
        """Count time that an earlier, resumed search spent."""
        self._started -= seconds
        if self._parent:
            self._parent.charge(seconds)

    def excuse(self, seconds: float) -> None:
        """Do not count time in which no work could be done. This holds for its parts too."""
        self._excused += seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.excuse(time.monotonic() - began)

    def overrun(self) -> bool:
        """Grant the `overtime` from now on, and tell whether there is any."""
        if not self.overtime or self.interrupted:
            return False
        self.seconds = self.elapsed + self.overtime
        self.per_fit = self.per_late_fit
        self.reserve = 0.0
        self.overran = self.hit_time_limit = True
        return True

    def _now(self) -> float:
        return self._parent._now() if self._parent else time.monotonic() - self._excused

    def out_of_time(self) -> bool:
        """Whether work must end now, because only the reserve is left or a signal came."""
        if self.remaining <= self.reserve:
            self.hit_time_limit = True
            return True
        return self.interrupted

    def reason_to_stop(self, generations: int, candidates: int) -> str | None:
        """Return the name of the limit that these counts or the clock have reached, if any."""
        if self.interrupted:
            return "interrupt"
        if generations >= self.generations:
            return "generations"
        if candidates >= self.candidates:
            return "candidates"
        return "time_budget" if self.out_of_time() else None

    def progress(self, generations: int, candidates: int) -> float:
        """Return how much of the nearest limit is used, from 0 to 1."""
        fractions = (
            self.elapsed / self.seconds,
            generations / max(self.generations, 1),
            candidates / self.candidates,
        )
        return min(1.0, max(fractions))

    def stopping_on_signals(self) -> AbstractContextManager[object]:
        """Within the block, Ctrl-C interrupts this budget. In a job, so does SIGTERM."""
        return noting_signals(self._signals) if _IN_JOB.get() else _noting_ctrl_c(self._signals)

    def warn_if_interrupted(self) -> None:
        """Warn the caller of `fit`. A job reports an interrupt in its own words."""
        if self.interrupted and not _IN_JOB.get():
            warnings.warn(
                "Ctrl-C ended the search early, so the model is only the best so far. Fit it "
                "again before comparing it with others.",
                SearchInterruptedWarning,
                stacklevel=3,
            )


@contextmanager
def running_as_job() -> Iterator[None]:
    """Let the searches within the block take over both Ctrl-C and SIGTERM while they run."""
    token = _IN_JOB.set(True)
    try:
        yield
    finally:
        _IN_JOB.reset(token)


@contextmanager
def noting_signals(seen: set[int]) -> Iterator[set[int]]:
    """Only add Ctrl-C and SIGTERM to `seen`, so that a job's work can end in good order.

    A second Ctrl-C aborts.
    """

    def handle(number: int, frame: FrameType | None) -> None:
        _note(number, seen)

    with _handling(signal.SIGINT, handle), _handling(signal.SIGTERM, handle):
        yield seen


@contextmanager
def raising_on_signals() -> Iterator[None]:
    """Within `noting_signals`, let Ctrl-C and SIGTERM end a block at once."""
    handle = signal.default_int_handler
    with _handling(signal.SIGINT, handle), _handling(signal.SIGTERM, handle):
        yield


def _noting_ctrl_c(seen: set[int]) -> AbstractContextManager[None]:
    """Add Ctrl-C to `seen`, and pass it on to the host's own handler, if there is one."""
    host_handler = signal.getsignal(signal.SIGINT)
    if not callable(host_handler):  # the host ignores it, or does not handle it in Python
        return nullcontext()

    def handle(number: int, frame: FrameType | None) -> None:
        if host_handler is not signal.default_int_handler:
            host_handler(number, frame)
        _note(number, seen)

    return _handling(signal.SIGINT, handle)


def _note(number: int, seen: set[int]) -> None:
    if number == signal.SIGINT and number in seen:
        raise KeyboardInterrupt
    seen.add(number)


@contextmanager
def _handling(number: int, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Set a signal's handler for a block. Python allows that only in the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
