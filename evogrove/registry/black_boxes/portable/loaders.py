"""A loader for each MLflow flavor that needs no server. To support another, add it to `LOADERS`."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd

from .categories import BoosterCategories, CategoriesByColumn, catboost_texts, encoder_categories
from .loaded import Loaded, NoTableError
from .traces import read_traces

_XGBOOST_OUTPUTS = {
    "binary:logistic": "probabilities",
    "multi:softprob": "probabilities",
    "multi:softmax": "labels",
    "binary:hinge": "labels",
}
_CATBOOST_MULTILABEL_LOSSES = ("MultiLogloss", "MultiCrossEntropy")


def wrap_object(model: Any) -> Loaded:
    """Wrap a model that is already in memory."""
    wrappers = {"xgboost": _wrap_xgboost, "lightgbm": _wrap_lightgbm, "mlflow": _wrap_pyfunc}
    if callable(model) and not hasattr(model, "predict"):
        return Loaded(model)
    return wrappers.get(type(model).__module__.partition(".")[0], _wrap_sklearn)(model)


def _wrap_pyfunc(model: Any) -> Loaded:
    params = getattr(model.metadata.signature, "params", None)

    def request_proba(rows: Any) -> Any:
        try:
            return model.predict(rows, params={"predict_method": "predict_proba"})
        except Exception:
            # A signature does not list the values that a param allows, so we can only try.
            return None

    takes_method = params is not None and any(
        spec.name == "predict_method" for spec in params.params
    )
    return Loaded(
        model.predict,
        enforces_signature=True,
        request_proba=request_proba if takes_method else None,
    )


def _wrap_sklearn(model: Any, folder: Path | None = None) -> Loaded:
    if type(model).__module__.startswith("catboost"):
        return _wrap_catboost(model, folder)
    first = model[0] if hasattr(model, "steps") else model
    if not hasattr(model, "predict") or hasattr(first, "build_analyzer"):
        raise NoTableError(f"A {type(first).__name__} does not predict from a table's rows.")
    if type(first).__module__.startswith(("xgboost", "lightgbm")):
        boosted = BoosterCategories(first)
        return _wrap_estimator(model, boosted.prepare, boosted.categories)
    return _wrap_estimator(model, lambda rows: rows, encoder_categories(first))


def _wrap_xgboost(model: Any) -> Loaded:
    import xgboost

    boosted = BoosterCategories(model)
    if not isinstance(model, xgboost.Booster):
        return _wrap_estimator(model, boosted.prepare, boosted.categories)
    objective = json.loads(model.save_config())["learner"]["objective"]["name"]

    def predict(rows: pd.DataFrame, margins: bool = False) -> np.ndarray:
        cells = boosted.prepare(rows) if model.feature_names else rows.to_numpy(float)
        return model.predict(xgboost.DMatrix(cells, enable_categorical=True), output_margin=margins)

    def softmax(rows: pd.DataFrame) -> pd.DataFrame:
        margins = predict(rows, margins=True).reshape(len(rows), -1).astype(float)
        weights = np.exp(margins - margins.max(axis=1, keepdims=True))
        return pd.DataFrame(weights / weights.sum(axis=1, keepdims=True))

    loaded = Loaded(
        predict,
        _XGBOOST_OUTPUTS.get(objective, "regression"),
        model.feature_names,
        model.num_features(),
        predict_proba=softmax if objective == "multi:softmax" else None,
        categories=boosted.categories,
    )
    return _with_traces(loaded, model)


def _wrap_lightgbm(model: Any) -> Loaded:
    boosted = BoosterCategories(model)
    if hasattr(model, "booster_"):
        return _wrap_estimator(model, boosted.prepare, boosted.categories)
    objective = model.dump_model(num_iteration=1).get("objective", "")
    loaded = Loaded(
        lambda rows: model.predict(boosted.prepare(rows)),
        "probabilities" if objective.startswith(("binary", "multiclass")) else "regression",
        _real_names(model.feature_name()),
        model.num_feature(),
        categories=boosted.categories,
    )
    return _with_traces(loaded, model)


def _wrap_catboost(model: Any, folder: Path | None) -> Loaded:
    """Wrap a model of any of CatBoost's classes. If it has classes, it is asked as a classifier."""
    import catboost

    names = list(model.feature_names_)
    positions = [*model.get_cat_feature_indices(), *model.get_text_feature_indices()]
    text_columns = [names[position] for position in positions]
    has_signature = bool(folder and mlflow.models.Model.load(str(folder / "MLmodel")).signature)

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.set_axis(names, axis="columns")
        for name in text_columns:
            rows[name] = catboost_texts(rows[name], has_signature)
        return rows

    def predict(rows: pd.DataFrame, prediction_type: str) -> np.ndarray:
        return catboost.CatBoost.predict(model, prepare(rows), prediction_type)

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(predict(rows, "Probability"), columns=classes)

    classes = model.classes_.tolist()
    loaded = Loaded(
        lambda rows: model.predict(prepare(rows)), "regression", names, len(names), text_columns
    )
    loaded = _with_traces(loaded, model)
    if not classes or model.get_all_params().get("loss_function") in _CATBOOST_MULTILABEL_LOSSES:
        return loaded
    return replace(
        loaded,
        predict=lambda rows: predict(rows, "Class"),
        output="labels",
        predict_proba=probabilities,
    )


