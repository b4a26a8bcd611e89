"""Finding, creating and naming versions in the model registry."""

import json
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from http import HTTPStatus
from pathlib import Path

import mlflow
import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel
from mlflow.pyfunc import PyFuncModel
from mlflow.tracking.fluent import _get_experiment_id
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.mlflow_tags import MLFLOW_MODEL_VERSIONS

from evogrove.components.base.databases import ping_if_database
from evogrove.components.base.errors import InputError, cause_of, cloud_errors, masked

_STAGES = ("none", "staging", "production", "archived")
_MODEL_ID_TAG = "evogrove.model_id"
_CLOUD_STORAGE = ("s3:", "gs:", "wasbs:", "abfss:", "r2:", "b2:", "dbfs:")
_UNITY_CATALOG = ("databricks-uc", "uc:")
_UNSUPPORTED_CODES = ("ENDPOINT_NOT_FOUND", "NOT_IMPLEMENTED", "FEATURE_DISABLED")
_REGISTRY_URI = re.compile(r"models:/(?P<name>[^/]+?)(/(?P<version>[^/]+)|@(?P<alias>[\w-]+))/?")


@dataclass(frozen=True)
class ModelReference:
    """A model in the registry, in a run or in a folder.

    Aliases and stages are resolved in `uri`, so it always names the same model. `metadata` is the
    MLmodel file, and `version` is None unless the model was named through the registry. A model
    that was given as an object is `in_memory`.
    """

    uri: str
    metadata: MlflowModel
    version: ModelVersion | None
    in_memory: object = None

    @property
    def title(self) -> str:
        if self.version:
            return f"{self.version.name} version {self.version.version}"
        return self.uri.rstrip("/").rpartition("/")[2]

    @property
    def run_id(self) -> str | None:
        if self.version and self.version.run_id:
            return self.version.run_id
        return self.metadata.run_id

    @property
    def model_id(self) -> str | None:
        """The ID of MLflow's logged model, or None if there is none or this is a local copy."""
        source = self.version.source if self.version else self.uri
        if logged := re.fullmatch(r"models:/(m-\w+)", source):
            return logged[1]
        is_local_copy = self.version is None and Path(source).exists()
        return None if is_local_copy else self.metadata.model_id


