"""Tells a watcher whether a version that lacked data is worth another try.

A version's fingerprint is a hash of everything that could give it rows: its tags, its data file and
its run. The fingerprints of all versions take only a few requests in total.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import mlflow
from mlflow.entities.model_registry import ModelVersion

from evogrove import __version__
from evogrove.registry.explanations.data_sources import DATA_TAG

_RUNS_PER_REQUEST = 200
_SETTING_TAGS = (DATA_TAG, "evogrove.target", "evogrove.model_output")


class Fingerprints:
    """The fingerprints of `versions` during one pass. They also cover the watcher's `settings`."""

    def __init__(self, versions: Sequence[ModelVersion], settings: object) -> None:
        self._versions = versions
        self._settings = settings

    def digest(self, version: ModelVersion, mapped_location: str | None) -> str | None:
        """Return a version's fingerprint, or None if its rows are at a URI, which we cannot watch.

        `mapped_location` is the version's entry in the data map, if it has one.
        """
        model_tags = self._model_tags.get(version.name, {})
        data, *other_tags = [version.tags.get(tag) or model_tags.get(tag) for tag in _SETTING_TAGS]
        location = data or mapped_location
        if location and ":/" in location:
            return None
        file = _file_stamp(location) if location else None
        facts = (__version__, self._settings, other_tags, file)
        run = self._run_stamps.get(version.run_id)
        return hashlib.sha256(repr((facts, run)).encode()).hexdigest()[:16]

    @cached_property
    def _model_tags(self) -> Mapping[str, Mapping[str, str]]:
        return {m.name: m.tags for m in mlflow.search_registered_models()}

    @cached_property
    def _run_stamps(self) -> Mapping[str, object]:
        """The end time and the logged data sets of each version's run, by the run's ID."""
        ids = sorted({v.run_id for v in self._versions if v.run_id and v.run_id.isalnum()})
        experiments = [experiment.experiment_id for experiment in mlflow.search_experiments()]
        stamps = {}
        for start in range(0, len(ids), _RUNS_PER_REQUEST):
            listed = ", ".join(map(repr, ids[start : start + _RUNS_PER_REQUEST]))
            among_listed = f"attributes.run_id IN ({listed})"
            for run in mlflow.search_runs(experiments, among_listed, output_format="list"):
                sources = sorted(logged.dataset.source for logged in run.inputs.dataset_inputs)
                stamps[run.info.run_id] = (run.info.end_time, list(map(_source_stamp, sources)))
        return stamps


def _source_stamp(source: str) -> object:
    """Return a logged data set's JSON source, with the stamp of the file that it names."""
    with suppress(ValueError, AttributeError):
        return source, _file_stamp(json.loads(source).get("uri", "").removeprefix("file://"))
    return source


def _file_stamp(location: str) -> object:
    """Return a value that changes when the file appears, disappears or is modified."""
    try:
        status = Path(location).expanduser().stat()
    except (OSError, RuntimeError, ValueError):
        return location
    return location, Path(location).is_file() and (status.st_size, status.st_mtime_ns)
