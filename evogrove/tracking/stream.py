"""Sends a search's progress to MLflow as it happens, without ever holding the search up."""

import math
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import Metric

from evogrove.components.base.events import Generation
from evogrove.tracking.store import now_in_milliseconds, store_errors

CHECKPOINT = "checkpoint"
_METRICS = (
    "best_fitness",
    "mean_fitness",
    "best_size",
    "evaluations",
    "elapsed_seconds",
    "hypervolume",
    "best_feature_fitness",
    "mean_feature_fitness",
)
_SECONDS_BETWEEN_SENDS = 1.0
_LAST_SEND_SECONDS = 2.0
"""How long a search's end waits for the last send. A silent server must not delay the model."""


class GenerationStream:
    """A search callback that logs each generation's metrics from a background thread.

    It also uploads new files in the `checkpoint` folder. Whatever cannot be sent is kept for the
    next `send`. The thread starts with `start_thread` or the first generation, not before, because
    workers must not be forked while it runs.
    """

    def __init__(self, run_id: str, checkpoint: Path | None = None) -> None:
        self.history: list[Generation] = []
        self._run_id = run_id
        self._checkpoint = checkpoint
        self._client = MlflowClient()
        self._unsent: deque[Metric] = deque()
        self._sent_files: set[Path] = set()
        self._sending = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, daemon=True)

    def start_thread(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def __call__(self, generation: Generation) -> None:
        self.start_thread()
        self.history.append(generation)
        now = now_in_milliseconds()
        values = {name: getattr(generation, name) for name in _METRICS}
        values[f"best_cv_{generation.metric}"] = generation.best_score
        for name, value in values.items():
            if value is not None and math.isfinite(value):
                self._unsent.append(Metric(name, value, now, generation.index))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self.start_thread()
        self._thread.join(_LAST_SEND_SECONDS)

    def send(self) -> None:
        """Send all that is waiting, and raise the store's error if that fails."""
        with self._sending:
            self._send_metrics()
            self._send_checkpoint()

    def _send_metrics(self) -> None:
        # By position, because iterating over a deque fails if the search appends to it meanwhile.
        batch = [self._unsent[position] for position in range(len(self._unsent))]
        if batch:
            self._client.log_batch(self._run_id, metrics=batch)
        for _ in batch:
            self._unsent.popleft()

    def _send_checkpoint(self) -> None:
        if self._checkpoint is None or not self._checkpoint.exists():
            return
        for file in sorted(self._checkpoint.iterdir()):
            if file not in self._sent_files and file.suffix != ".partial":
                self._client.log_artifact(self._run_id, str(file), CHECKPOINT)
                self._sent_files.add(file)

    def _keep_sending(self) -> None:
        stopped = False
        while not stopped:
            stopped = self._stopped.wait(_SECONDS_BETWEEN_SENDS)
            with suppress(*store_errors()):
                self.send()
