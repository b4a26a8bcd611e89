"""An explanation's place on a model version: tags, files and a link."""

import re
import textwrap
from contextlib import suppress
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import cloud_errors, masked
from evogrove.components.persistence.formats import Format, tag_text
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.permissions import is_forbidden, remove_tag
from evogrove.registry.ui_links import report_page
from evogrove.registry.versions import ModelReference

FORMAT = Format("evogrove.explanation", 1)
SUMMARY = "explanation.json"
_FILES = (SUMMARY, "tree.json", "tree.svg", "rules.txt", "report.html")
_PREFIX = "evogrove.explanation."
_TAGGED = ("fidelity", "complexity", "surrogate", "data_source", "may_have_trained_on_rows")
_LINK = re.compile(
    r"(\n\n)?\[Explanation by evogrove\]\([^)]*\): fidelity [-\d.]+ at complexity [\d.]+\."
    r"(\nVerdict: .*)?"
)
_DESCRIPTION_LIMIT = 5000
_VERDICT_LIMIT = 900


def read_summary(run_id: str) -> dict[str, Any]:
    with FORMAT.reading(mlflow.artifacts.load_text(f"runs:/{run_id}/{SUMMARY}")) as summary:
        return summary


def attach(reference: ModelReference, run_id: str) -> bool:
    """Attach a run's explanation to a version, or to a logged model that is not registered.

    False if the model's files may not be written to; a version is tagged all the same.
    """
    if reference.version:
        return Attachment(reference.version).attach(reference, run_id)
    return _copy_files(reference, run_id)


def earlier_explained_version(version: ModelVersion) -> tuple[ModelVersion, dict[str, Any]] | None:
    """The latest explained version before this one, with its explanation's summary."""
    for number in range(int(version.version) - 1, 0, -1):
        with suppress(MlflowException):  # the version or its run was deleted
            earlier = MlflowClient().get_model_version(version.name, str(number))
            if tag_of(earlier, "status") == "done" and (run_id := tag_of(earlier, "run_id")):
                return earlier, read_summary(run_id)
    return None


class Attachment:
    """The `evogrove.explanation.*` tags of one version, always read afresh."""

    def __init__(self, version: ModelVersion) -> None:
        self._client = MlflowClient()
        self._key = (version.name, str(version.version))

    def get(self, name: str) -> str | None:
        return tag_of(self._client.get_model_version(*self._key), name)

    def set(self, **values: object) -> None:
        """None removes a tag."""
        present = self._client.get_model_version(*self._key).tags
        for name, value in values.items():
            if value is None and present.get(_PREFIX + name):
                remove_tag(*self._key, _PREFIX + name)
            elif value is not None and present.get(_PREFIX + name) != tag_text(value):
                self._write(name, masked(tag_text(value))[:2000])

    def set_unless_done(self, status: str, reason: str | None) -> None:
        if self.get("status") != "done":
            self.set(reason=reason, status=status)

    def attach(self, reference: ModelReference, run_id: str) -> bool:
        """Copy a finished run's explanation to the version; "done" is written last.

        The registry has no transactions. So the `run_id` tag decides, and every writer copies
        whichever run it names until it stays the same: writers that overlap end up agreeing.
        """
        self.set(status="running", run_id=run_id)
        copied = None
        while (named := self.get("run_id") or run_id) != copied:
            has_files = _copy_files(reference, named)
            self._describe(named)
            copied = named
        self.set(reason=None, attempts=None, status="done")
        return has_files

    def _describe(self, run_id: str) -> None:
        summary = read_summary(run_id)
        self.set(**{name: summary[name] for name in _TAGGED})
        link = (
            f"[Explanation by evogrove]({report_page(run_id)}): "
            f"fidelity {summary['fidelity']:.3f} at complexity {summary['complexity']}."
        )
        if "verdict" in summary:
            link += f"\nVerdict: {_plain_text(summary['verdict'])}"
        own_text = _LINK.sub("", self._client.get_model_version(*self._key).description or "")
        if len(description := f"{own_text}\n\n{link}" if own_text else link) <= _DESCRIPTION_LIMIT:
            self._client.update_model_version(*self._key, description)

    def _write(self, name: str, value: str) -> None:
        try:
            self._client.set_model_version_tag(*self._key, _PREFIX + name, value)
        except MlflowException:  # another writer created the tag in the same instant
            self._client.set_model_version_tag(*self._key, _PREFIX + name, value)


def _plain_text(text: str) -> str:
    """Class names are the user's, and a description is shown as Markdown."""
    line = textwrap.shorten(text, _VERDICT_LIMIT, placeholder=" …")
    return re.sub(r"([\\`*_\[\]<>&~|@]|:(?=/)|(?<=www)\.)", r"\\\1", line)


def tag_of(version: ModelVersion, name: str) -> str | None:
    value: str | None = version.tags.get(_PREFIX + name) or None
    return value


def _copy_files(reference: ModelReference, run_id: str) -> bool:
    """False if that is forbidden."""
    try:
        _add_to_logged_model(reference, run_id)
    except (MlflowException, OSError, *cloud_errors()) as error:
        if not is_forbidden(error):
            raise
        return False
    return True


def _add_to_logged_model(reference: ModelReference, run_id: str) -> None:
    """If this store has one; else the files stay in the run."""
    client = MlflowClient()
    if reference.model_id is None:
        return
    try:
        present = [
            item.path
            for item in client.list_logged_model_artifacts(reference.model_id, "explanation")
        ]
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return
        raise
    users_own = present and f"explanation/{SUMMARY}" not in present
    with scratch_folder() as scratch:
        for name in _FILES:
            file = mlflow.artifacts.download_artifacts(
                run_id=run_id, artifact_path=name, dst_path=str(scratch)
            )
            client.log_model_artifact(
                reference.model_id, file, "evogrove-explanation" if users_own else "explanation"
            )
