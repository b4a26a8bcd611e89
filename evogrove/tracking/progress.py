"""What the user sees while a job runs: a bar on a terminal, plain lines in a log."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from evogrove.components.events import Callback, Generation

_LINES = 10


def printable(text: str) -> str:
    """Users' text must not steer the terminal, nor start a line that CI reads as a command."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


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
    with Progress(
        *columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda generation: bar.update(
            task, completed=generation.progress, description=status(generation)
        )
        bar.update(task, completed=1)
