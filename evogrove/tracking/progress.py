"""What the user sees while a job runs: a bar on a terminal, plain lines in a log."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from evogrove.components.base.errors import masked
from evogrove.components.base.events import Callback, Generation

_LINES = 10


def printable(text: str) -> str:
    """Users' text must not steer the terminal, nor start a line that CI reads as a command."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def say(text: str) -> None:
    print(printable(masked(text)), file=sys.stderr, flush=True)


@contextmanager
def progress(label: str) -> Iterator[Callback]:
    def status(generation: Generation) -> str:
        return (
            f"generation {generation.index}, best fitness {generation.best_fitness:.4f}, "
            f"size {generation.best_size:g}, {generation.evaluations} tried"
        )

    if not sys.stderr.isatty():
        next_line_at = 0.0

        def print_line(generation: Generation) -> None:
            nonlocal next_line_at
            if generation.progress >= next_line_at:
                next_line_at = min(1.0, generation.progress + 1 / _LINES)
                say(f"{label}: {status(generation)}, {generation.elapsed_seconds:.1f} s")

        yield print_line
        return
    columns = (
        TextColumn(label, markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    bar = Progress(
        *columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False
    )
    shown = _Bar(bar, bar.add_task("starting", total=1), status)
    try:
        yield shown
        bar.update(shown.task, completed=1)
    finally:
        bar.stop()


@dataclass(frozen=True)
class _Bar:
    """It is drawn by a thread, which must not run while workers are forked."""

    bar: Progress
    task: TaskID
    status: Callable[[Generation], str]

    def start_thread(self) -> None:
        self.bar.start()

    def __call__(self, generation: Generation) -> None:
        self.start_thread()
        self.bar.update(
            self.task, completed=generation.progress, description=self.status(generation)
        )
