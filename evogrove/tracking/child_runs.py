"""A child run for each of a job's searches."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag

from evogrove.components.base.events import Callback, start_threads
from evogrove.tracking.progress import progress
from evogrove.tracking.store import briefly, now_in_milliseconds, store_errors
from evogrove.tracking.stream import GenerationStream


class ChildRuns:
    """Creates and finishes one child run for each named search.

    If the store is unreachable when a search starts, its run is created by `finish` instead.
    Runs that were never finished are marked as failed when the `with` block ends.
    """

    def __init__(self, parent_id: str) -> None:
        self._client = MlflowClient()
        self._parent = self._client.get_run(parent_id).info
        self._unfinished: dict[str, tuple[str, GenerationStream | None]] = {}
        self._finished: set[str] = set()
        self._current_callbacks = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        for run_id, _ in self._unfinished.values():
            with suppress(*store_errors()), briefly():
                self._client.set_terminated(run_id, "FAILED")

    def start(self, name: str) -> list[Callback]:
        """Start the run of the next search, and return the callbacks for that search."""
        self.stop()
        callbacks = [self._current_callbacks.enter_context(progress(name))]
        with suppress(*store_errors()), briefly():
            run_id = self._create(name)
            stream = GenerationStream(run_id)
            self._unfinished[name] = (run_id, stream)
            callbacks.append(self._current_callbacks.enter_context(stream))
        start_threads(callbacks)
        return callbacks

    def stop(self) -> None:
        """Stop the current search's progress bar and stream. Its run stays open."""
        self._current_callbacks.close()

    def finish(
        self,
        name: str,
        metrics: Mapping[str, float],
        steps: Sequence[Mapping[str, float]],
        tags: Mapping[str, str],
        model_id: str | None = None,
    ) -> None:
        """Log a search's results and end its run. It is safe to call again after an outage.

        `steps` holds the metrics of each step of a series. If `model_id` is given, `metrics` are
        also linked to that logged model.
        """
        if name in self._finished:
            return
        if name not in self._unfinished:
            self._unfinished[name] = (self._create(name), None)
        run_id, stream = self._unfinished[name]
        if stream:
            stream.send()
        now = now_in_milliseconds()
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
        del self._unfinished[name]

    def _create(self, name: str) -> str:
        run = self._client.create_run(
            self._parent.experiment_id,
            tags={"mlflow.parentRunId": self._parent.run_id},
            run_name=name,
        )
        return str(run.info.run_id)
