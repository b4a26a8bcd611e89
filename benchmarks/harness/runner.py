"""Runs (method, set, fold) cells, one per core, and never one that already has a result."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from evogrove.components.execution.orphans import kill_family

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".benchmark_cache"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Cell:
    """`function` is `module:name` in benchmarks/methods. It gets the split and the `options`."""

    method: str
    dataset: str
    fold: int
    function: str
    options: dict = field(default_factory=dict)
    split: dict = field(default_factory=dict)
    python: str = sys.executable
    kill_after: float = 3600
    fresh_process: bool = False
    whole_machine: bool = False

    @property
    def key(self) -> tuple[str, str, int]:
        return self.method, self.dataset, self.fold


def read_results(path: Path) -> pd.DataFrame:
    lines = path.read_text().splitlines() if path.exists() else []
    table = pd.DataFrame([json.loads(line) for line in lines])
    return table.reindex(
        columns=list(dict.fromkeys(["method", "dataset", "fold", *table, "error"]))
    )


def forget(path: Path, pattern: str) -> None:
    """Remove the results of the methods that match a regular expression."""
    if path.exists():
        lines = pd.Series(path.read_text().splitlines(keepends=True))
        path.write_text("".join(lines[~read_results(path).method.str.fullmatch(pattern)]))


class _Lane:
    """A worker process, pinned to one core or to a list of them."""

    def __init__(self, core: int | list[int], data: Path) -> None:
        self.core, self.data = core, data
        self.process: subprocess.Popen | None = None

    def measure(self, cell: Cell) -> dict:
        if self.process is None or self.process.args[0] != cell.python or cell.fresh_process:
            self.close()
            self.process = subprocess.Popen(
                [cell.python, "-m", "benchmarks.harness.worker", str(self.core)],
                cwd=ROOT,
                env=os.environ | _ONE_THREAD,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        process = self.process
        print(json.dumps(asdict(cell) | {"data": str(self.data)}), file=process.stdin, flush=True)
        answered = select.select([process.stdout], [], [], cell.kill_after)[0]
        if answered and (answer := process.stdout.readline()):
            return json.loads(answer)
        self.close()
        return {"error": "crashed" if answered else f"no result in {cell.kill_after:g} s"}

    def close(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            kill_family(process.pid)
            process.wait()


def _commit() -> str:
    """Empty outside a Git checkout."""
    described = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(described, cwd=ROOT, capture_output=True, text=True).stdout.strip()


def run_cells(cells: Iterable[Cell], data: Path, results: Path, cores: list) -> None:
    done = set(read_results(results)[["method", "dataset", "fold"]].itertuples(False, None))
    waiting = deque({cell.key: cell for cell in cells if cell.key not in done}.values())
    results.parent.mkdir(parents=True, exist_ok=True)
    lock, stopping, commit = threading.Lock(), threading.Event(), _commit()

    def drain(lane: _Lane) -> None:
        while True:
            with lock:
                if not waiting:
                    lane.close()
                    return
                cell = waiting.popleft()
            record = lane.measure(cell) | {"commit": commit}
            if stopping.is_set():
                return
            line = json.dumps(
                dict(zip(("method", "dataset", "fold"), cell.key, strict=True)) | record
            )
            with lock, results.open("a") as file:
                print(line, file=file)
                print(f"[{len(waiting)} left] {line[:160]}", file=sys.stderr)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lanes = [_Lane(core, data.resolve()) for core in cores]
    threads = [threading.Thread(target=drain, args=(lane,), daemon=True) for lane in lanes]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        stopping.set()
        for lane in lanes:
            lane.close()
