"""What is on record about a model that `evaluate` judges: its settings, rows and explanation."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError
from evogrove.components.surrogates.model import Surrogate
from evogrove.mlproject.flags import EvaluateFlags
from evogrove.mlproject.inputs.rows import UNITS_TAG
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import (
    RowSource,
    find_rows,
    model_setting,
    reference_rows_of,
)
from evogrove.registry.explanations.obstacles import NeedsDataError
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.versions import ModelReference
from evogrove.tracking.run import SCORING_SETTINGS, stored_settings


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
    reference: ModelReference, approved: Approved | None, given: str | None
) -> RowSource | None:
    """Find the rows to measure drift from: the `given` ones, or else those kept with a run."""
    kept = reference_rows_of(reference.run_id)
    if approved and not kept:
        kept = reference_rows_of(approved.run_id)
    with suppress(NeedsDataError):
        return kept if kept and not given else find_rows(reference, given, None)
    return None


def as_searched(flags: EvaluateFlags, reference: ModelReference, box: BlackBox) -> EvaluateFlags:
    """Fill the flags that are not given with the settings of the model's own search."""
    tags = box.tags
    own: dict[str, Any] = {"positive_class": tags.get(mlflow_model.POSITIVE_TAG), "target": None}
    with suppress(InputError, MlflowException):
        if mlflow_model.KIND_TAG in tags and reference.run_id:
            settings = stored_settings(reference.run_id)[1]
            own |= {name: settings[name] for name in SCORING_SETTINGS if settings.get(name)}
            trained = mlflow.get_run(reference.run_id).data.tags.get("evogrove.target")
            own["target"] = trained or own["target"]
    own["target"] = model_setting(reference, "evogrove.target") or own["target"]
    return replace(flags, **{k: v for k, v in own.items() if getattr(flags, k) is None})


def target_units(reference: ModelReference) -> str:
    """Give the units of the labels that one of our models was trained on, if they had any."""
    with suppress(MlflowException):
        if reference.run_id:
            return str(mlflow.get_run(reference.run_id).data.tags.get(UNITS_TAG, ""))
    return ""


def output_kind(reference: ModelReference, given: str, approved: Approved | None = None) -> str:
    """Tell what a model returns: by `--model-output`, by its tag, or by its explanation."""
    if given != "auto":
        return given
    tagged = model_setting(reference, "evogrove.model_output")
    return str(tagged or (approved and approved.summary["model_output"]) or "auto")
