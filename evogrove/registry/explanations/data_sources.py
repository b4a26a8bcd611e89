"""Finds rows to explain a model on."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

import mlflow
import numpy as np
import pandas as pd
import yaml
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError, masked
from evogrove.components.io.options import ReadOptions
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.explanations.errors import NeedsDataError
from evogrove.registry.explanations.reference_rows import (
    ReferenceRows,
    has_reference_rows,
    read_reference_rows,
)
from evogrove.registry.sources import Source, is_present, location_of, read_source
from evogrove.registry.versions import ModelReference, files_uri

SourceKind = Literal[
    "data", "tag", "data_map", "reference_rows", "logged_dataset", "input_example", "explanation"
]
DATA_TAG = "evogrove.data"
MIN_EXAMPLE_ROWS = 50
_SOURCES_WITHOUT_FILES = ("spark", "delta_table", "hugging_face")
"""MLflow data sources whose `load` would start an engine or a download, and still give no file."""


@dataclass(frozen=True)
class FoundRows:
    """The rows that a source gave.

    `test` holds rows that the model never saw, if the source keeps those apart. `target` names the
    label column. It is None if the source does not know, and "" if the rows have no label.
    """

    rows: pd.DataFrame
    test: pd.DataFrame | None = None
    target: str | None = None


@dataclass(frozen=True)
class RowSource:
    """A place that has rows for a model, and the function that reads them."""

    kind: SourceKind
    location: str
    read: Callable[[ReadOptions], FoundRows]

    @classmethod
    def of_sample(cls, rows: ReferenceRows, location: str, is_kept: bool) -> "RowSource":
        """Offer rows that are in memory. If the sample `is_kept`, a run stores it too."""
        return cls("reference_rows" if is_kept else "data", location, lambda options: _found(rows))

    @property
    def description(self) -> str:
        location = masked(self.location)
        return {
            "data": location,
            "tag": f"{location} (the {DATA_TAG} tag)",
            "data_map": f"{location} (the data map)",
            "reference_rows": "the run's reference rows",
            "logged_dataset": f"{location} (the run's logged data set)",
            "input_example": "the model's input example",
            "explanation": "those that the model's explanation kept",
        }[self.kind]


def model_setting(reference: ModelReference, tag: str) -> str | None:
    """Return a tag of the version or, failing that, of its registered model."""
    version = reference.version
    if version is None:
        return None
    return version.tags.get(tag) or MlflowClient().get_registered_model(version.name).tags.get(tag)


def find_rows(reference: ModelReference, data: Source | None, data_map: str | None) -> RowSource:
    """Return the first available source of rows, without running any of the model's code.

    The order is `data`, the data tag, the data map, the run's reference rows, the run's logged
    data set, and the model's input example.
    """
    if data is not None:
        return _file_source("data", data)
    configured: dict[SourceKind, str | None] = {
        "tag": model_setting(reference, DATA_TAG),
        "data_map": _location_in_data_map(reference, data_map),
    }
    for kind, location in configured.items():
        if location and not is_present(location) and ":/" not in location:
            raise NeedsDataError(
                f"{location}, named by the {kind.replace('_', ' ')}, does not exist. Put "
                "the rows there, or correct it."
            )
        if location:
            return _file_source(kind, location)
    source = (
        reference_rows_of(reference.run_id)
        or _logged_dataset(reference)
        or _input_example(reference)
    )
    if source:
        return source
    remedy = "Pass `data`."
    if reference.version:
        remedy = (
            f"Set the tag {DATA_TAG} on the version or its model to a file or artifact URI, list "
            "the model in a `data_map` file, or run the job with `data`."
        )
    raise NeedsDataError(f"There are no rows to try {reference.title} on. {remedy}")


def read_data_map(path: str) -> dict[str, str]:
    """Read a YAML map from model names or patterns to data, with paths relative to its folder."""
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


def _file_source(kind: SourceKind, source: Source) -> RowSource:
    return RowSource(
        kind, location_of(source), lambda options: FoundRows(read_source(source, options))
    )


def _found(rows: ReferenceRows) -> FoundRows:
    if rows.trained_on_test:
        return FoundRows(pd.concat([rows.train, rows.test], ignore_index=True), None, rows.target)
    return FoundRows(rows.train, rows.test, rows.target)


def _location_in_data_map(reference: ModelReference, data_map: str | None) -> str | None:
    if not data_map or reference.version is None:
        return None
    return mapped_location(read_data_map(data_map), reference.version.name)


def mapped_location(entries: Mapping[str, str], name: str) -> str | None:
    """Return a data map's entry for the exact name, or else for the first pattern that matches."""
    return entries.get(name) or next(
        (data for pattern, data in entries.items() if fnmatchcase(name, pattern)), None
    )


def reference_rows_of(run_id: str | None) -> RowSource | None:
    if not run_id or not has_reference_rows(run_id):
        return None

    def read(options: ReadOptions) -> FoundRows:
        with scratch_folder() as scratch:
            return _found(read_reference_rows(run_id, scratch))

    return RowSource("reference_rows", f"runs:/{run_id}/reference", read)


def _logged_dataset(reference: ModelReference) -> RowSource | None:
    if not reference.run_id:
        return None
    with suppress(MlflowException):
        for logged in MlflowClient().get_run(reference.run_id).inputs.dataset_inputs:
            if logged.dataset.source_type in _SOURCES_WITHOUT_FILES:
                continue
            with suppress(Exception):  # a source may come from any plugin
                path = mlflow.data.get_source(logged.dataset).load()
                if Path(path).is_file():
                    return _file_source("logged_dataset", path)
    return None


def _input_example(reference: ModelReference) -> RowSource | None:
    if reference.in_memory is not None or not reference.metadata.saved_input_example_info:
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
