"""Writes, runs and logs an ONNX file."""

from pathlib import Path

import mlflow
import numpy as np
import onnx
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec

from evogrove.components.ensembles.model import Ensemble
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.exports.onnx.models import (
    least_faithful_member,
    onnx_inputs,
    open_session,
    to_onnx,
)
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.packaging.bundle import write_package
from evogrove.registry.packaging.model_files import Model

_LOADER = "evogrove.registry.packaging.onnx_loader"


def write(model: Model, path: Path) -> None:
    path.write_bytes(to_onnx(model).SerializeToString())


def run(model: Model, path: Path, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | None]:
    labels, *probabilities = open_session(onnx.load(path)).run(
        None, onnx_inputs(model.schema, rows)
    )
    return np.asarray(labels), np.transpose(probabilities) if probabilities else None


def diagnose(model: Model, rows: pd.DataFrame) -> str:
    """Return a sentence that names the member whose conversion is the least faithful."""
    if not isinstance(model, Ensemble):
        return ""
    member, share = least_faithful_member(model, rows)
    return f" The member {member} differs on {share:.1%} of them. Search again with `onnx`."


def log(model: Model, path: Path) -> str:
    # The inputs are tensors, because MLflow would pass pandas strings to ONNX Runtime unconverted.
    tensors = [
        TensorSpec(np.dtype(float if column.kind == "number" else str), (-1,), column.name)
        for column in model.schema.used
    ]
    with scratch_folder() as scratch, mlflow_model.ignoring_uv_project():
        package, folder = write_package(scratch, _LOADER), scratch / "model"
        saved = mlflow.models.Model()
        mlflow.onnx.save_model(
            onnx.load(path),
            str(folder),
            mlflow_model=saved,
            code_paths=[str(scratch / package)],
            signature=ModelSignature(Schema(tensors)),
            pip_requirements=mlflow_model.pinned("onnx", "onnxruntime", "numpy", "pandas"),
            onnx_execution_providers=["CPUExecutionProvider"],
            save_as_external_data=False,
        )
        saved.flavors["python_function"]["loader_module"] = _LOADER.replace("evogrove", package, 1)
        saved.save(str(folder / "MLmodel"))
        logged = mlflow_model.log_folder(folder, "onnx", mlflow_model.model_tags(model))
    return str(logged.model_uri)
