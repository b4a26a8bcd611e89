"""A job's MLflow run."""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.utils.validation import MAX_INPUT_TAG_VALUE_SIZE

from evogrove import __version__
from evogrove.components.base.errors import InputError, JobError, cause_of, masked
from evogrove.components.base.setting_names import respelt
from evogrove.components.io.conversion import ORIGIN_KEY
from evogrove.components.io.public_sets import PUBLIC_SOURCES
from evogrove.components.io.writing import write_csv
from evogrove.components.persistence.atomic_copy import Stamp, files_in, stamp
from evogrove.components.persistence.formats import Format, tag_text
from evogrove.components.persistence.output_folder import write_files
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.tracking.notes import write_note
from evogrove.tracking.progress import warn
from evogrove.tracking.store import briefly, now_in_milliseconds, store_errors

SETTINGS = Format("evogrove.settings", 1)
SETTINGS_FILE = "settings.json"
REPORT_FILE = "report.html"
PARENT_VARIABLE = "EVOGROVE_PARENT_RUN_ID"
"""The environment variable that names a parent run which another process has open."""


class CannotStartRunError(InputError):
    """The store refused to create the job's run."""


class JobRun:
    """The open run of a job.

    Artifacts are written to the local `folder` and sent by `upload`, so they can still be saved
    if the store fails. `metrics` and `tags` hold all that it has logged.
    """

    def __init__(self, run: mlflow.ActiveRun, folder: Path) -> None:
        self.id: str = run.info.run_id
        self.artifact_uri: str = run.info.artifact_uri
        self.folder = folder
        self.metrics: dict[str, float] = {}
        self.tags: dict[str, str] = {}
        self._uploaded: set[Stamp] = set()
        self._client = MlflowClient()

    def write(self, files: Mapping[str, str | pd.DataFrame]) -> None:
        """Write texts, and tables as CSV."""
        for name, content in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            if isinstance(content, str):
                (self.folder / name).write_text(content, "utf-8")
            else:
                write_csv(content, self.folder / name)

    def settle(self, **resolved: object) -> None:
        """Record the values that the job chose for flags that the user did not set."""
        job, settings = read_settings((self.folder / SETTINGS_FILE).read_text("utf-8"))
        self.write({SETTINGS_FILE: SETTINGS.dumps(job=job, settings=settings | resolved)})

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        finite = {name: float(value) for name, value in metrics.items() if math.isfinite(value)}
        self.metrics |= finite
        now = now_in_milliseconds()
        self._client.log_batch(
            self.id, metrics=[Metric(name, value, now, 0) for name, value in finite.items()]
        )

    def set_tags(self, tags: Mapping[str, object]) -> None:
        texts = {name: masked(respelt(tag_text(value)))[:5000] for name, value in tags.items()}
        self.tags |= texts
        self._client.log_batch(self.id, tags=[RunTag(*pair) for pair in texts.items()])

    def log_data(
        self, name: str, location: str, table: pd.DataFrame, context: str, rows: int | None = None
    ) -> None:
        """Record a table's location, size and digest as an input of the run, but not its rows.

        The `table` may stand for more `rows`.
        """
        rows = rows or len(table)
        kind, source = _data_source(location, table.attrs.get(ORIGIN_KEY, {}))
        profile = {"num_rows": rows, "num_elements": rows * table.shape[1]}
        dataset = Dataset(
            name[:400], digest(table), kind, json.dumps(source), profile=json.dumps(profile)
        )
        tags = [InputTag("mlflow.data.context", context)]
        # An experiment keeps only the first source of a name and digest. A tag is the run's own.
        if len(dataset.source) <= MAX_INPUT_TAG_VALUE_SIZE:
            tags.append(InputTag("evogrove.source", dataset.source))
        self._client.log_inputs(self.id, [DatasetInput(dataset, tags)])

    def upload(self) -> None:
        """Send the files that are new or have changed."""
        for place, file in files_in({"": self.folder}).items():
            if stamp(file) not in self._uploaded:
                within = place.parent.as_posix() if place.parent.name else None
                self._client.log_artifact(self.id, str(file), within)
                self._uploaded.add(stamp(file))

    def copy_to(self, folder: str | None) -> None:
        if folder:
            write_files(files_in({"": self.folder}), Path(folder))


