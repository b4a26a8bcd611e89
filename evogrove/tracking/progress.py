"""What the user sees while a job runs: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from evogrove.components.base.errors import masked
from evogrove.components.base.escaping import printable
from evogrove.components.base.events import Callback, Generation
from evogrove.components.base.number_text import score_text
from evogrove.components.base.setting_names import respelt

_LINES_PER_SEARCH = 10
_SECONDS_BEFORE_A_BAR, _SECONDS_BETWEEN_LINES = 1, 5


def say(text: str) -> None:
    """Print one line to stderr, without passwords or control characters."""
    print(printable(masked(respelt(text))), file=sys.stderr, flush=True)


@dataclass
class Remarks:
    """The warnings and the notes that a job has printed."""

    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


_LISTENING: ContextVar[tuple[Remarks, ...]] = ContextVar("listening", default=())


@contextmanager
def keeping_remarks() -> Iterator[None]:
    """Keep what is warned of or noted in this block. A block around it keeps that too."""
    token = _LISTENING.set((*_LISTENING.get(), Remarks()))
    try:
        yield
    finally:
        _LISTENING.reset(token)


def remarks() -> Remarks:
    """Return what the innermost `keeping_remarks` has kept."""
    return (Remarks(), *_LISTENING.get())[-1]


def warn(text: str) -> None:
    """Print a warning, and keep it for the report's first page."""
    say(f"Warning: {text}")
    for each in _LISTENING.get():
        each.warnings.append(masked(respelt(text)))


def note(text: str) -> None:
    """Print a note, and keep it for the report's details."""
    say(text)
    for each in _LISTENING.get():
        each.notes.append(masked(respelt(text)))


@contextmanager
def progress(label: str) -> Iterator[Callback]:
    """Yield a callback that shows a search's progress under the given label."""
    if not sys.stderr.isatty():
        yield _line_printer(label)
        return
    bar = _Bar(label)
    try:
        yield bar
        bar.display.update(bar.task, completed=1)
    finally:
        bar.display.stop()


@contextmanager
def row_progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts further rows as done, of about `total`. Quick work shows none.

    No thread draws the bar, because a search may have to fork its workers afterwards.
    """
    bar = _display(label, auto_refresh=False, transient=True)
    task, done, shown_at = bar.add_task("", total=total), 0, time.monotonic()

    def advance(rows: int) -> None:
        nonlocal done, shown_at
        done, waited = done + rows, time.monotonic() - shown_at
        status = f"{done:,} rows" + (f", {min(done / total, 1):.0%}" if total else "")
        if sys.stderr.isatty() and waited > _SECONDS_BEFORE_A_BAR:
            bar.start()
            bar.update(task, completed=done, description=status, refresh=True)
        elif waited > _SECONDS_BETWEEN_LINES:
            say(f"{label}: {status}")
            shown_at += waited

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def _display(label: str, **options: Any) -> Progress:
    return Progress(
        TextColumn(label, markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        console=Console(stderr=True),
        redirect_stdout=False,
        **options,
    )


def _status(generation: Generation) -> str:
    score = ""
    if generation.best_score is not None:
        score = f"{generation.metric} {score_text(generation.best_score)}, "
    return (
        f"generation {generation.index}, {score}best fitness {generation.best_fitness:.4f}, "
        f"size {generation.best_size:g}, {generation.evaluations} tried"
    )


def _line_printer(label: str) -> Callback:
    next_line_at = 0.0

    def print_line(generation: Generation) -> None:
        nonlocal next_line_at
        if generation.progress >= next_line_at:
            next_line_at = min(1.0, generation.progress + 1 / _LINES_PER_SEARCH)
            say(f"{label}: {_status(generation)}, {generation.elapsed_seconds:.1f} s")

    return print_line


class _Bar:
    """A progress bar. Its drawing thread starts late, because workers must be forked first."""

    def __init__(self, label: str) -> None:
        self.display = _display(label, refresh_per_second=4)
        self.task = self.display.add_task("starting", total=1)

    def start_thread(self) -> None:
        self.display.start()

    def __call__(self, generation: Generation) -> None:
        self.start_thread()
        self.display.update(
            self.task, completed=generation.progress, description=_status(generation)
        )
