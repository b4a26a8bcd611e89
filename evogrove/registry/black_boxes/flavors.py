"""How each MLflow flavor is loaded and asked. To add a flavor, add a loader to `LOADERS`."""

import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd
import yaml
from mlflow.models import Model as MlflowModel

from evogrove.components.errors import import_extra
from evogrove.components.tables.cells import category_text
from evogrove.components.tables.labels import declared_output
from evogrove.registry.black_boxes.h2o_server import running_h2o
from evogrove.registry.obstacles import NotTabularError


@dataclass(frozen=True)
class Loaded:
    """What a model tells of itself: its `output` kind, its input `columns` or their number, and
    which are text. Only one that `enforces_signature` needs rows in the signature's own form."""

    predict: Callable[[Any], Any]
    output: str = "auto"
    columns: Sequence[str] | None = None
    width: int | None = None
    text_columns: Sequence[str] = ()
    enforces_signature: bool = False
    predict_proba: Callable[[Any], pd.DataFrame] | None = None


def load_pyfunc(folder: Path, metadata: MlflowModel, cleanup: ExitStack) -> Loaded:
    return Loaded(mlflow.pyfunc.load_model(str(folder)).predict, enforces_signature=True)


def load_in_own_environment(folder: Path, env_manager: str) -> Loaded:
    """Each call starts the model anew, so ask about many rows at a time."""

    def predict(rows: Any) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            request = Path(scratch, "request.json")
            reply = Path(scratch, "reply.json")
            if isinstance(rows, pd.DataFrame):
                cells = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
                payload: dict[str, Any] = {
                    "dataframe_split": {"columns": rows.columns.tolist(), "data": cells}
                }
            else:
                payload = {
                    "inputs": {k: v.tolist() for k, v in rows.items()}
                    if isinstance(rows, dict)
                    else rows.tolist()
                }
            request.write_text(json.dumps(payload, default=str))
            mlflow.models.predict(
                str(folder),
                input_path=str(request),
                output_path=str(reply),
                env_manager=env_manager,
            )
            return json.loads(reply.read_text())["predictions"]

    return Loaded(predict, enforces_signature=True)


def _estimator(model: Any, prepare: Callable[[pd.DataFrame], Any]) -> Loaded:
    names = getattr(model, "feature_names_in_", None)
    # LightGBM makes up names for a model that was fitted on an array.
    names = None if names is None or str(names[0]) == "Column_0" else list(names)

    def given(rows: pd.DataFrame) -> Any:
        return prepare(rows) if names else rows.to_numpy()

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(model.predict_proba(given(rows)), columns=model.classes_)

    return Loaded(
        lambda rows: model.predict(given(rows)),
        declared_output(model),
        names,
        getattr(model, "n_features_in_", None),
        predict_proba=probabilities if hasattr(model, "predict_proba") else None,
    )


def _load_sklearn(folder: Path, metadata: MlflowModel, cleanup: ExitStack) -> Loaded:
    model = mlflow.sklearn.load_model(str(folder))
    first = model[0] if hasattr(model, "steps") else model
    if not hasattr(model, "predict") or hasattr(first, "build_analyzer"):
        raise NotTabularError(f"A {type(first).__name__} does not predict from a table's rows.")
    return _estimator(
        model,
        _text_as_categories
        if type(first).__module__.startswith(("xgboost", "lightgbm"))
        else lambda rows: rows,
    )


