"""Packages our models as MLflow models, which carry our runtime and so run without evogrove."""

import importlib.metadata
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlflow
import pandas as pd
from mlflow.models import Model as MlflowModel
from mlflow.models.model import ModelInfo

from evogrove.components.base import process_state
from evogrove.components.base.escaping import as_text
from evogrove.components.ensembles.learners.catalogue import box_type, learner_of
from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.ensembles.tree import Step
from evogrove.components.ensembles.words import decision_of, tree_words
from evogrove.components.persistence.atomic_copy import copy_folders
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.components.runtime.predictors import Library
from evogrove.components.runtime.trees import Trees
from evogrove.registry.packaging.bundle import write_bundle
from evogrove.registry.packaging.model_files import STORED_MODEL, Model
from evogrove.registry.packaging.signature import input_example, model_signature
from evogrove.registry.packaging.storage import save_model
from evogrove.registry.packaging.tags import (
    BOX_TAG,
    answer_tags,
)

_SERVING_REQUIREMENTS = ("mlflow", "numpy", "pandas", "pyarrow", "scipy")


def model_tags(model: Model) -> dict[str, str]:
    return answer_tags(model) | {
        BOX_TAG: box_type(model.tree) if isinstance(model, Ensemble) else "white"
    }


def description(model: Model) -> str:
    """Describe a model in Markdown, for its version's page."""
    if isinstance(model, Ensemble):
        return as_text(f"By evogrove: {tree_words(model.tree)}. It {decision_of(model)}.")
    return as_text("By evogrove: surrogate tree.")


def write_model(model: Model, folder: Path, rows: pd.DataFrame | None = None) -> None:
    """Save an MLflow model to a local folder. `rows` are used only to make up its input example."""
    with _model_arguments(model, rows) as arguments, scratch_folder() as scratch:
        saved = MlflowModel()
        mlflow.pyfunc.save_model(str(scratch / "model"), mlflow_model=saved, **arguments)
        # MLflow records where the files came from, and Linux cannot split a path of Windows.
        pyfunc = saved.flavors["python_function"]
        pyfunc["model_code_path"] = Path(pyfunc["model_code_path"]).name
        pyfunc["artifacts"][STORED_MODEL]["uri"] = pyfunc["artifacts"][STORED_MODEL]["path"]
        saved.save(str(scratch / "model" / "MLmodel"))
        copy_folders({"": scratch / "model"}, Path(folder))


def log_model(model: Model, name: str, rows: pd.DataFrame | None = None) -> ModelInfo:
    """Log a model to the active run."""
    with scratch_folder() as folder:
        write_model(model, folder, rows)
        return log_folder(folder, name)


def log_folder(
    folder: Path, name: str, tags: Mapping[str, str] | None = None, run_id: str | None = None
) -> ModelInfo:
    """Log a saved MLflow model to the active run."""
    saved = MlflowModel.load(str(folder / "MLmodel"))

    # MLflow logs a model by calling its flavor's `save_model`. This stand-in copies the folder.
    def copy_model(path: str, mlflow_model: MlflowModel, **unused: object) -> None:
        shutil.copytree(folder, path)
        for part in ("flavors", "signature", "saved_input_example_info", "model_size_bytes"):
            setattr(mlflow_model, part, getattr(saved, part))
        mlflow_model.save(str(Path(path, "MLmodel")))

    return MlflowModel.log(
        None,
        SimpleNamespace(save_model=copy_model),
        name=name,
        run_id=run_id,
        tags={**(saved.metadata or {}), **(tags or {})},
        metadata=saved.metadata,
        flavor_name="pyfunc",
        validate_serving_input=False,
    )


def pinned(*distributions: str) -> list[str]:
    """Return requirements that pin these distributions to their installed versions."""
    return [f"{name}=={importlib.metadata.version(name)}" for name in distributions]


def ignoring_uv_project() -> AbstractContextManager[None]:
    """Keep MLflow from copying a uv.lock in the working folder, which would override our pins."""
    return process_state.environment(MLFLOW_UV_AUTO_DETECT="false")


@contextmanager
def _model_arguments(model: Model, rows: pd.DataFrame | None) -> Iterator[dict[str, Any]]:
    """Yield the arguments of `mlflow.pyfunc.save_model`, which name temporary files."""
    with scratch_folder() as scratch, ignoring_uv_project():
        files = Path(scratch, STORED_MODEL)
        save_model(model, files)
        modules = _modules_of_estimators(model, files)
        ours = [module for module in modules if module.startswith("evogrove.")]
        package, script = write_bundle(Path(scratch, "code"), ours)
        requirements, user_code = _dependencies(model, {m.partition(".")[0] for m in modules})
        with process_state.import_path(str(package.parent)):  # saving runs the script
            yield {
                "python_model": str(script),
                "artifacts": {STORED_MODEL: str(files)},
                "code_paths": [str(package), *user_code],
                "pip_requirements": requirements,
                "signature": model_signature(model.schema, model.classes),
                "input_example": input_example(model.schema, rows),
                "metadata": model_tags(model),
            }


def _uncompiled(model: Model) -> list[Step]:
    """List the estimators that are left to their libraries, with those nested in them."""
    fitted = model.fitted if isinstance(model, Ensemble) else {}
    return [
        step
        for member, fits in fitted.items()
        if any(isinstance(fit.predictor, Library) for fit in fits)
        for step in _nested_steps(member.classifier)
    ]


def _modules_of_estimators(model: Model, files: Path) -> set[str]:
    modules = {step.name.rpartition(".")[0] for step in _uncompiled(model)}
    if (files / "estimators.skops").exists():
        modules |= {"skops", "sklearn"}
    return modules


def _dependencies(model: Model, packages: set[str]) -> tuple[list[str], list[str]]:
    """Return pinned requirements, and the paths of user modules that no distribution provides."""
    requirements, user_code = pinned(*_SERVING_REQUIREMENTS), []
    if isinstance(model, Ensemble):
        predictors = [fit.predictor for fits in model.fitted.values() for fit in fits]
        if isinstance(model, NumberEnsemble) or any(isinstance(p, Trees) for p in predictors):
            requirements += pinned("onnxruntime")
    if model.schema.encoder:
        requirements = list(dict.fromkeys(requirements + pinned("onnxruntime", "tokenizers")))
    learners = {step.name.partition(".")[0]: learner_of(step) for step in _uncompiled(model)}
    for package in sorted(packages - {"evogrove"}):
        module = importlib.import_module(package)
        if package in learners and learners[package].requirements():
            requirements += learners[package].requirements()
        elif distributions := _distributions().get(package):
            requirements += pinned(distributions[0])
        else:
            user_code.append(next(iter(getattr(module, "__path__", [module.__file__]))))
    return requirements, user_code


@cache
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


def _nested_steps(value: object) -> Iterator[Step]:
    """Yield a step and all those among its parameters, such as a meta-estimator's base."""
    if isinstance(value, Step):
        yield value
        value = value.params
    if isinstance(value, tuple):
        for item in value:
            yield from _nested_steps(item)
