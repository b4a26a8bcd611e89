"""What is on record about a model: its settings, rows and explanation."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.parsing.spelling import Spelling
from evogrove.components.targets.label import Label
from evogrove.mlproject.steps.fitting_rows import RowFinder
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import (
    RowSource,
    find_rows,
    model_setting,
    reference_rows_of,
)
from evogrove.registry.explanations.errors import NeedsDataError
from evogrove.registry.packaging.tags import KIND_TAG
from evogrove.registry.sources import Source
from evogrove.registry.versions import ModelReference
from evogrove.tracking.run import stored_settings

UNITS_TAG = "evogrove.target_units"
# A name may hold commas and equals signs, as in <=50K; a value holds neither.
_PAIR = re.compile(r"\s*(.+?)\s*=\s*([^=,]+?)\s*(?:,|$)")


@dataclass(frozen=True)
class Approved:
    """An attached explanation, and its rules' figures on the rows that it was judged on."""

    run_id: str
    tree: Surrogate
    summary: Mapping[str, Any]
    rules: pd.DataFrame


def approved_explanation(reference: ModelReference) -> Approved | None:
    version = reference.version
    if not version or attachment.tag_of(version, "status") != "done":
        return None
    run_id = str(attachment.tag_of(version, "run_id"))
    try:
        tree, rules = (
            mlflow.artifacts.load_text(f"runs:/{run_id}/{n}") for n in ("tree.json", "rules.csv")
        )
        summary = attachment.read_summary(run_id)
    except (MlflowException, OSError):  # its run was deleted
        return None
    return Approved(run_id, Surrogate.from_json(tree), summary, pd.read_csv(io.StringIO(rules)))


def reference_source(
    finder: RowFinder, approved: Approved | None, given: Source | None
) -> RowSource | None:
    """Find the rows to measure drift from: the `given` ones, or else those kept with a run."""
    if given is not None:
        return find_rows(finder.reference, given, None)
    kept = reference_rows_of(finder.reference.run_id)
    if approved and not kept:
        kept = reference_rows_of(approved.run_id)
    with suppress(NeedsDataError):
        return kept or finder.on_record()
    return None


def label_of_run(run_id: str | None) -> Label | None:
    """Rebuild the label of an older ensemble, which kept some or all of it only on its run."""
    if not run_id:
        return None
    try:
        settings, tags = stored_settings(run_id)[1], mlflow.get_run(run_id).data.tags
    except (InputError, MlflowException):
        return None
    return label_of_settings(settings, tags.get("evogrove.target"), tags.get(UNITS_TAG, ""))


def completed(label: Label | None, run_id: str | None) -> Label | None:
    """Add to an ensemble's label what only its run has."""
    if (label and label.test_scores) or not (of_run := label_of_run(run_id)):
        return label
    return (
        replace(label, group_column=label.group_column or of_run.group_column) if label else of_run
    )


def label_of_settings(settings: Mapping[str, Any], name: str | None, units: str) -> Label:
    spelling = None
    if units or settings.get("decimal"):
        listed = tuple(filter(None, units.split(" and ")))
        spelling = Spelling(settings.get("decimal") or ".", bool(settings.get("decimal")), listed)
    return Label(
        name=name or settings.get("target"),
        spelling=spelling,
        metric=settings.get("metric") or "",
        costs=named_values("costs", settings.get("costs"), float, ""),
        positive_class=settings.get("positive_class"),
        weighted=bool(settings.get("weight_column")),
        weight_column=settings.get("weight_column"),
        group_column=settings.get("group_column"),
    )


def named_values(
    setting: str, text: str | Mapping[str, Any] | None, kind: type, example: str
) -> dict[str, Any] | None:
    """Parse a setting of the form 'a=1,b=2'. From Python or a config file, it may be a mapping."""
    if text is None:
        return None
    pairs = _PAIR.findall(text) if isinstance(text, str) else list(text.items())
    try:
        values = {name: kind(value) for name, value in pairs}
    except (ValueError, TypeError):
        values = {}
    if len(values) < len(pairs) or (isinstance(text, str) and _PAIR.sub("", text).strip()):
        raise InputError(
            f"Cannot read `{setting}` {text!r}. Write it as {example!r}, each name once."
        )
    return values


def recorded_label(reference: ModelReference, box: BlackBox) -> Label:
    """Give what is known of a model's label. Of a foreign model, that is at most its name."""
    label = (
        completed(box.label, reference.run_id) if KIND_TAG in box.tags else box.label
    ) or Label()
    return replace(
        label,
        name=model_setting(reference, "evogrove.target") or label.name,
        positive_class=label.positive_class or box.positive_class,
    )


def output_kind(reference: ModelReference, given: str, approved: Approved | None = None) -> str:
    """Tell what a model returns: by `model_output`, by its tag, or by its explanation."""
    if given != "auto":
        return given
    tagged = model_setting(reference, "evogrove.model_output")
    return str(tagged or (approved and approved.summary["model_output"]) or "auto")
