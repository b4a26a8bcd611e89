"""Finds rows to explain a model on."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import yaml
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError, cause_of, cloud_errors, masked
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.public_sets import PUBLIC_SOURCES
from evogrove.components.io.reading import read_whole
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.explanations.obstacles import NeedsDataError
from evogrove.registry.explanations.reference_rows import has_reference_rows, read_reference_rows
from evogrove.registry.versions import ModelReference, files_uri
from evogrove.registry.watcher.fingerprints import DATA_TAG

MIN_EXAMPLE_ROWS = 50
_NO_FILES = ("spark", "delta_table", "hugging_face")
"""Data sources that would start an engine or a download, and still give no file."""


@dataclass(frozen=True)
class FoundRows:
    """`test` is set if the source keeps rows apart that the model never saw.
    `target` is the label column if the source knows it, and empty if it knows there is none."""

    rows: pd.DataFrame
    test: pd.DataFrame | None = None
    target: str | None = None


@dataclass(frozen=True)
class RowSource:
    """`kind` is one of: data, tag, data_map, reference_rows, logged_dataset, input_example."""

    kind: str
    location: str
    read: Callable[[ReadOptions], FoundRows]

    @property
    def description(self) -> str:
        fixed = {
            "reference_rows": "the run's reference rows",
            "input_example": "the model's input example",
        }
        named_by = {
            "tag": f"the {DATA_TAG} tag",
            "data_map": "the data map",
            "logged_dataset": "the run's logged data set",
        }
        return fixed.get(self.kind) or masked(self.location) + (
            f" ({named_by[self.kind]})" if self.kind in named_by else ""
        )


@contextmanager
def local_file(location: str) -> Iterator[str]:
    """A path that the reader can open; an MLflow artifact URI is downloaded for the block."""
    if location.startswith(PUBLIC_SOURCES) or not re.match(r"[a-z][a-z0-9+.-]+:/", location):
        if (
            not _exists(location)
            and not Path(location).is_absolute()
            and os.environ.get("EVOGROVE_UNDER_MLFLOW_RUN")
        ):
            raise InputError(
                f"{location} does not exist in the project's folder, where `mlflow run` looks for "
                f'relative paths. Give an absolute path, such as "$PWD/{location}".'
            )
        yield location
        return
    with scratch_folder() as scratch:
        try:
            path = mlflow.artifacts.download_artifacts(location, dst_path=str(scratch))
        except (MlflowException, OSError, ImportError, *cloud_errors()) as error:
            raise InputError(
                f"Cannot download {location}: {cause_of(error)}. Check the URI."
            ) from error
        yield path


def read_location(location: str, options: ReadOptions) -> pd.DataFrame:
    with local_file(location) as path:
        return read_whole(path, options)


def model_setting(reference: ModelReference, tag: str) -> str | None:
    """A tag of the version or, failing that, of its registered model."""
    if reference.version is None:
        return None
    value: str | None = reference.version.tags.get(tag) or MlflowClient().get_registered_model(
        reference.version.name
    ).tags.get(tag)
    return value


def find_rows(reference: ModelReference, data: str | None, data_map: str | None) -> RowSource:
    """The first source that there is, without running any of the model's code."""
    if data:
        return _file_source("data", data)
    for kind, location in (
        ("tag", model_setting(reference, DATA_TAG)),
        ("data_map", _mapped(reference, data_map)),
    ):
        if location and not _exists(location) and ":/" not in location:
            raise NeedsDataError(
                f"{location}, named by the {kind.replace('_', ' ')}, does not exist. Put "
                "the rows there, or correct it."
            )
        if location:
            return _file_source(kind, location)
    if (
        source := reference_rows_of(reference.run_id)
        or _logged_dataset(reference)
        or _input_example(reference)
    ):
        return source
    remedy = "Pass --data."
    if reference.version:
        remedy = (
            f"Set the tag {DATA_TAG} on the version or its model to a file or artifact URI, list "
            "the model in a --data-map file, or run `explain` with --data."
        )
    raise NeedsDataError(f"There are no rows to explain {reference.uri} on. {remedy}")


def read_data_map(path: str) -> dict[str, str]:
    """Model names or patterns to data. Relative paths start at the map's own folder."""
    try:
        entries = yaml.safe_load(Path(path).read_bytes()) or {}
        return {
            str(name): location if ":" in location else str(Path(path).absolute().parent / location)
            for name, location in entries.items()
        }
    except (OSError, yaml.YAMLError, AttributeError, TypeError) as error:
        raise InputError(
            f"Cannot read the data map {path}: {error}. Give YAML lines of the form "
            "`model name: data file`."
        ) from error


def _exists(location: str) -> bool:
    return location.startswith(PUBLIC_SOURCES) or Path(location).expanduser().exists()


def _file_source(kind: str, location: str) -> RowSource:
    return RowSource(kind, location, lambda options: FoundRows(read_location(location, options)))


def _mapped(reference: ModelReference, data_map: str | None) -> str | None:
    if not data_map or reference.version is None:
        return None
    return mapped_location(read_data_map(data_map), reference.version.name)


def mapped_location(entries: Mapping[str, str], name: str) -> str | None:
    return entries.get(name) or next(
        (data for pattern, data in entries.items() if fnmatchcase(name, pattern)), None
    )


def reference_rows_of(run_id: str | None) -> RowSource | None:
    if not run_id or not has_reference_rows(run_id):
        return None

    def read(options: ReadOptions) -> FoundRows:
        with scratch_folder() as scratch:
            rows = read_reference_rows(run_id, scratch)
        if rows.trained_on_test:
            return FoundRows(
                pd.concat([rows.train, rows.test], ignore_index=True), None, rows.target
            )
        return FoundRows(rows.train, rows.test, rows.target)

    return RowSource("reference_rows", f"runs:/{run_id}/reference", read)


def _logged_dataset(reference: ModelReference) -> RowSource | None:
    with suppress(MlflowException):
        for logged in (
            MlflowClient().get_run(reference.run_id).inputs.dataset_inputs
            if reference.run_id
            else ()
        ):
            if logged.dataset.source_type in _NO_FILES:
                continue
            with suppress(Exception):  # a source may come from any plugin
                if Path(path := mlflow.data.get_source(logged.dataset).load()).is_file():
                    return _file_source("logged_dataset", path)
    return None


def _input_example(reference: ModelReference) -> RowSource | None:
    if not reference.metadata.saved_input_example_info:
        return None
    example = reference.metadata.load_input_example(files_uri(reference.uri, reference.version))
    if isinstance(example, np.ndarray) and example.ndim == 2:
        example = pd.DataFrame(
            example, columns=[f"x{position}" for position in range(example.shape[1])]
        )
    if not isinstance(example, pd.DataFrame) or len(example) < MIN_EXAMPLE_ROWS:
        return None
    return RowSource(
        "input_example",
        reference.uri,
        lambda options: FoundRows(example.rename(columns=str), target=""),
    )