def _text_as_categories(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.astype(
        {
            name: "category"
            for name, values in rows.items()
            if not pd.api.types.is_numeric_dtype(values)
        }
    )


def _load_xgboost(folder: Path, metadata: MlflowModel, cleanup: ExitStack) -> Loaded:
    import xgboost

    model = mlflow.xgboost.load_model(str(folder))
    if not isinstance(model, xgboost.Booster):
        return _estimator(model, _text_as_categories)
    objective = json.loads(model.save_config())["learner"]["objective"]["name"]
    kinds = {
        "binary:logistic": "probabilities",
        "multi:softprob": "probabilities",
        "multi:softmax": "labels",
        "binary:hinge": "labels",
    }

    def predict(rows: pd.DataFrame) -> Any:
        return model.predict(
            xgboost.DMatrix(
                _text_as_categories(rows) if model.feature_names else rows.to_numpy(float),
                enable_categorical=True,
            )
        )

    return Loaded(
        predict, kinds.get(objective, "regression"), model.feature_names, model.num_features()
    )


def _load_lightgbm(folder: Path, metadata: MlflowModel, cleanup: ExitStack) -> Loaded:
    import_extra("lightgbm", "lightgbm")
    model = mlflow.lightgbm.load_model(str(folder))
    booster = getattr(model, "booster_", model)
    if booster is not model:
        output = declared_output(model)
    else:
        objective = booster.dump_model(num_iteration=1).get("objective", "")
        output = "probabilities" if objective.startswith(("binary", "multiclass")) else "regression"
    names = None if booster.feature_name()[0] == "Column_0" else booster.feature_name()
    return Loaded(
        lambda rows: model.predict(_text_as_categories(rows)), output, names, booster.num_feature()
    )


def _load_onnx(folder: Path, metadata: MlflowModel, cleanup: ExitStack) -> Loaded:
    import onnxruntime

    session = onnxruntime.InferenceSession(
        folder / metadata.flavors["onnx"]["data"], providers=["CPUExecutionProvider"]
    )
    inputs = session.get_inputs()
    outputs = [output.name for output in session.get_outputs()]
    if any(len(spec.shape) > 2 for spec in inputs):
        raise NotTabularError(
            f"The model takes tensors of shape {inputs[0].shape}, not a table's rows."
        )
    by_column = len(inputs) > 1 or len(inputs[0].shape) == 1

    def tensor(spec: Any, cells: pd.DataFrame) -> np.ndarray:
        element = spec.type.removeprefix("tensor(").removesuffix(")")
        array = (
            cells.map(category_text, na_action="ignore").astype(object).fillna("").to_numpy()
            if element == "string"
            else cells.to_numpy("float32" if element == "float" else element)
        )
        return array.ravel() if len(spec.shape) == 1 else array

    def predict(rows: pd.DataFrame) -> dict[str, Any]:
        feed = {
            spec.name: tensor(spec, rows.iloc[:, [n]] if by_column else rows)
            for n, spec in enumerate(inputs)
        }
        return dict(zip(outputs, session.run(None, feed), strict=True))

    if by_column:
        return Loaded(
            predict,
            columns=[spec.name for spec in inputs],
            text_columns=[s.name for s in inputs if "string" in s.type],
        )
    return Loaded(
        predict, width=inputs[0].shape[1] if isinstance(inputs[0].shape[1], int) else None
    )


def _load_h2o(folder: Path, metadata: MlflowModel, cleanup: ExitStack) -> Loaded:
    """Natively, since H2O's pyfunc guesses column types anew and turns the label "01" into 1."""
    h2o = cleanup.enter_context(running_h2o())
    files = folder / metadata.flavors["h2o"].get("data", "model.h2o")
    model = h2o.upload_model(
        str(files / yaml.safe_load((files / "h2o.yaml").read_text())["model_file"])
    )
    summary = model._model_json["output"]
    domains = dict(
        zip(summary.get("original_names") or summary["names"], summary["domains"], strict=False)
    )
    labels = domains.pop(model.actual_params.get("response_column"), None)
    text = [name for name, domain in domains.items() if domain]

    def predict(rows: pd.DataFrame) -> Any:
        cells = rows.assign(
            **{name: rows[name].map(category_text, na_action="ignore") for name in text}
        )
        types = {name: "enum" if name in text else "real" for name in rows}
        frame = h2o.H2OFrame(cells.astype(object).where(cells.notna(), None), column_types=types)
        answer = model.predict(frame)
        column = answer["predict"].as_data_frame(use_pandas=False, header=False)
        h2o.remove([frame, answer])
        return np.array([cell for [cell] in column], dtype=object if labels else float)

    return Loaded(predict, "labels" if labels else "regression", list(domains), text_columns=text)


LOADERS: dict[str, Callable[[Path, MlflowModel, ExitStack], Loaded]] = {
    "h2o": _load_h2o,
    "onnx": _load_onnx,
    "xgboost": _load_xgboost,
    "lightgbm": _load_lightgbm,
    "sklearn": _load_sklearn,
    "python_function": load_pyfunc,
}
"""The first of a model's flavors in this order is used."""
