"""`save_model` and `log_model`, as an MLflow flavor has them. See also `loaded_models.py`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import mlflow
import pandas as pd
from mlflow.models.model import ModelInfo
from sklearn.exceptions import NotFittedError

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.components.tables.frames import as_frame
from evogrove.components.tables.predicting import Predicting
from evogrove.components.targets.label import Label
from evogrove.registry import versions
from evogrove.registry.explanations.reference_rows import (
    FOLDER,
    ReferenceRows,
    has_reference_rows,
    read_reference_rows,
    write_reference_rows,
)
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.packaging.model_files import Model
from evogrove.registry.status import refresh_tag

_REFERENCE_ROWS = 5000


def save_model(model: Predicting, path: str | os.PathLike[str]) -> None:
    """Save a fitted estimator to a folder, as the self-contained MLflow model that a job makes.

    Parameters
    ----------
    model : fitted estimator
        One of our searches, or a `SurrogateExplainer`, whose chosen tree is saved.
    path : str or path
        A folder that does not exist yet, or is empty.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> from evogrove import AutoVoter, load_model, save_model
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> search = AutoVoter(candidates=1, cv=2, random_state=0).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(search, folder)
    ...     load_model(folder).predict_row(X.iloc[0].to_dict())["prediction"]
    0
    """
    stored, folder = _stored(model), Path(path)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not empty. Name another folder.")
    mlflow_model.write_model(stored, folder)


def log_model(
    model: Predicting,
    name: str = "model",
    *,
    registered_model_name: str | None = None,
    reference_rows: pd.DataFrame | None = None,
    tags: Mapping[str, str] | None = None,
) -> ModelInfo:
    """Log a fitted estimator to the active run, or to a new one, as a job would log it.

    Parameters
    ----------
    model : fitted estimator
        One of our searches, or a `SurrogateExplainer`, whose chosen tree is logged.
    name : str, default="model"
        The logged model's name.
    registered_model_name : str, default=None
        Also register it as a new version of this model.
    reference_rows : DataFrame, default=None
        Training rows, with or without the label. The run keeps the label and the model's columns
        of up to 5,000 of them, for `explain` and for `evaluate`'s drift. Without them, those jobs
        need rows of their own.
    tags : mapping of str to str, default=None
        Further tags for the logged model and its version.

    Returns
    -------
    info : mlflow.models.model.ModelInfo
        It holds the `model_uri`, and the `registered_model_version` if there is one.
    """
    stored = _stored(model)
    versions.check_names(registered_model_name)
    rows = None if reference_rows is None else as_frame(reference_rows)
    if rows is not None:
        stored.schema.check_present(rows.columns)
    with nullcontext(mlflow.active_run()) if mlflow.active_run() else mlflow.start_run() as run:
        if rows is not None:
            _log_reference_rows(stored, rows, run.info.run_id)
        with scratch_folder() as folder:
            mlflow_model.write_model(stored, folder / "model", rows)
            info = mlflow_model.log_folder(folder / "model", name, tags)
        if registered_model_name:
            all_tags = mlflow_model.model_tags(stored) | dict(tags or {})
            description = mlflow_model.description(stored)
            version = versions.register(
                info.model_uri, registered_model_name, run.info.run_id, all_tags, description
            )
            refresh_tag(registered_model_name)
            info.registered_model_version = version.version
    return info


def _stored(estimator: object) -> Model:
    if not isinstance(estimator, Predicting):
        raise InputError(
            f"A {type(estimator).__name__} is not one of evogrove's searches or explainers. Use "
            "the MLflow flavor of its own library."
        )
    if not hasattr(estimator, "model_"):
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted. Call `fit` first.")
    return estimator.model_


def _log_reference_rows(model: Model, rows: pd.DataFrame, run_id: str) -> None:
    """Log a sample of the rows. A run's models share one, so it is never replaced by another."""
    known = (model.label if isinstance(model, Ensemble) else None) or Label()
    label = known.name
    sample = rows.sample(min(len(rows), _REFERENCE_ROWS), random_state=0)
    kept = ReferenceRows(sample, sample.head(0), label if label in rows else None, True)
    kept = kept.needed_by(model.schema, known.weight_column)
    with scratch_folder() as folder:
        write_reference_rows(kept, folder)
        if not has_reference_rows(run_id):
            mlflow.log_artifacts(str(folder))
            return
        earlier = read_reference_rows(run_id, folder / "earlier").train
        if not earlier.equals(pd.read_parquet(folder / FOLDER / "train.parquet")):
            raise InputError(
                "This run already holds other reference rows, which all its models share. Log "
                "this model in a run of its own, as within `mlflow.start_run(nested=True)`."
            )
