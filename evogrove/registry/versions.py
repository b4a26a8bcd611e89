"""Finding, creating and naming versions in the model registry."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import mlflow
import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel
from mlflow.utils.file_utils import local_file_uri_to_path

from evogrove.components.base.errors import InputError, cause_of, cloud_errors

PAGE_SIZE = 200
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_STAGES = ("none", "staging", "production", "archived")
_UNITY_CATALOG = ("databricks-uc", "uc:")
_REGISTERED = re.compile(r"models:/(?P<name>[^/]+?)(/(?P<version>[^/]+)|@(?P<alias>[\w-]+))/?")


@dataclass(frozen=True)
class ModelReference:
    """A model wherever it lives. `uri` names it for good: an alias or a stage is resolved."""

    uri: str
    metadata: MlflowModel
    version: ModelVersion | None

    @property
    def title(self) -> str:
        return (
            f"{self.version.name} version {self.version.version}"
            if self.version
            else self.uri.rstrip("/").rpartition("/")[2]
        )

    @property
    def run_id(self) -> str | None:
        return (self.version and self.version.run_id) or self.metadata.run_id

    @property
    def model_id(self) -> str | None:
        source = self.version.source if self.version else self.uri
        if logged := re.fullmatch(r"models:/(m-\w+)", source):
            return logged[1]
        is_local_copy = self.version is None and Path(source).exists()
        return None if is_local_copy else self.metadata.model_id


def version_uri(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


def registered_version(uri: str) -> ModelVersion | None:
    """None if the URI names a model in another way than by the registry."""
    if not (named := _REGISTERED.fullmatch(uri)):
        return None
    client = MlflowClient()
    if named["alias"]:
        return client.get_model_version_by_alias(named["name"], named["alias"])
    if (stage := named["version"].lower()) == "latest" or stage in _STAGES:
        latest = [
            version
            for version in client.get_registered_model(named["name"]).latest_versions or ()
            if stage in ("latest", version.current_stage.lower())
        ]
        if not latest:
            where = "" if stage == "latest" else f" in the stage {named['version']}"
            raise MlflowException(f"{named['name']!r} has no versions{where}")
        return max(latest, key=lambda version: int(version.version))
    return client.get_model_version(named["name"], named["version"])


def resolve(uri: str | None) -> ModelReference:
    if not uri:
        raise InputError("No model was given. Pass --model-uri, as in models:/NAME/1.")
    try:
        version = registered_version(uri)
        uri = version_uri(version) if version else files_uri(uri, None)
        return ModelReference(uri, MlflowModel.load(files_uri(uri, version)), version)
    except (MlflowException, OSError, ValueError, *cloud_errors()) as error:
        cause = cause_of(error)
        raise InputError(f"Cannot find the model {uri!r}: {cause}. {_remedy(uri)}") from error


def _remedy(uri: str) -> str:
    with suppress(MlflowException, OSError):
        if inside := sorted(Path(uri).glob("*/MLmodel")):
            return f"Did you mean {inside[0].parent}?"
        name = re.split("[/@]", uri.removeprefix("models:/"))[0]
        known = [model.name for model in MlflowClient().search_registered_models()]
        for nearest in get_close_matches(name, known, n=1):
            if latest := registered_version(f"models:/{nearest}/latest"):
                return f"The latest version of {nearest!r} is {version_uri(latest)}."
    return "Give models:/NAME/VERSION, models:/NAME@ALIAS, runs:/RUN_ID/NAME or a model's folder."


def files_uri(uri: str, version: ModelVersion | None) -> str:
    """Where the files are. A name may hold characters that a URI cannot, so it is not used."""
    if version:
        uri = str(MlflowClient().get_model_version_download_uri(version.name, version.version))
    # MLflow's `Model.load` looks for a file that is named like the whole URI.
    return local_file_uri_to_path(uri) if uri.startswith("file:") else uri


def download(reference: ModelReference, folder: Path) -> Path:
    if Path(reference.uri).is_dir():
        return Path(reference.uri)
    return Path(
        mlflow.artifacts.download_artifacts(
            files_uri(reference.uri, reference.version), dst_path=str(folder)
        )
    )


def all_versions() -> Iterator[ModelVersion]:
    return every_page(MlflowClient().search_model_versions, order_by=["name", "version_number"])


def every_page(search: Callable[..., Any], **arguments: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(**arguments, max_results=PAGE_SIZE, page_token=token)
        yield from page
        if not (token := page.token):
            return


def alias_holder(name: str, alias: str) -> ModelVersion | None:
    client = MlflowClient()
    try:
        aliases = client.get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return client.get_model_version(name, aliases[alias]) if alias in aliases else None


def check_names(name: str | None, alias: str | None = None) -> None:
    """Fail now, not after the search."""
    if alias and not name:
        raise InputError("--promote moves an alias of a registered model. Pass --model-name too.")
    if name is not None and (not name.strip(". ") or len(name) > 240 or re.search("[/:]", name)):
        raise InputError(
            f"{name!r} cannot be a model name. Use up to 240 characters, without '/' or ':'."
        )
    if alias is not None and not re.fullmatch(r"(?i)(?!(latest|v\d+)$)[\w-]{1,255}", alias):
        raise InputError(
            f"{alias!r} cannot be an alias. Use letters, digits, '_' and '-', "
            "but not 'latest' or a form such as 'v1'."
        )
    if name:
        check_registry()


def check_registry() -> None:
    """For a job that is going to register or tag a version."""
    uri = mlflow.get_registry_uri()
    if uri.startswith(_UNITY_CATALOG):
        raise InputError(
            f"The registry {uri} is Unity Catalog, which forbids the dots in our tag keys. "
            "Set MLFLOW_REGISTRY_URI to another, such as the workspace's: databricks."
        )
    try:
        if uri != mlflow.get_tracking_uri() and uri.startswith(_DATABASES):
            # MLflow would try again for minutes.
            sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
        MlflowClient().search_registered_models(max_results=1)
    except (MlflowException, OSError, ImportError, sqlalchemy.exc.SQLAlchemyError) as error:
        raise InputError(
            f"Cannot reach the model registry {uri}: {cause_of(error)}. Check MLFLOW_REGISTRY_URI."
        ) from error


def register(
    model_uri: str, name: str, run_id: str, tags: dict[str, str], description: str
) -> ModelVersion:
    """The version appears with its tags in one step, or not at all, and never twice."""
    client, created = MlflowClient(), False
    for version in client.search_model_versions(f"run_id = '{run_id}'"):
        if (version.name, version.source) == (name, model_uri):
            return version
    try:
        client.create_registered_model(name)
        created = True
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    try:
        return client.create_model_version(
            name,
            model_uri,
            run_id,
            tags=tags,
            description=description,
            model_id=model_uri.removeprefix("models:/"),
        )
    except BaseException:
        with suppress(MlflowException):
            if created and not client.get_registered_model(name).latest_versions:
                client.delete_registered_model(name)
        raise
