"""Writes one file to an object store, where it appears whole or not at all."""

from collections.abc import Collection
from pathlib import Path

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from evogrove.components.base.errors import InputError, JobError, cause_of
from evogrove.tracking.store import store_errors

_EXTRAS = {"s3": "s3", "gs": "gcs", "abfs": "azure", "abfss": "azure", "wasbs": "azure"}


def checked_output_uri(
    output: str | None, default_name: str, endings: Collection[str]
) -> str | None:
    """Give the URI of the file to write, or None if `output` is no object store's."""
    if not output or not str(output).startswith(tuple(f"{scheme}://" for scheme in _EXTRAS)):
        return None
    uri = output.replace("abfs://", "abfss://", 1)
    uri = uri if uri.lower().endswith(tuple(endings)) else f"{uri.rstrip('/')}/{default_name}"
    if _exists(uri):
        raise InputError(f"{uri} exists already. Delete it, or choose another `output`.")
    return uri


def _exists(uri: str) -> bool:
    folder, _, name = uri.rpartition("/")
    try:
        present = get_artifact_repository(folder).list_artifacts()
    except ImportError as error:
        extra = _EXTRAS[uri.partition(":")[0]]
        raise InputError(f"Cannot reach {folder}: {error}. Install evogrove[{extra}].") from error
    except store_errors() as error:
        raise InputError(f"Cannot reach {folder}: {cause_of(error)}. Check `output`.") from error
    return name in {Path(each.path).name for each in present}


def upload(file: Path, uri: str) -> str:
    if _exists(uri):
        raise JobError(f"{uri} has appeared since the job began. Choose another `output`.")
    folder, _, name = uri.rpartition("/")
    try:
        get_artifact_repository(folder).log_artifact(str(file.rename(file.with_name(name))))
    except store_errors() as error:
        raise JobError(f"Cannot write {uri}: {cause_of(error)}. Run the job again.") from error
    return uri
