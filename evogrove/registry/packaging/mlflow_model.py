"""Our models as MLflow models that run where evogrove is not installed."""

import importlib.metadata
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec
from mlflow.types import Schema as MlflowSchema

import evogrove
from evogrove.components.base import process_state
from evogrove.components.ensembles.learners.catalogue import box_type, learner_of
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble
from evogrove.components.ensembles.tree import Step
from evogrove.components.persistence.atomic_copy import copy_folders
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.components.reasons.wording import DEFAULT_REASONS
from evogrove.components.tables.schema import Schema
from evogrove.registry.packaging.storage import Model, save_model
from evogrove.registry.serving import STORED_MODEL

KIND_TAG, BOX_TAG, TASK_TAG = "evogrove.kind", "evogrove.box_type", "evogrove.task"
DECISION_TAG, POSITIVE_TAG = "evogrove.decision", "evogrove.positive_class"
PROBABILITIES_TAG, VOTE_SHARES = "evogrove.probabilities", "vote shares"
_TAG_LENGTH = 2000
_SERVING_NEEDS = ("mlflow", "numpy", "pandas", "scipy", "scikit-learn")
_OUTPUT_TYPES = {
    "b": DataType.boolean,
    "i": DataType.long,
    "u": DataType.long,
    "f": DataType.double,
}


def model_tags(model: Model) -> dict[str, str]:
    if not isinstance(model, Ensemble):
        return {KIND_TAG: "surrogate", BOX_TAG: "white"}
    tags = {
        KIND_TAG: "ensemble",
        TASK_TAG: "regression",
        BOX_TAG: box_type(model.tree),
        DECISION_TAG: model.decision_words,
        "evogrove.monotone": ",".join(f"{name}={way}" for name, way in model.monotone.items()),
    }
    if isinstance(model, ClassEnsemble):
        tags |= {
            TASK_TAG: "classification",
            PROBABILITIES_TAG: "calibrated" if model.calibration else VOTE_SHARES,
            POSITIVE_TAG: model.target.names[model.decision.positive] * (model.target.width == 2),
        }
    return {key: value[:_TAG_LENGTH] for key, value in tags.items() if value}


def write_model(model: Model, folder: Path, rows: pd.DataFrame | None = None) -> None:
    """As a local folder, with no tracking server involved. `rows` only shape the input example."""
    with _model_arguments(model, rows) as arguments, scratch_folder() as scratch:
        mlflow.pyfunc.save_model(str(scratch / "model"), **arguments)
        copy_folders({"": scratch / "model"}, Path(folder))


def log_model(model: Model, name: str, rows: pd.DataFrame | None = None) -> str:
    """Log to the active run, and return the model's URI."""
    with scratch_folder() as folder:
        write_model(model, folder, rows)
        return log_folder(folder, name)


def log_folder(folder: Path, name: str) -> str:
    """The same, for a model that `write_model` has saved."""
    saved = MlflowModel.load(str(folder / "MLmodel"))

    def save_model(path: str, mlflow_model: MlflowModel, **unused: Any) -> None:
        shutil.copytree(folder, path)
        for part in ("flavors", "signature", "saved_input_example_info", "model_size_bytes"):
            setattr(mlflow_model, part, getattr(saved, part))
        mlflow_model.save(str(Path(path, "MLmodel")))

    logged = MlflowModel.log(
        None,
        SimpleNamespace(save_model=save_model),
        name=name,
        tags=saved.metadata,
        metadata=saved.metadata,
        flavor_name="pyfunc",
        validate_serving_input=False,
    )
    return str(logged.model_uri)


def input_schema(schema: Schema) -> MlflowSchema:
    """Integers are double and booleans string, since MLflow's own types mishandle nulls.

    A number that was spelt with units or marks is a string, since double would refuse that text.
    """
    return MlflowSchema(
        [
            ColSpec("string" if column.takes_text else "double", column.name)
            for column in schema.used
        ]
    )


def input_example(schema: Schema, rows: pd.DataFrame | None) -> pd.DataFrame:
    """One row of typical values, so that the model's folder holds nobody's record."""
    values: dict[str, Any] = {}
    for column in schema.used:
        if column.kind == "number":
            numbers = (
                np.zeros(1) if rows is None else column.encode(rows[column.name].head(1000))[0]
            )
            typical = column.origin + float(
                f"{np.median(np.nan_to_num(numbers)) - column.origin:.3g}"
            )
            values[column.name] = f"{typical:.0f}" if column.takes_text else typical
        elif column.kind == "text":
            values[column.name] = "Some words."
        else:
            values[column.name] = "2024-01-31" if column.kind == "date" else column.categories[0]
    return pd.DataFrame([values])


def pinned(*distributions: str) -> list[str]:
    return [f"{name}=={importlib.metadata.version(name)}" for name in distributions]


def ignoring_uv_project() -> AbstractContextManager[None]:
    """MLflow would copy a uv.lock from the working folder, and prefer it to our pins."""
    return process_state.environment(MLFLOW_UV_AUTO_DETECT="false")


@contextmanager
def _model_arguments(model: Model, rows: pd.DataFrame | None) -> Iterator[dict[str, Any]]:
    requirements, own_code = _dependencies(model)
    labels = (
        DataType.double
        if model.classes is None
        else _OUTPUT_TYPES.get(model.classes.dtype.kind, DataType.string)
    )
    # Saving runs the script, and puts its copy of our code first on the path.
    with (
        scratch_folder() as scratch,
        ignoring_uv_project(),
        process_state.import_path(),
    ):
        save_model(model, Path(scratch, STORED_MODEL))
        code = Path(scratch, "code", "evogrove")
        copy_folders({"": Path(evogrove.__file__).parent}, code)
        yield {
            "python_model": str(code / "registry" / "packaging" / "model_script.py"),
            "artifacts": {STORED_MODEL: str(Path(scratch, STORED_MODEL))},
            "code_paths": [str(code), *own_code],
            "pip_requirements": requirements,
            "signature": ModelSignature(
                input_schema(model.schema),
                MlflowSchema([ColSpec(labels)]),
                ParamSchema(
                    [
                        ParamSpec("predict_method", "string", "predict"),
                        ParamSpec("threshold", "double", None),
                        ParamSpec("reasons", "long", DEFAULT_REASONS),
                        ParamSpec("for_class", "string", None),
                    ]
                ),
            ),
            "input_example": input_example(model.schema, rows),
            "metadata": model_tags(model),
        }


def _dependencies(model: Model) -> tuple[list[str], list[str]]:
    """Pinned requirements, and the paths of the user's modules that no distribution provides."""
    requirements, code = pinned(*_SERVING_NEEDS), []
    if isinstance(model, Ensemble):
        requirements += pinned("skops")
        steps = {s.name.partition(".")[0]: s for m in model.fitted for s in _steps(m.classifier)}
        for package in sorted(steps.keys() - {"sklearn", "evogrove"}):
            module = importlib.import_module(package)
            if own := learner_of(steps[package]).requirements():
                requirements += own
            elif providers := importlib.metadata.packages_distributions().get(package):
                requirements += pinned(providers[0])
            else:
                code.append(next(iter(getattr(module, "__path__", [module.__file__]))))
    return requirements, code


def _steps(value: Any) -> Iterator[Step]:
    if isinstance(value, Step):
        yield value
        value = value.params
    if isinstance(value, tuple):
        for item in value:
            yield from _steps(item)
