"""Attaches an explanation to a model version, as tags, files and a link in its description."""

from contextlib import suppress
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import cloud_errors, masked
from evogrove.components.base.setting_names import respelt
from evogrove.components.persistence.formats import Format, tag_text
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry import record
from evogrove.registry.permissions import is_forbidden
from evogrove.registry.status import refresh_tag
from evogrove.registry.versions import ModelReference

FORMAT = Format("evogrove.explanation", 1)
SUMMARY = "explanation.json"
_FILES = (SUMMARY, "tree.json", "tree.svg", "rules.txt", "report.html")
_TAGGED_KEYS = ("fidelity", "complexity", "surrogate", "data_source", "may_have_trained_on_rows")


def read_summary(run_id: str) -> dict[str, Any]:
    with FORMAT.reading(mlflow.artifacts.load_text(f"runs:/{run_id}/{SUMMARY}")) as summary:
        return summary


def attach(reference: ModelReference, run_id: str) -> bool:
    """Attach a run's explanation to a version, or to a logged model that is not registered.

    Returns False if the user may not write to the model's files. A version is tagged even so.
    """
    if reference.version:
        return Attachment(reference.version).attach(reference, run_id)
    return _copy_files(reference, run_id)


ExplainedVersion = tuple[ModelVersion, dict[str, Any]]
"""A version, and its explanation's summary."""


def latest_explained_version(name: str, below: int | None = None) -> ExplainedVersion | None:
    """Find the model's latest version that has an explanation, among those `below` a number."""
    client = MlflowClient()
    if below is None:
        below = 0
        with suppress(MlflowException):  # it has no version yet
            below = 1 + max(
                (int(v.version) for v in client.get_registered_model(name).latest_versions),
                default=0,
            )
    for number in range(below - 1, 0, -1):
        with suppress(MlflowException):  # the version or its run was deleted
            earlier = client.get_model_version(name, str(number))
            if tag_of(earlier, "status") == "done" and (run_id := tag_of(earlier, "run_id")):
                return earlier, read_summary(run_id)
    return None


class Attachment:
    """The `evogrove.explanation.*` tags of one version. Each read goes to the registry."""

    def __init__(self, version: ModelVersion) -> None:
        self._client = MlflowClient()
        self._version, self._key = version, (version.name, str(version.version))

    def get(self, name: str) -> str | None:
        return tag_of(self._client.get_model_version(*self._key), name)

    def set(self, **values: object) -> None:
        """Write the tags whose values have changed, and remove those that are given as None."""
        texts = {
            k: v if v is None else masked(respelt(tag_text(v)))[:2000] for k, v in values.items()
        }
        record.set_tags(self._version, record.EXPLANATION_TAGS, texts)
        if values.get("status") not in (None, "running"):
            refresh_tag(self._version.name)

    def set_unless_done(self, status: str, reason: str | None) -> None:
        """Set the status and its reason, unless the version already has a finished explanation."""
        if self.get("status") != "done":
            self.set(reason=reason, status=status)

    def attach(self, reference: ModelReference, run_id: str) -> bool:
        """Copy a finished run's explanation to the version, and then set its status to "done".

        The registry has no transactions, so two writers may overlap. The `run_id` tag says who won:
        each writer copies the run that the tag names, and repeats until the tag has not changed.
        """
        self.set(status="running", run_id=run_id, rejected=None, checked=None)
        copied = None
        while (winner := self.get("run_id") or run_id) != copied:
            has_files = _copy_files(reference, winner)
            self._record(winner)
            copied = winner
        self.set(reason=None, attempts=None, status="done")
        return has_files

    def _record(self, run_id: str) -> None:
        summary = read_summary(run_id)
        facts = {name: summary[name] for name in _TAGGED_KEYS}
        facts |= {"verdict": summary.get("standing"), "rejected": summary.get("rejected")}
        if changes := summary.get("changes"):
            facts |= {"changes": changes["summary"], "earlier_report": changes["earlier_report"]}
        record.add_explanation(
            self._version, record.Entry.now(run_id, summary.get("verdict", ""), facts)
        )


def tag_of(version: ModelVersion, name: str) -> str | None:
    """Return one `evogrove.explanation.*` tag, or None if it is absent or empty."""
    return version.tags.get(record.EXPLANATION_TAGS + name) or None


def is_drawn(version: ModelVersion) -> bool:
    """Tell whether the version's explanation was made from rows drawn from the model itself."""
    return tag_of(version, "status") == "done" and tag_of(version, "data_source") == "drawn"


def _copy_files(reference: ModelReference, run_id: str) -> bool:
    """Copy the explanation's files to the logged model, and return False if that is forbidden."""
    try:
        _add_to_logged_model(reference, run_id)
    except (MlflowException, OSError, *cloud_errors()) as error:
        if not is_forbidden(error):
            raise
        return False
    return True


def _add_to_logged_model(reference: ModelReference, run_id: str) -> None:
    """Copy the files if this store has the logged model. Otherwise they stay only in the run."""
    client = MlflowClient()
    if reference.model_id is None:
        return
    folder = "explanation"
    try:
        existing = client.list_logged_model_artifacts(reference.model_id, folder)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return
        raise
    if existing and all(file.path != f"{folder}/{SUMMARY}" for file in existing):
        folder = "evogrove-explanation"  # the usual folder holds the user's own files
    with scratch_folder() as scratch:
        for name in _FILES:
            file = mlflow.artifacts.download_artifacts(
                run_id=run_id, artifact_path=name, dst_path=str(scratch)
            )
            client.log_model_artifact(reference.model_id, file, folder)
