"""Tells a watcher whether a version that lacked real rows is worth another try.

A version's fingerprint is a hash of everything that could give it rows: its tags, its data file,
its run, that run's parents and its evaluations. All versions together take only a few requests.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import mlflow
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from evogrove import __version__
from evogrove.components.base.errors import InputError
from evogrove.registry.explanations.data_sources import DATA_TAG
from evogrove.registry.explanations.logged_datasets import ancestry, evaluation_runs, location_in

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
        run = [self._run_stamps.get(run_id) for run_id in _runs_of(version)]
        return hashlib.sha256(repr((facts, run)).encode()).hexdigest()[:16]

    @cached_property
    def _model_tags(self) -> Mapping[str, Mapping[str, str]]:
        return {m.name: m.tags for m in mlflow.search_registered_models()}

    @cached_property
    def _run_stamps(self) -> Mapping[str | None, object]:
        """The end time and the logged data sets of each run and of its parents, by its ID."""
        runs: dict[str, Run] = {}
        asked: set[str | None] = set()
        wanted = {run_id for version in self._versions for run_id in _runs_of(version)}
        experiments = [experiment.experiment_id for experiment in mlflow.search_experiments()]
        while ids := sorted(each for each in wanted - asked if each and each.isalnum()):
            asked |= wanted
            for start in range(0, len(ids), _RUNS_PER_REQUEST):
                listed = ", ".join(map(repr, ids[start : start + _RUNS_PER_REQUEST]))
                among_listed = f"attributes.run_id IN ({listed})"
                for run in mlflow.search_runs(experiments, among_listed, output_format="list"):
                    runs[run.info.run_id] = run
                    wanted.add(run.data.tags.get(MLFLOW_PARENT_RUN_ID))
        return {run_id: list(map(_run_stamp, ancestry(run_id, runs.get))) for run_id in runs}


def _runs_of(version: ModelVersion) -> list[str | None]:
    try:
        return [version.run_id, *evaluation_runs(version)]
    except InputError:  # a record that we cannot read must not stop the pass
        return [version.run_id]


def _run_stamp(run: Run) -> object:
    locations = sorted(filter(None, map(location_in, run.inputs.dataset_inputs)))
    return run.info.end_time, list(map(_file_stamp, locations))


def _file_stamp(location: str) -> object:
    """Return a value that changes when the file appears, disappears or is modified."""
    try:
        status = Path(location).expanduser().stat()
    except (OSError, RuntimeError, ValueError):
        return location
    return location, Path(location).is_file() and (status.st_size, status.st_mtime_ns)
