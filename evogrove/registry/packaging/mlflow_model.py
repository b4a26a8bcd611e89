"""Packages our models as MLflow models, which carry our code and so run without evogrove."""

import importlib.metadata
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlflow
import pandas as pd
from mlflow.models import Model as MlflowModel

import evogrove
from evogrove.components.base import process_state
from evogrove.components.ensembles.learners.catalogue import box_type, learner_of
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble
from evogrove.components.ensembles.tree import Step
from evogrove.components.persistence.atomic_copy import copy_folders
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.packaging.signature import input_example, model_signature
from evogrove.registry.packaging.storage import Model, save_model
from evogrove.registry.serving import STORED_MODEL

KIND_TAG = "evogrove.kind"
BOX_TAG = "evogrove.box_type"
TASK_TAG = "evogrove.task"
DECISION_TAG = "evogrove.decision"
POSITIVE_TAG = "evogrove.positive_class"
PROBABILITIES_TAG = "evogrove.probabilities"
VOTE_SHARES = "vote shares"
"""The value of `PROBABILITIES_TAG` for a model that is not calibrated."""
_MAX_TAG_LENGTH = 2000
_SERVING_REQUIREMENTS = ("mlflow", "numpy", "pandas", "scipy", "scikit-learn")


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
        tags[TASK_TAG] = "classification"
        tags[PROBABILITIES_TAG] = "calibrated" if model.calibration else VOTE_SHARES
        if model.target.width == 2:
            tags[POSITIVE_TAG] = model.target.names[model.decision.positive]
    return {key: value[:_MAX_TAG_LENGTH] for key, value in tags.items() if value}


def write_model(model: Model, folder: Path, rows: pd.DataFrame | None = None) -> None:
    """Save an MLflow model to a local folder. `rows` are used only to make up its input example."""
    with _model_arguments(model, rows) as arguments, scratch_folder() as scratch:
        mlflow.pyfunc.save_model(str(scratch / "model"), **arguments)
        copy_folders({"": scratch / "model"}, Path(folder))


def log_model(model: Model, name: str, rows: pd.DataFrame | None = None) -> str:
    """Log a model to the active run, and return its URI."""
    with scratch_folder() as folder:
        write_model(model, folder, rows)
        return log_folder(folder, name)


def log_folder(folder: Path, name: str) -> str:
    """Log a folder that `write_model` saved to the active run, and return the model's URI."""
    saved = MlflowModel.load(str(folder / "MLmodel"))

    # MLflow logs a model by calling its flavor's `save_model`. This stand-in copies the folder.
    def copy_model(path: str, mlflow_model: MlflowModel, **unused: object) -> None:
        shutil.copytree(folder, path)
        for part in ("flavors", "signature", "saved_input_example_info", "model_size_bytes"):
            setattr(mlflow_model, part, getattr(saved, part))
        mlflow_model.save(str(Path(path, "MLmodel")))

    logged = MlflowModel.log(
        None,
        SimpleNamespace(save_model=copy_model),
        name=name,
        tags=saved.metadata,
        metadata=saved.metadata,
        flavor_name="pyfunc",
        validate_serving_input=False,
    )
    return str(logged.model_uri)


def pinned(*distributions: str) -> list[str]:
    """Return requirements that pin these distributions to their installed versions."""
    return [f"{name}=={importlib.metadata.version(name)}" for name in distributions]


def ignoring_uv_project() -> AbstractContextManager[None]:
    """Keep MLflow from copying a uv.lock in the working folder, which would override our pins."""
    return process_state.environment(MLFLOW_UV_AUTO_DETECT="false")


@contextmanager
def _model_arguments(model: Model, rows: pd.DataFrame | None) -> Iterator[dict[str, Any]]:
    """Yield the arguments of `mlflow.pyfunc.save_model`, which name temporary files."""
    requirements, user_code = _dependencies(model)
    # Saving runs the model's script and puts its copy of our code on `sys.path`, so restore that.
    with scratch_folder() as scratch, ignoring_uv_project(), process_state.import_path():
        save_model(model, Path(scratch, STORED_MODEL))
        code = Path(scratch, "code", "evogrove")
        copy_folders({"": Path(evogrove.__file__).parent}, code)
        yield {
            "python_model": str(code / "registry" / "packaging" / "model_script.py"),
            "artifacts": {STORED_MODEL: str(Path(scratch, STORED_MODEL))},
            "code_paths": [str(code), *user_code],
            "pip_requirements": requirements,
            "signature": model_signature(model),
            "input_example": input_example(model.schema, rows),
            "metadata": model_tags(model),
        }


def _dependencies(model: Model) -> tuple[list[str], list[str]]:
    """Return pinned requirements, and the paths of user modules that no distribution provides."""
    requirements = pinned(*_SERVING_REQUIREMENTS)
    if not isinstance(model, Ensemble):
        return requirements, []
    requirements += pinned("skops")
    user_code = []
    step_by_package = {
        step.name.partition(".")[0]: step
        for member in model.fitted
        for step in _nested_steps(member.classifier)
    }
    for package in sorted(step_by_package.keys() - {"sklearn", "evogrove"}):
        module = importlib.import_module(package)
        if declared := learner_of(step_by_package[package]).requirements():
            requirements += declared
        elif distributions := importlib.metadata.packages_distributions().get(package):
            requirements += pinned(distributions[0])
        else:
            user_code.append(next(iter(getattr(module, "__path__", [module.__file__]))))
    return requirements, user_code


def _nested_steps(value: object) -> Iterator[Step]:
    """Yield a step and all those among its parameters, such as a meta-estimator's base."""
    if isinstance(value, Step):
        yield value
        value = value.params
    if isinstance(value, tuple):
        for item in value:
            yield from _nested_steps(item)
