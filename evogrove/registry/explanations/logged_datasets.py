"""Lists the data sets that MLflow has on record for a model, and where their rows are."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.mlflow_tags import MLFLOW_DATASET_CONTEXT, MLFLOW_PARENT_RUN_ID

from evogrove.registry import record
from evogrove.registry.versions import ModelReference

_MAX_ANCESTORS = 3


class LoggedDataset(NamedTuple):
    """A data set, the `location` of its rows, and whose it is, as in "the parent run's"."""

    dataset: Dataset
    location: str
    owner: str
    is_training: bool


def logged_datasets(reference: ModelReference) -> list[LoggedDataset]:
    """List those of the logged model, its run and that run's parents; training sets come first."""
    found = [*_of_logged_model(reference.model_id)]
    for depth, run in enumerate(ancestry(reference.run_id, run_or_none)):
        found += _of_run(run, "the parent run's" if depth else "the run's")
    return sorted(found, key=lambda each: not each.is_training)


def logged_row_count(run_id: str | None, context: str) -> int:
    """Count the rows of a run's data set whose context starts so, or give 0 if that is unknown."""
    run, counts = run_or_none(run_id) if run_id else None, [0]
    for used in run.inputs.dataset_inputs if run else ():
        tags = {tag.key: tag.value for tag in used.tags}
        if tags.get(MLFLOW_DATASET_CONTEXT, "").lower().startswith(context):
            with suppress(ValueError, KeyError, TypeError):
                profile = json.loads(used.dataset.profile)
                counts.append(int(profile.get("num_rows") or profile["features_shape"][0]))
    return max(counts)


def ancestry(run_id: str | None, fetch: Callable[[str], Run | None]) -> Iterator[Run]:
    """Yield a run, its parent and so on."""
    for _ in range(1 + _MAX_ANCESTORS):
        if not run_id or (run := fetch(run_id)) is None:
            return
        yield run
        run_id = run.data.tags.get(MLFLOW_PARENT_RUN_ID)


def evaluated_datasets(version: ModelVersion | None) -> list[LoggedDataset]:
    """List the data sets of the version's latest evaluations."""
    runs = map(run_or_none, evaluation_runs(version) if version else ())
    return [each for run in runs if run for each in _of_run(run, "an evaluation's")]


def evaluation_runs(version: ModelVersion) -> list[str]:
    entries = record.Record.of(version).entries
    return [entries[k].run_id for k in (record.LABELLED, record.UNLABELLED) if k in entries]


def location_in(logged: DatasetInput) -> str | None:
    """Return the file, folder or URI that a source names. A table or a frame in memory has none."""
    dataset = logged.dataset
    # An experiment keeps only the first source of a name and digest, so our runs tag their own.
    text = next((tag.value for tag in logged.tags if tag.key == "evogrove.source"), dataset.source)
    with suppress(ValueError, AttributeError):
        source = json.loads(text)
        location = source.get("uri") or source.get("url")
        if dataset.source_type in ("spark", "delta_table"):
            location = source.get("path")
        if isinstance(location, str) and location != "frame":
            return local_file_uri_to_path(location) if location.startswith("file:") else location
    return None


def _of_logged_model(model_id: str | None) -> Iterator[LoggedDataset]:
    """A logged model names its data sets in its metrics. `evaluate`'s own are left out here."""
    metrics: list[Metric] = []
    with suppress(MlflowException):  # it was logged to another store
        metrics = MlflowClient().get_logged_model(model_id).metrics or [] if model_id else []
    linked = {(each.run_id, each.dataset_digest) for each in metrics if each.dataset_digest}
    for run in map(run_or_none, sorted({run_id for run_id, _ in linked if run_id})):
        if run and "evogrove.job" not in run.data.tags:
            for each in _of_run(run, "the logged model's"):
                if (run.info.run_id, each.dataset.digest) in linked:
                    yield each


def _of_run(run: Run, owner: str) -> Iterator[LoggedDataset]:
    for logged in run.inputs.dataset_inputs if run.inputs else ():
        if location := location_in(logged):
            yield LoggedDataset(logged.dataset, location, owner, _is_training(logged))


def _is_training(logged: DatasetInput) -> bool:
    contexts = (tag.value for tag in logged.tags if tag.key == MLFLOW_DATASET_CONTEXT)
    return any(context.lower().startswith(("train", "fit")) for context in contexts)


def run_or_none(run_id: str | None) -> Run | None:
    with suppress(MlflowException):  # it was deleted, or is in another store
        return MlflowClient().get_run(run_id) if run_id else None
    return None
