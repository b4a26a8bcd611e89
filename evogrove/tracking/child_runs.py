"""A child run for each of a job's searches."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag

from evogrove.components.base.events import Callback, start_threads
from evogrove.tracking.progress import progress
from evogrove.tracking.store import briefly, store_errors
from evogrove.tracking.stream import GenerationStream


class ChildRuns:
    """If the store is away when a search starts, its run is made when it is finished."""

    def __init__(self, parent_id: str) -> None:
        self._client = MlflowClient()
        self._parent = MlflowClient().get_run(parent_id).info
        self._open: dict[str, tuple[str, GenerationStream | None]] = {}
        self._finished: set[str] = set()
        self._current = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        for run_id, _ in self._open.values():  # searches that came to nothing
            with suppress(*store_errors()), briefly():
                self._client.set_terminated(run_id, "FAILED")

    def start(self, name: str) -> list[Callback]:
        self.stop()
        callbacks = [self._current.enter_context(progress(name))]
        with suppress(*store_errors()), briefly():
            stream = GenerationStream(run_id := self._create(name))
            self._open[name] = (run_id, stream)
            callbacks.append(self._current.enter_context(stream))
        start_threads(callbacks)
        return callbacks

    def stop(self) -> None:
        self._current.close()

    def finish(
        self,
        name: str,
        metrics: Mapping[str, float],
        steps: Sequence[Mapping[str, float]],
        tags: Mapping[str, str],
        model_id: str | None = None,
    ) -> None:
        """The `metrics` are also those of the logged model, if one is named. It can be called
        again after an outage."""
        if name in self._finished:
            return
        if name not in self._open:
            self._open[name] = (self._create(name), None)
        run_id, stream = self._open[name]
        if stream:
            stream.send()
        now = int(time.time() * 1000)
        logged = [Metric(key, value, now, 0, model_id) for key, value in metrics.items()]
        logged += [
            Metric(key, value, now, step)
            for step, values in enumerate(steps)
            for key, value in values.items()
        ]
        logged = [metric for metric in logged if math.isfinite(metric.value)]
        self._client.log_batch(run_id, metrics=logged, tags=[RunTag(*tag) for tag in tags.items()])
        self._client.set_terminated(run_id)
        self._finished.add(name)
        del self._open[name]

    def _create(self, name: str) -> str:
        run = self._client.create_run(
            self._parent.experiment_id,
            tags={"mlflow.parentRunId": self._parent.run_id},
            run_name=name,
        )
        return str(run.info.run_id)
