"""A folder of finished fits. A search resumes by starting again and finding its fits done."""

import hashlib
import json
import time
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.members.footprint import Footprint
from evogrove.components.ensembles.members.tasks import FoldFit, FoldScores
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.tree import to_dict
from evogrove.components.execution.executor import WORKER_DIED, Outcome
from evogrove.components.persistence.formats import Format

FORMAT = Format("evogrove.checkpoint", 4)
HEADER_FILE = "checkpoint.json"
_SECONDS_BETWEEN_WRITES = 2.0


class Header(NamedTuple):
    """The seed of the search that wrote a checkpoint, its format version, and its rows' digest.

    Searches that wrote version 1 read no words, and told only 250 categories apart. Up to version
    2, they read no emoji, and knew fewer spellings of numbers. Up to version 3, they told apart
    even the categories of a single row. `embedded` names the columns that a text model reads.
    """

    seed: int
    version: int
    digest: str
    embedded: tuple[str, ...] = ()


def stored_header(folder: str | Path | None) -> Header | None:
    if not folder or not (file := Path(folder, HEADER_FILE)).exists():
        return None
    with FORMAT.reading(file.read_text()) as header:
        embedded = tuple(header.get("embedded", ()))
        return Header(int(header["seed"]), header["version"], header["data"], embedded)


def open_checkpoint(folder: Path, data: TrainingData) -> "Checkpoint | None":
    """Open or start the checkpoint in `folder`, and refuse one that belongs to other data.

    An older release may have read the same file as other rows. So its checkpoint is not refused,
    but left untouched, and the result is None.
    """
    header, digest = stored_header(folder), _digest(data)
    if header is None:
        folder.mkdir(parents=True, exist_ok=True)
        embedded = data.schema.embedded if data.schema else []
        text = FORMAT.dumps(seed=data.seed, data=digest, embedded=embedded)
        _write_atomically(folder / HEADER_FILE, lambda file: file.write(text.encode()))
    elif header.digest != digest:
        problem = "The checkpoint belongs to other rows, folds, weights or monotone columns."
        if header.embedded:
            problem += " Or it belongs to another `text_model`."
        if header.version > 2:
            raise InputError(
                f"{problem} Resume with the same data and settings, or start a new search."
            )
        warnings.warn(
            f"{problem} The release that wrote it may have read the file otherwise. This search "
            "makes all its fits again, and saves none.",
            stacklevel=2,
        )
        return None
    return Checkpoint(folder, header.version if header else FORMAT.version)


class Checkpoint:
    """Records the outcomes of fits on folds, and recalls those of an earlier run."""

    def __init__(self, folder: Path, version: int) -> None:
        self._folder = folder
        self._stored: dict[str, tuple[Path, str, dict[str, Any]]] = {}
        self._unwritten: list[Outcome] = []
        self._written_at = time.monotonic()
        for part in sorted(folder.glob("fits-*.npz")):
            try:
                with np.load(part) as arrays:
                    for position, record in enumerate(json.loads(arrays["index"].tobytes())):
                        self._stored[record["task"]] = (part, str(position), record)
            except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
                raise FORMAT.damaged(version, error) from error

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
        footprints = tuple(Footprint(*each) for each in record.get("footprints", ()))
        return outcome._replace(value=value._replace(footprints=footprints))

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
        "footprints": result.footprints if result else (),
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
    X = data.X
    if data.schema and (encoder := data.schema.encoder):
        X = data.schema.without_embeddings(X)
        digest.update(encoder.graph.data)
    for array in (X, data.y, data.fit_weights, data.signs, *fold_rows):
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
