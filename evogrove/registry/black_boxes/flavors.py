"""Picks the loader for a model's flavor. To add a flavor, add one to `portable.loaders.LOADERS`."""

from contextlib import ExitStack
from pathlib import Path

from mlflow.models import Model as MlflowModel

from evogrove.components.base.errors import import_extra
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.black_boxes.h2o_models import load_h2o
from evogrove.registry.black_boxes.isolation import load_in_own_environment
from evogrove.registry.black_boxes.portable.loaded import Loaded, NoTableError
from evogrove.registry.black_boxes.portable.loaders import LOADERS
from evogrove.registry.explanations.obstacles import NotTabularError

FLAVORS = ("h2o", *LOADERS)
"""The first of a model's flavors in this order is used."""


def load(
    flavor: str, folder: Path, metadata: MlflowModel, env_manager: str, cleanup: ExitStack
) -> Loaded:
    try:
        if env_manager == "local":
            loaded = _load_here(flavor, folder, metadata, cleanup)
        else:
            scratch = cleanup.enter_context(scratch_folder())
            there = flavor if flavor in LOADERS else "python_function"
            loaded = load_in_own_environment(folder, metadata, there, env_manager, scratch)
    except NoTableError as error:
        raise NotTabularError(str(error)) from error
    if flavor == "onnx":
        from evogrove.registry.black_boxes.onnx_graphs import on_rows

        return on_rows(folder / metadata.flavors["onnx"]["data"], loaded.predict)
    return loaded


def _load_here(flavor: str, folder: Path, metadata: MlflowModel, cleanup: ExitStack) -> Loaded:
    if flavor == "h2o":
        return load_h2o(folder, metadata, cleanup)
    if flavor == "lightgbm":
        import_extra("lightgbm", "lightgbm")
    return LOADERS[flavor](folder)
