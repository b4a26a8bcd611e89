"""Finds the earlier model or explanation that a job starts from, and a model's ancestors."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.components.surrogates.model import Surrogate
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import is_ours, load_own
from evogrove.registry.explanations import attachment
from evogrove.registry.packaging.tags import DECISION_TAG, KIND_TAG
from evogrove.registry.versions import ModelReference

PARENT_TAG = "evogrove.parent"
PARENT_RUN_TAG = "evogrove.parent_run_id"
_MAX_ANCESTORS = 24


@dataclass(frozen=True)
class Parent:
    """The ensemble that a search starts from."""

    model: Ensemble
    reference: ModelReference

    @property
    def tags(self) -> dict[str, str]:
        tags = {PARENT_TAG: self.reference.uri, PARENT_RUN_TAG: self.reference.run_id}
        return {name: value for name, value in tags.items() if value}


@dataclass(frozen=True)
class EarlierExplanation:
    """The tree that an explanation starts from, and the `title` of the model that it explained.

    If they are known, `summary` is its explanation.json, and `decision` is that model's, in words.
    """

    model: Surrogate
    title: str
    summary: dict[str, Any]
    decision: str | None


def earlier_ensemble(uri: str) -> Parent | None:
    """Load the ensemble at a URI. Return None for an alias that no version has yet."""
    if versions.is_vacant(uri):
        return None
    reference = versions.resolve(uri)
    if _kind(reference) != "ensemble":
        raise InputError(
            f"{reference.uri} is not one of evogrove's ensembles, so a search cannot start from "
            "it. Pass `start_from` with such a model, or with 'none'."
        )
    model = load_own(reference)
    assert isinstance(model, Ensemble)
    return Parent(model, reference)


def earlier_explanation(uri: str) -> EarlierExplanation | None:
    """Load the surrogate at a URI, or the one attached to the model there, if there is any."""
    if versions.is_vacant(uri):
        return None
    reference = versions.resolve(uri)
    if _kind(reference) == "surrogate":
        model = load_own(reference)
        assert isinstance(model, Surrogate)
        summary = {}
        with suppress(MlflowException, OSError):  # it was logged from Python, or in another store
            summary = attachment.read_summary(reference.run_id) if reference.run_id else {}
        return _explanation(model, summary, reference.title)
    return attached_explanation(reference)


def attached_explanation(reference: ModelReference) -> EarlierExplanation | None:
    """Load the explanation that is attached to a version, or lies among a model's files."""
    if reference.version:
        if attachment.tag_of(reference.version, "status") != "done":
            return None
        return _of_run(str(attachment.tag_of(reference.version, "run_id")), reference.title)
    with scratch_folder() as scratch:
        for file in versions.download(reference, scratch).glob(f"*/{attachment.SUMMARY}"):
            model = Surrogate.from_json(file.with_name("tree.json").read_text("utf-8"))
            with attachment.FORMAT.reading(file.read_text("utf-8")) as summary:
                return _explanation(model, summary, reference.title)
    return None


def explanation_of(explained: attachment.ExplainedVersion) -> EarlierExplanation:
    version, summary = explained
    return _of_run(summary["run_id"], f"version {version.version}")


def ancestors(parent: ModelReference) -> Iterator[tuple[str, Run | None]]:
    """Yield the URI of the parent, of its parent and so on, each with its run if that is known."""
    uri: str | None = parent.uri
    run_id = parent.run_id
    for _ in range(_MAX_ANCESTORS):
        if uri is None:
            return
        run = None
        with suppress(MlflowException):  # it was deleted, or is in another store
            run = MlflowClient().get_run(run_id) if run_id else None
        yield uri, run
        tags = run.data.tags if run else {}
        uri, run_id = tags.get(PARENT_TAG), tags.get(PARENT_RUN_TAG)


def _decision_of(reference: ModelReference) -> str | None:
    return (reference.metadata.metadata or {}).get(DECISION_TAG)


def _kind(reference: ModelReference) -> str | None:
    return reference.metadata.metadata[KIND_TAG] if is_ours(reference.metadata) else None


def _of_run(run_id: str, title: str) -> EarlierExplanation:
    model = Surrogate.from_json(mlflow.artifacts.load_text(f"runs:/{run_id}/tree.json"))
    return _explanation(model, attachment.read_summary(run_id), title)


def _explanation(model: Surrogate, summary: dict[str, Any], title: str) -> EarlierExplanation:
    with suppress(InputError):  # the explained model is unknown, or is gone
        explained = versions.resolve(summary.get("explains"))
        return EarlierExplanation(model, explained.title, summary, _decision_of(explained))
    return EarlierExplanation(model, title, summary, None)