def _data_source(location: str, origin: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Give MLflow's type and form of a source. Its `uri` is always what `data` would take."""
    if "query" in origin:
        return "sql", {"uri": f"{masked(location.partition('#')[0])}#{origin['query']}"}
    if ":/" in location:
        scheme, uri = location.partition(":")[0], masked(location)
    else:
        scheme, path = "file", Path(location).expanduser()
        is_path = location != "frame" and not location.startswith(PUBLIC_SOURCES)
        uri = str(path.absolute()) if is_path or path.exists() else location
    if "delta_table_version" in origin:
        return "delta_table", {"uri": uri, "path": uri, **origin}
    if scheme in ("http", "https"):
        return "http", {"uri": uri, "url": uri}
    return {"file": "local", "abfs": "abfss"}.get(scheme, scheme), {"uri": uri}


def setting_text(value: object) -> str:
    """Give a setting as the run's parameters show it."""
    return str(_stored(value))[:6000]


def _stored(value: object) -> object:
    """Make a setting fit for JSON, without its secrets. A frame or a model gives only its type."""
    if isinstance(value, str):
        return masked(value)
    if isinstance(value, Mapping):
        return {str(key): _stored(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_stored, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | None) else f"<{type(value).__name__}>"


def digest(table: pd.DataFrame) -> str:
    """Return a short hash of all of a table's rows. MLflow's own digest reads only the first."""
    hashable = table.copy(deep=False)
    for name in table.columns[table.dtypes == "object"]:
        # pandas would decode bytes as UTF-8, which a UUID or a hash is not.
        cells = table[name].map(lambda cell: repr(cell) if isinstance(cell, bytes) else cell)
        hashable[name] = cells.astype(str)
    row_hashes = pd.util.hash_pandas_object(hashable, index=False).to_numpy()
    return hashlib.sha256(row_hashes).hexdigest()[:12]


@contextmanager
def open_run(
    job: str, name: str, settings: Mapping[str, object], parent: JobRun | None = None
) -> Iterator[JobRun]:
    """Open a job's run for a `with` block, and end it as finished, failed or killed.

    Under `mlflow run` it is the run that MLflow created. Otherwise it is a new run, nested in the
    `parent`, or else in the active run if there is one.
    """
    try:
        active = mlflow.start_run(nested=mlflow.active_run() is not None)
    except store_errors() as error:
        raise CannotStartRunError(
            f"Cannot start a run: {cause_of(error)}. The job needs an experiment that it may "
            "write to, and under `mlflow run` an absolute MLFLOW_TRACKING_URI."
        ) from error
    status = "FAILED"
    try:
        with scratch_folder() as folder:
            run = JobRun(active, folder)
            run.set_tags(
                {"mlflow.runName": name[:240], "evogrove.job": job, "evogrove.version": __version__}
            )
            if parent_id := parent.id if parent else os.environ.get(PARENT_VARIABLE):
                run.set_tags({"mlflow.parentRunId": parent_id})
            _log_settings(run, job, settings, already_logged=active.data.params)
            yield run
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    except (InputError, JobError) as error:
        with suppress(*store_errors()), briefly():
            write_note(active.info.run_id, [f"Error: {error}"])
        raise
    finally:
        timeouts = nullcontext() if status == "FINISHED" else briefly()
        with suppress(*store_errors()), timeouts:
            mlflow.end_run(status)


def _log_settings(
    run: JobRun, job: str, settings: Mapping[str, object], already_logged: Mapping[str, str]
) -> None:
    """Log the settings as params and as a file, which also proves that artifacts can be written."""
    settings = {key: _stored(value) for key, value in settings.items()}
    if exposed := [key for key, value in already_logged.items() if masked(value) != value]:
        warn(
            f"`mlflow run` has stored -P {exposed[0]} as it was typed, with what may be a secret. "
            "Revoke that, and pass credentials through the environment."
        )
    # `mlflow run` has logged the params that it was given, and a key cannot be logged twice.
    params = [
        Param(key, setting_text(value))
        for key, value in settings.items()
        if value is not None and key not in already_logged
    ]
    MlflowClient().log_batch(run.id, params=params)
    run.write({SETTINGS_FILE: SETTINGS.dumps(job=job, settings=settings)})
    try:
        run.upload()
    except store_errors() as error:
        raise JobError(
            f"Cannot write artifacts to {run.artifact_uri}: {cause_of(error)}. Make that "
            "place writable, or use another experiment."
        ) from error


def stored_settings(run_id: str) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings of the job that made a run."""
    try:
        text = mlflow.artifacts.load_text(
            f"{MlflowClient().get_run(run_id).info.artifact_uri}/{SETTINGS_FILE}"
        )
    except store_errors() as error:
        raise InputError(
            f"Cannot find an evogrove run {run_id!r}: {cause_of(error)}. Check the run ID."
        ) from error
    return read_settings(text)


def read_settings(text: str) -> tuple[str, dict[str, Any]]:
    with SETTINGS.reading(text) as document:
        return document["job"], document["settings"]