def version_uri(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


def registered_version(uri: str) -> ModelVersion | None:
    """Return the version that a URI names by number, alias or stage; None for any other URI."""
    parts = _REGISTRY_URI.fullmatch(uri)
    if not parts:
        return None
    client = MlflowClient()
    stage = _stage(parts)
    if stage is None:
        return client.get_model_version_by_alias(parts["name"], parts["alias"])
    if stage == "latest" or stage in _STAGES:
        latest = [
            version
            for version in client.get_registered_model(parts["name"]).latest_versions or ()
            if stage in ("latest", version.current_stage.lower())
        ]
        if not latest:
            where = "" if stage == "latest" else f" in the stage {parts['version']}"
            raise MlflowException(f"{parts['name']!r} has no versions{where}")
        return max(latest, key=lambda version: int(version.version))
    return client.get_model_version(parts["name"], parts["version"])


def _stage(parts: re.Match[str]) -> str | None:
    """Return what a URI has in place of an alias. `@latest` is no alias: it means `/latest`."""
    stage = (parts["version"] or parts["alias"]).lower()
    return stage if parts["version"] or stage == "latest" else None


def resolve(uri: object) -> ModelReference:
    """Find a model and read its MLmodel file, without running any of its code."""
    if not isinstance(uri, str | None):
        unique = f"memory:{uuid.uuid4().hex}/{type(uri).__name__}"
        return ModelReference(
            unique, uri.metadata if isinstance(uri, PyFuncModel) else MlflowModel(), None, uri
        )
    if not uri:
        raise InputError("No model was given. Pass `model_uri`, as in models:/NAME/1.")
    try:
        version = registered_version(uri)
        uri = version_uri(version) if version else files_uri(uri, None)
        return ModelReference(uri, MlflowModel.load(files_uri(uri, version)), version)
    except (MlflowException, OSError, ValueError, *cloud_errors()) as error:
        cause = cause_of(error)
        raise InputError(f"Cannot find the model {uri!r}: {cause}. {_remedy(uri)}") from error


def _remedy(uri: str) -> str:
    """Return advice for a URI that was not found, with the nearest match if there is one."""
    with suppress(MlflowException, OSError):
        if nested_models := sorted(Path(uri).glob("*/MLmodel")):
            return f"Did you mean {nested_models[0].parent}?"
        name = re.split("[/@]", uri.removeprefix("models:/"))[0]
        registered_names = [model.name for model in mlflow.search_registered_models()]
        for nearest in get_close_matches(name, registered_names, n=1):
            if latest := registered_version(f"models:/{nearest}/latest"):
                return f"The latest version of {nearest!r} is {version_uri(latest)}."
    return "Give models:/NAME/VERSION, models:/NAME@ALIAS, runs:/RUN_ID/NAME or a model's folder."


def files_uri(uri: str, version: ModelVersion | None) -> str:
    """Return the URI by which MLflow fetches a model's files.

    For a version that is its models:/ URI, since some registries give credentials only that way.
    If MLflow cannot parse its name in a URI, the registry is asked where the files are.
    """
    if version and re.search(r"[?@\t\r\n#]", version.name):
        uri = str(MlflowClient().get_model_version_download_uri(version.name, version.version))
    # MLflow's `Model.load` mistakes a file: URI for a path.
    return local_file_uri_to_path(uri) if uri.startswith("file:") else uri


def download(reference: ModelReference, folder: Path) -> Path:
    """Return the model's local folder, after downloading it into `folder` if it is not local."""
    if Path(reference.uri).is_dir():
        return Path(reference.uri)
    return Path(
        mlflow.artifacts.download_artifacts(
            files_uri(reference.uri, reference.version), dst_path=str(folder)
        )
    )


def alias_holder(name: str, alias: str) -> ModelVersion | None:
    """Return the version that has the alias, or None if no version has it."""
    client = MlflowClient()
    try:
        aliases = client.get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return client.get_model_version(name, aliases[alias]) if alias in aliases else None


def is_vacant(uri: str) -> bool:
    """Tell whether a URI names an alias, or the latest version, that no version holds yet."""
    parts = _REGISTRY_URI.fullmatch(uri)
    if parts and _stage(parts) is None:
        return alias_holder(parts["name"], parts["alias"]) is None
    if not parts or _stage(parts) != "latest":
        return False
    try:
        return not MlflowClient().get_registered_model(parts["name"]).latest_versions
    except MlflowException as error:
        return bool(error.error_code == "RESOURCE_DOES_NOT_EXIST")


def check_names(name: str | None, alias: str | None = None) -> None:
    """Check a model's name, its alias and the registry, so that a job fails before its search."""
    if alias and not name:
        raise InputError("`promote` moves an alias of a registered model. Pass `model_name` too.")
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
        check_registry(aliases_for="`promote`" if alias else None)


def check_registry(aliases_for: str | None = None) -> None:
    """Raise an InputError unless the registry can be reached and accepts our tags and models.

    `aliases_for` names a flag that needs aliases. If it is given, the registry must have them.
    """
    uri = mlflow.get_registry_uri()
    if uri.startswith(_UNITY_CATALOG):
        raise InputError(
            f"The registry {uri} is Unity Catalog, which forbids the dots in our tag keys. "
            "Set MLFLOW_REGISTRY_URI to another, such as the workspace's: databricks."
        )
    try:
        if uri != mlflow.get_tracking_uri():
            ping_if_database(uri)
        if aliases_for and not _has_aliases():
            raise InputError(
                f"The registry {uri} has no aliases, which this job needs for {aliases_for}. "
                f"Leave out {aliases_for}, or use an MLflow server as both MLFLOW_TRACKING_URI "
                "and MLFLOW_REGISTRY_URI."
            )
        MlflowClient().search_registered_models(max_results=1)
        if _is_other_server():
            _check_artifact_location()
    except (MlflowException, OSError, ImportError, sqlalchemy.exc.SQLAlchemyError) as error:
        raise InputError(
            f"Cannot reach the model registry {uri}: {cause_of(error)}. Check MLFLOW_REGISTRY_URI."
        ) from error


def _is_other_server() -> bool:
    uri = mlflow.get_registry_uri()
    return bool(uri.startswith("http") and uri != mlflow.get_tracking_uri())


def _registry_has_experiment(experiment_id: str) -> bool:
    """Tell whether the registry's server is only another way into our tracking store."""
    ours = MlflowClient().get_experiment(experiment_id)
    try:
        theirs = MlflowClient(mlflow.get_registry_uri()).get_experiment(experiment_id)
    except MlflowException as error:
        if error.get_http_status_code() >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
        return False
    return bool((theirs.name, theirs.creation_time) == (ours.name, ours.creation_time))


def _check_artifact_location() -> None:
    """Refuse a server that would refuse our models. Of another store's it takes only cloud URIs."""
    run = mlflow.active_run()
    experiment_id = run.info.experiment_id if run else _get_experiment_id()
    location = MlflowClient().get_experiment(experiment_id).artifact_location
    if not location.startswith(_CLOUD_STORAGE) and not _registry_has_experiment(experiment_id):
        raise InputError(
            f"The registry {masked(mlflow.get_registry_uri())} is on another server than the runs, "
            f"so it cannot take a model from {masked(location)}. Set MLFLOW_TRACKING_URI to that "
            "server too, or use an experiment whose artifacts are in cloud storage, such as S3."
        )


def _has_aliases() -> bool:
    """Ask the registry for an alias, and tell from its reply whether it knows of such things."""
    try:
        MlflowClient().get_model_version_by_alias("evogrove", "probe")
    except NotImplementedError:
        return False
    except MlflowException as error:
        # Databricks' workspace registry says so only in words.
        if error.error_code in _UNSUPPORTED_CODES or "unsupported" in error.message.lower():
            return False
        if error.get_http_status_code() >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
    return True


def register(
    model_uri: str, name: str, run_id: str, tags: dict[str, str], description: str
) -> ModelVersion:
    """Register a logged model as a version with its tags, and return that version.

    It is safe to call again after an outage, because a version that the run already registered is
    returned. A failure leaves no empty registered model behind.
    """
    model_id = model_uri.removeprefix("models:/")
    # A version's `source` cannot tell: some registries put the files' location there, or a copy's.
    of_run = mlflow.search_model_versions(filter_string=f"run_id = '{run_id}'")
    version = next(
        (v for v in of_run if (v.name, v.tags.get(_MODEL_ID_TAG)) == (name, model_id)), None
    )
    if version is None:
        tags = tags | {_MODEL_ID_TAG: model_id}
        version = _create_version(model_id, name, run_id, tags, description)
    _link_logged_model(model_id, version)
    return version


def _link_logged_model(model_id: str, version: ModelVersion) -> None:
    """List the version on its logged model's page, as `mlflow.register_model` does."""
    client = MlflowClient()
    links = json.loads(client.get_logged_model(model_id).tags.get(MLFLOW_MODEL_VERSIONS, "[]"))
    link = {"name": version.name, "version": version.version}
    if link not in links:
        client.set_logged_model_tags(model_id, {MLFLOW_MODEL_VERSIONS: json.dumps([*links, link])})


def _create_version(
    model_id: str, name: str, run_id: str, tags: dict[str, str], description: str
) -> ModelVersion:
    client = MlflowClient()
    source = {"source": f"models:/{model_id}", "model_id": model_id}
    if _is_other_server():
        logged = client.get_logged_model(model_id)
        if not _registry_has_experiment(logged.experiment_id):  # it would not find the ID
            source = {"source": logged.artifact_location}
    created = False
    try:
        client.create_registered_model(name)
        created = True
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    try:
        return client.create_model_version(
            name, run_id=run_id, tags=tags, description=description, **source
        )
    except BaseException:
        with suppress(MlflowException):
            if created and not client.get_registered_model(name).latest_versions:
                client.delete_registered_model(name)
        raise
