"""What the user sees while a job runs: a bar on a terminal, plain lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from evogrove.components.base.errors import masked
from evogrove.components.base.escaping import printable
from evogrove.components.base.events import Callback, Generation
from evogrove.components.base.number_text import score_text
from evogrove.components.base.setting_names import respelt

_LINES_PER_SEARCH = 10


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
        self.display = Progress(
            TextColumn(label, markup=False),
            BarColumn(20),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self.task = self.display.add_task("starting", total=1)

    def start_thread(self) -> None:
        self.display.start()

    def __call__(self, generation: Generation) -> None:
        self.start_thread()
        self.display.update(
            self.task, completed=generation.progress, description=_status(generation)
        )
