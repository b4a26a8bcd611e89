"""A folder of finished fits. A search resumes by starting again and finding its fits done."""

import hashlib
import json
import time
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.members.tasks import FoldFit, FoldScores
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.tree import to_dict
from evogrove.components.execution.executor import TIMED_OUT, WORKER_DIED, Outcome
from evogrove.components.persistence.formats import Format

FORMAT = Format("evogrove.checkpoint", 2)
_HEADER = "checkpoint.json"
_SECONDS_BETWEEN_WRITES = 2.0


class Header(NamedTuple):
    """Searches that wrote version 1 read no words, and told only 250 categories apart."""

    seed: int
    version: int


def stored_header(folder: str | Path | None) -> Header | None:
    if not folder or not (file := Path(folder, _HEADER)).exists():
        return None
    with FORMAT.reading(file.read_text()) as header:
        return Header(int(header["seed"]), header["version"])


class Checkpoint:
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
            _write_whole(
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
        """Not a fit that was killed, or that has more time now than it had."""
        if not self._stored or (found := self._stored.get(_key(task))) is None:
            return None
        part, array, record = found
        if record["error"] == WORKER_DIED or (
            record["error"] == TIMED_OUT and limit > record["seconds"]
        ):
            return None
        if record["error"]:
            return Outcome(task, None, record["seconds"], record["error"])
        with np.load(part) as arrays:
            return Outcome(
                task,
                FoldScores(
                    arrays[array], record["fit_seconds"], record["size"], *record.get("ended", ())
                ),
                record["seconds"],
            )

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
        index = [
            {
                "task": _key(outcome.task),
                "seconds": outcome.seconds,
                "fit_seconds": outcome.value and outcome.value.fit_seconds,
                "size": outcome.value and outcome.value.size,
                "ended": outcome.value and (outcome.value.reached, outcome.value.late),
                "error": outcome.error,
            }
            for outcome in outcomes
        ]
        arrays = {
            str(n): outcome.value.scores for n, outcome in enumerate(outcomes) if outcome.value
        }
        arrays["index"] = np.frombuffer(json.dumps(index).encode(), np.uint8)
        _write_whole(
            self._folder / f"fits-{time.time_ns()}.npz", lambda file: np.savez(file, **arrays)
        )


def _key(task: FoldFit) -> str:
    return json.dumps(
        [to_dict(task.group.base), task.group.sizes, task.fold, *["stops"] * task.stops]
    )


def _digest(data: TrainingData) -> str:
    digest = hashlib.sha256()
    for array in (
        data.X,
        data.y,
        data.fit_weights,
        data.signs,
        *(rows for fold in data.folds for rows in fold),
    ):
        if array is not None:
            digest.update(
                np.ascontiguousarray(array, dtype=np.float32 if array.ndim == 2 else float).data
            )
    return digest.hexdigest()


def _write_whole(path: Path, write: Any) -> None:
    """A kill must not leave half a file under the final name."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        write(file)
    partial.replace(path)
