"""Finds rows to explain a model on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import yaml
from mlflow import MlflowClient
from mlflow.data.http_dataset_source import HTTPDatasetSource
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError, cause_of, masked
from evogrove.components.io.options import ReadOptions
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.explanations.errors import NeedsDataError
from evogrove.registry.explanations.logged_datasets import (
    LoggedDataset,
    evaluated_datasets,
    logged_datasets,
)
from evogrove.registry.explanations.reference_rows import (
    ReferenceRows,
    has_reference_rows,
    read_reference_rows,
)
from evogrove.registry.samples import read_sample
from evogrove.registry.sources import Source, is_present, location_of
from evogrove.registry.versions import ModelReference, files_uri

SourceKind = Literal[
    "data", "tag", "data_map", "reference_rows", "logged_dataset", "input_example", "evaluation",
    "explanation", "drawn",
]  # fmt: skip
DATA_TAG = "evogrove.data"
MIN_EXAMPLE_ROWS = 50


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
    """A place that has rows for a model, and the function that reads them.

    `owner` says whose a logged data set is. A source with a `problem` is known to be unreadable.
    """

    kind: SourceKind
    location: str
    read: Callable[[ReadOptions], FoundRows]
    owner: str = ""
    problem: str | None = None

    @classmethod
    def of_sample(cls, rows: ReferenceRows, location: str, is_kept: bool) -> "RowSource":
        """Offer rows that are in memory. If the sample `is_kept`, a run stores it too."""
        return cls("reference_rows" if is_kept else "data", location, lambda options: _found(rows))

    @property
    def is_named(self) -> bool:
        """Whether someone has pointed at these rows for this model."""
        return self.kind in ("data", "tag", "data_map")

    @property
    def description(self) -> str:
        location = masked(self.location)
        return {
            "data": location,
            "tag": f"{location} (the {DATA_TAG} tag)",
            "data_map": f"{location} (the data map)",
            "reference_rows": "the run's reference rows",
            "logged_dataset": f"{location} ({self.owner} data set)",
            "evaluation": f"{location} (an evaluation's data)",
            "drawn": "the model itself",
            "input_example": "the model's input example",
            "explanation": "those that the model's explanation kept",
        }[self.kind]


def model_setting(reference: ModelReference, tag: str) -> str | None:
    """Return a tag of the version or, failing that, of its registered model."""
    version = reference.version
    if version is None:
        return None
    return version.tags.get(tag) or MlflowClient().get_registered_model(version.name).tags.get(tag)


def row_sources(
    reference: ModelReference, data: Source | None, data_map: str | None, evaluated: bool = False
) -> Iterator[RowSource]:
    """Yield the sources of rows, best first, without running any of the model's code.

    `data` is the only one if it is given. The rows of the model's evaluations come last, and only
    if `evaluated` asks for them.
    """
    if data is not None:
        yield _file_source("data", data)
        return
    configured: dict[SourceKind, str | None] = {
        "tag": model_setting(reference, DATA_TAG),
        "data_map": _location_in_data_map(reference, data_map),
    }
    for kind, location in configured.items():
        if location and _is_absent(location):
            raise NeedsDataError(
                f"{location}, named by the {kind.replace('_', ' ')}, does not exist. Put "
                "the rows there, or correct it."
            )
        if location:
            yield _file_source(kind, location)
    if kept := reference_rows_of(reference.run_id):
        yield kept
    yield from _logged_sources("logged_dataset", logged_datasets(reference))
    example = input_example(reference)
    if example is not None and len(example) >= MIN_EXAMPLE_ROWS:
        yield RowSource("input_example", reference.uri, lambda _: FoundRows(example, target=""))
    if evaluated:
        yield from _logged_sources("evaluation", evaluated_datasets(reference.version))


def find_rows(reference: ModelReference, data: Source | None, data_map: str | None) -> RowSource:
    """Return the first source that exists. Its rows are not checked against the model."""
    for source in row_sources(reference, data, data_map):
        if not source.problem:
            return source
    raise NeedsDataError(f"There are no rows to try {reference.title} on. {remedy(reference)}")


def remedy(reference: ModelReference) -> str:
    """Say how to give rows to a model that has none."""
    if reference.version is None:
        return "Pass `data`."
    return (
        f"Set the tag {DATA_TAG} on the version or its model to a file or artifact URI, list "
        "the model in a `data_map` file, or run the job with `data`."
    )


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
        kind, location_of(source), lambda options: FoundRows(read_sample(source, options))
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


def input_example(reference: ModelReference) -> pd.DataFrame | None:
    """Return the model's input example, if it has one that is a table."""
    if reference.in_memory is not None or not reference.metadata.saved_input_example_info:
        return None
    try:
        example = reference.metadata.load_input_example(files_uri(reference.uri, reference.version))
    except (MlflowException, OSError, ValueError):  # its file is gone or damaged
        return None
    if isinstance(example, np.ndarray) and example.ndim == 2:
        return pd.DataFrame(example).add_prefix("x")
    return example.rename(columns=str) if isinstance(example, pd.DataFrame) else None


def _is_absent(location: str) -> bool:
    return ":/" not in location and not is_present(location)


def _logged_sources(kind: SourceKind, datasets: Iterable[LoggedDataset]) -> Iterator[RowSource]:
    seen = set()
    for logged in datasets:
        if logged.location not in seen:
            seen.add(logged.location)
            problem = "it does not exist here" if _is_absent(logged.location) else None
            yield RowSource(
                kind, logged.location, partial(_read_logged, logged.location), logged.owner, problem
            )


def _read_logged(location: str, options: ReadOptions) -> FoundRows:
    if not location.startswith(("http://", "https://")):
        return FoundRows(read_sample(location, options))
    with scratch_folder() as scratch:
        try:
            path = HTTPDatasetSource(location).load(str(scratch))
        except (MlflowException, OSError) as error:
            raise InputError(f"It cannot be downloaded: {cause_of(error)}.") from error
        return FoundRows(read_sample(path, options))