def _load_onnx(folder: Path) -> Loaded:
    """Load a graph whose `predict` maps named input tensors to named outputs, and takes no rows."""
    import onnxruntime

    file = folder / mlflow.models.Model.load(str(folder / "MLmodel")).flavors["onnx"]["data"]
    session = onnxruntime.InferenceSession(str(file), providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return Loaded(lambda feed: {names[n]: part for n, part in enumerate(session.run(None, feed))})


def _wrap_torch(module: Any) -> Loaded:
    """Wrap a module that takes one matrix. Log-probabilities are turned into probabilities."""
    import torch

    weights = next((each for each in module.parameters() if each.is_floating_point()), None)

    def predict(rows: Any) -> Any:
        cells = torch.tensor(np.asarray(rows, float) if isinstance(rows, pd.DataFrame) else rows)
        if weights is not None and cells.is_floating_point():
            cells = cells.to(weights)
        with torch.no_grad():
            try:
                output = module(cells.contiguous())
            except AssertionError:  # an exported program may insist on its example's memory layout
                output = module(cells.t().contiguous().t())
        if not isinstance(output, torch.Tensor):
            raise TypeError(f"It returns a {type(output).__name__}, and not one tensor")
        has_classes = output.ndim == 2 and output.shape[1] > 1
        if has_classes and output.logsumexp(dim=1).abs().max() < 1e-4:
            output = output.exp()
        return output.cpu().numpy()

    return Loaded(predict, enforces_signature=True)


def _load_torch(folder: Path) -> Loaded:
    module = mlflow.pytorch.load_model(str(folder))
    with suppress(NotImplementedError):  # an exported program keeps the mode that it was saved in
        module.eval()
    return _wrap_torch(module)


def _wrap_estimator(
    model: Any, prepare: Callable[[pd.DataFrame], Any], categories: CategoriesByColumn
) -> Loaded:
    """Wrap a model with scikit-learn's interface. `prepare` is applied to each data frame first."""
    # Before version 4.5, LightGBM has only `feature_name_`.
    names = _real_names(getattr(model, "feature_names_in_", getattr(model, "feature_name_", None)))
    width = getattr(model, "n_features_in_", None)

    def call(method: Callable[[Any], Any], rows: pd.DataFrame) -> Any:
        if names:
            return method(prepare(rows))
        try:
            return method(rows.to_numpy())
        except Exception:
            # A custom first step may select columns by name without recording the names.
            return method(prepare(rows))

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            call(model.predict_proba, rows), columns=getattr(model, "classes_", None)
        )

    # With these objectives, XGBoost's predict_proba returns labels or margins.
    last = model[-1] if hasattr(model, "steps") else model
    gives_proba = hasattr(model, "predict_proba") and (
        getattr(last, "objective", None) not in ("binary:hinge", "binary:logitraw")
    )
    loaded = Loaded(
        lambda rows: call(model.predict, rows),
        _declared_output(model),
        names,
        width,
        predict_proba=probabilities if gives_proba else None,
        categories=categories,
    )
    return _with_traces(loaded, model)


def _with_traces(loaded: Loaded, model: Any) -> Loaded:
    if not loaded.width:
        return loaded
    reading = partial(read_traces, model, loaded.columns, int(loaded.width), loaded.categories)
    return replace(loaded, traces=reading)


def _declared_output(model: Any) -> str:
    try:
        role = model.__sklearn_tags__().estimator_type
    except AttributeError:
        # Before scikit-learn 1.6 there are no tags, and this private attribute has the same role.
        role = getattr(model, "_estimator_type", None)
    return {"classifier": "labels", "regressor": "regression"}.get(role, "auto")


def _real_names(names: Sequence[str] | None) -> list[str] | None:
    """Return the feature names, or None if LightGBM made them up for the columns of an array."""
    return None if names is None or str(names[0]) == "Column_0" else list(map(str, names))


LOADERS: dict[str, Callable[[Path], Loaded]] = {
    "onnx": _load_onnx,
    "xgboost": lambda folder: _wrap_xgboost(mlflow.xgboost.load_model(str(folder))),
    "lightgbm": lambda folder: _wrap_lightgbm(mlflow.lightgbm.load_model(str(folder))),
    "catboost": lambda folder: _wrap_catboost(mlflow.catboost.load_model(str(folder)), folder),
    "sklearn": lambda folder: _wrap_sklearn(mlflow.sklearn.load_model(str(folder)), folder),
    "pytorch": _load_torch,
    "python_function": lambda folder: _wrap_pyfunc(mlflow.pyfunc.load_model(str(folder))),
}
