"""Attaches an explanation to a model version, as tags, files and a link in its description."""

import textwrap
from contextlib import suppress
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import cloud_errors, masked
from evogrove.components.base.escaping import as_text
from evogrove.components.persistence.formats import Format, tag_text
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.descriptions import replace_paragraph
from evogrove.registry.permissions import is_forbidden, remove_tag
from evogrove.registry.ui_links import report_page
from evogrove.registry.versions import ModelReference

FORMAT = Format("evogrove.explanation", 1)
SUMMARY = "explanation.json"
_FILES = (SUMMARY, "tree.json", "tree.svg", "rules.txt", "report.html")
_TAG_PREFIX = "evogrove.explanation."
_TAGGED_KEYS = ("fidelity", "complexity", "surrogate", "data_source", "may_have_trained_on_rows")
_VERDICT_LIMIT = 900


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


def earlier_explained_version(version: ModelVersion) -> tuple[ModelVersion, dict[str, Any]] | None:
    """Return the latest explained version before this one, and its explanation's summary."""
    for number in range(int(version.version) - 1, 0, -1):
        with suppress(MlflowException):  # the version or its run was deleted
            earlier = MlflowClient().get_model_version(version.name, str(number))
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
        present = self._client.get_model_version(*self._key).tags
        for name, value in values.items():
            if value is None and present.get(_TAG_PREFIX + name):
                remove_tag(*self._key, _TAG_PREFIX + name)
            elif value is not None and present.get(_TAG_PREFIX + name) != tag_text(value):
                self._write_tag(name, masked(tag_text(value))[:2000])

    def set_unless_done(self, status: str, reason: str | None) -> None:
        """Set the status and its reason, unless the version already has a finished explanation."""
        if self.get("status") != "done":
            self.set(reason=reason, status=status)

    def attach(self, reference: ModelReference, run_id: str) -> bool:
        """Copy a finished run's explanation to the version, and then set its status to "done".

        The registry has no transactions, so two writers may overlap. The `run_id` tag says who won:
        each writer copies the run that the tag names, and repeats until the tag has not changed.
        """
        self.set(status="running", run_id=run_id)
        copied = None
        while (winner := self.get("run_id") or run_id) != copied:
            has_files = _copy_files(reference, winner)
            self._write_tags_and_link(winner)
            copied = winner
        self.set(reason=None, attempts=None, status="done")
        return has_files

    def _write_tags_and_link(self, run_id: str) -> None:
        summary = read_summary(run_id)
        self.set(**{name: summary[name] for name in _TAGGED_KEYS})
        text = f": fidelity {summary['fidelity']:.3f} at complexity {summary['complexity']}."
        if "verdict" in summary:
            # The verdict quotes the user's class names, and the UI shows it as Markdown.
            verdict = as_text(summary["verdict"])
            text += f"\nVerdict: {textwrap.shorten(verdict, _VERDICT_LIMIT, placeholder=' …')}"
        if changes := summary.get("changes"):
            words = textwrap.shorten(as_text(changes["summary"]), _VERDICT_LIMIT, placeholder=" …")
            text += f"\n\nChanges: {words}"
            if changes["earlier_report"]:
                text += f" [The earlier tree]({changes['earlier_report']})"
        title, page = "Explanation by evogrove", report_page(run_id)
        replace_paragraph(self._version, title, page, text, "Earlier explanation")

    def _write_tag(self, name: str, value: str) -> None:
        try:
            self._client.set_model_version_tag(*self._key, _TAG_PREFIX + name, value)
        except MlflowException:  # another writer created the tag in the same instant
            self._client.set_model_version_tag(*self._key, _TAG_PREFIX + name, value)


def tag_of(version: ModelVersion, name: str) -> str | None:
    """Return one `evogrove.explanation.*` tag, or None if it is absent or empty."""
    return version.tags.get(_TAG_PREFIX + name) or None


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
