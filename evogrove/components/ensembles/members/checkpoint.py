"""A folder of finished fits. A search resumes by starting again and finding its fits done."""

import hashlib
import json
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.members.tasks import FoldFit, FoldScores
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.tree import to_dict
from evogrove.components.execution.executor import WORKER_DIED, Outcome
from evogrove.components.persistence.formats import Format

FORMAT = Format("evogrove.checkpoint", 2)
_HEADER = "checkpoint.json"
_SECONDS_BETWEEN_WRITES = 2.0


class Header(NamedTuple):
    """The seed of the search that wrote a checkpoint, and the checkpoint's format version.

    Searches that wrote version 1 read no words, and told only 250 categories apart.
    """

    seed: int
    version: int


def stored_header(folder: str | Path | None) -> Header | None:
    if not folder or not (file := Path(folder, _HEADER)).exists():
        return None
    with FORMAT.reading(file.read_text()) as header:
        return Header(int(header["seed"]), header["version"])


class Checkpoint:
    """Records the outcomes of fits on folds, and recalls those of an earlier run."""

    def __init__(self, folder: Path, data: TrainingData) -> None:
        self._folder = folder
        self._stored: dict[str, tuple[Path, str, dict[str, Any]]] = {}
        self._unwritten: list[Outcome] = []
        self._written_at = time.monotonic()
        digest = _digest(data)
        if (folder / _HEADER).exists():
            self._open(digest)
        else:
            folder.mkdir(parents=True, exist_ok=True)
            _write_atomically(
                folder / _HEADER,
                lambda file: file.write(FORMAT.dumps(seed=data.seed, data=digest).encode()),
            )

    def _open(self, digest: str) -> None:
        with FORMAT.reading((self._folder / _HEADER).read_text()) as header:
            if header["data"] != digest:
                raise InputError(
                    "The checkpoint belongs to other rows, folds, weights or monotone columns. "
                    "Resume with the same data and settings, or start a new search."
                )
        for part in sorted(self._folder.glob("fits-*.npz")):
            try:
                with np.load(part) as arrays:
                    for position, record in enumerate(json.loads(arrays["index"].tobytes())):
                        self._stored[record["task"]] = (part, str(position), record)
            except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
                raise FORMAT.damaged(header["version"], error) from error

    def recall(self, task: FoldFit, limit: float) -> Outcome | None:
        """Return the task's stored outcome, or None if it has to run.

        A fit runs again if its worker died, or if it timed out and now has a longer `limit`.
        """
        if not self._stored or (key := _key(task)) not in self._stored:
            return None
        part, array, record = self._stored[key]
        outcome = Outcome(task, None, record["seconds"], record["error"])
        if outcome.error == WORKER_DIED or (outcome.timed_out and limit > outcome.seconds):
            return None
        if outcome.error:
            return outcome
        with np.load(part) as arrays:
            scores = arrays[array]
        value = FoldScores(scores, record["fit_seconds"], record["size"], *record.get("ended", ()))
        return outcome._replace(value=value)

    def record(self, outcome: Outcome) -> None:
        self._unwritten.append(outcome)
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        outcomes = self._unwritten
        self._unwritten = []
        self._written_at = time.monotonic()
        if not outcomes:
            return
        index = [_index_entry(outcome) for outcome in outcomes]
        arrays = {
            str(n): outcome.value.scores for n, outcome in enumerate(outcomes) if outcome.value
        }
        arrays["index"] = np.frombuffer(json.dumps(index).encode(), np.uint8)
        _write_atomically(
            self._folder / f"fits-{time.time_ns()}.npz", lambda file: np.savez(file, **arrays)
        )


def _index_entry(outcome: Outcome) -> dict[str, Any]:
    result: FoldScores | None = outcome.value
    return {
        "task": _key(outcome.task),
        "seconds": outcome.seconds,
        "fit_seconds": result.fit_seconds if result else None,
        "size": result.size if result else None,
        "ended": (result.reached, result.out_of_time) if result else None,
        "error": outcome.error,
    }


def _key(task: FoldFit) -> str:
    parts = [to_dict(task.group.base), task.group.sizes, task.fold]
    if task.stops_early:
        parts.append("stops")
    return json.dumps(parts)


def _digest(data: TrainingData) -> str:
    """Hash the data that the fits depend on, to tell whether a checkpoint belongs to it."""
    digest = hashlib.sha256()
    fold_rows = [rows for fold in data.folds for rows in fold]
    for array in (data.X, data.y, data.fit_weights, data.signs, *fold_rows):
        if array is not None:
            digest.update(
                np.ascontiguousarray(array, dtype=np.float32 if array.ndim == 2 else float).data
            )
    return digest.hexdigest()


def _write_atomically(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Write under another name and then rename, so that a kill cannot leave half a file."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        write(file)
    partial.replace(path)
