"""When a search stops: the first of its limits, or a signal."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


class Budget:
    """Limits on seconds, generations and candidates; the clock starts at construction."""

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
        self.hit_time_limit = False
        self._signals: set[int] = set()
        self._whole: Budget | None = None
        self._excused = 0.0
        self._started = self._now()

    def part(
        self,
        seconds: float | None = None,
        generations: int | None = None,
        candidates: int | None = None,
    ) -> "Budget":
        """The budget of one search among several. A signal stops them all."""
        part = Budget(seconds, generations, candidates)
        part.per_fit, part._signals, part._whole = self.per_fit, self._signals, self
        part._started = part._now()
        return part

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
        if self._whole:
            self._whole.charge(seconds)

    def excuse(self, seconds: float) -> None:
        """Leave out time in which no work could be done, for its parts too."""
        self._excused += seconds

    def _now(self) -> float:
        return self._whole._now() if self._whole else time.monotonic() - self._excused

    def out_of_time(self) -> bool:
        if self.remaining <= self.reserve:
            self.hit_time_limit = True
            return True
        return self.interrupted

    def reason_to_stop(self, generations: int, candidates: int) -> str | None:
        if self.interrupted:
            return "interrupt"
        if generations >= self.generations:
            return "generations"
        if candidates >= self.candidates:
            return "candidates"
        return "time_budget" if self.out_of_time() else None

    def progress(self, generations: int, candidates: int) -> float:
        shares = (
            self.elapsed / self.seconds,
            generations / max(self.generations, 1),
            candidates / self.candidates,
        )
        return min(1.0, max(shares))

    def stopping_on_signals(self) -> AbstractContextManager[set[int]]:
        return noting_signals(self._signals)


@contextmanager
def noting_signals(seen: set[int]) -> Iterator[set[int]]:
    """Ctrl-C and SIGTERM are only added to `seen`, so that work ends in good order.
    A second Ctrl-C aborts."""

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in seen:
            raise KeyboardInterrupt
        seen.add(number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield seen
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
