"""Whether anything has changed for the versions that need data, in a few requests for them all."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from evogrove import __version__
from evogrove.registry.versions import PAGE_SIZE, every_page

DATA_TAG = "evogrove.data"
_SETTINGS = (DATA_TAG, "evogrove.target", "evogrove.model_output")


class Fingerprints:
    """As they are in one pass over `versions`, by a watcher with these `settings`."""

    def __init__(self, versions: Sequence[ModelVersion], settings: object) -> None:
        self._client, self._versions, self._settings = MlflowClient(), versions, settings

    def digest(self, version: ModelVersion, mapped: str | None) -> str | None:
        """None if that cannot be told, since the rows are named by a URI."""
        own = self._model_tags.get(version.name, {})
        data, *others = (version.tags.get(tag) or own.get(tag) for tag in _SETTINGS)
        if (location := data or mapped) and ":/" in location:
            return None
        facts = (__version__, self._settings, others, location and _stamp(location))
        run = self._runs.get(version.run_id)
        return hashlib.sha256(repr((facts, run)).encode()).hexdigest()[:16]

    @cached_property
    def _model_tags(self) -> Mapping[str, Mapping[str, str]]:
        return {m.name: m.tags for m in every_page(self._client.search_registered_models)}

    @cached_property
    def _runs(self) -> Mapping[str, object]:
        """Each one's end and its logged data sets."""
        ids = sorted({v.run_id for v in self._versions if v.run_id and v.run_id.isalnum()})
        experiments = [one.experiment_id for one in every_page(self._client.search_experiments)]
        found = {}
        for start in range(0, len(ids), PAGE_SIZE):
            listed = ", ".join(map(repr, ids[start : start + PAGE_SIZE]))
            for run in self._client.search_runs(experiments, f"attributes.run_id IN ({listed})"):
                sources = sorted(used.dataset.source for used in run.inputs.dataset_inputs)
                found[run.info.run_id] = (run.info.end_time, list(map(_source_stamp, sources)))
        return found


def _source_stamp(source: str) -> object:
    with suppress(ValueError, AttributeError):
        return source, _stamp(json.loads(source).get("uri", "").removeprefix("file://"))
    return source


def _stamp(location: str) -> object:
    try:
        status = Path(location).expanduser().stat()
    except (OSError, RuntimeError, ValueError):
        return location
    return location, Path(location).is_file() and (status.st_size, status.st_mtime_ns)
