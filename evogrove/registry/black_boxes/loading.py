"""Loads a model of any flavor, in this process or in an environment of its own."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mlflow.models import Model as MlflowModel

from evogrove.components.base import process_state
from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.validation import check_choice
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.components.surrogates.model import Surrogate
from evogrove.registry.black_boxes import signatures
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.h2o_models import load_h2o
from evogrove.registry.black_boxes.isolation import load_in_own_environment
from evogrove.registry.black_boxes.outputs import OUTPUT_KINDS
from evogrove.registry.black_boxes.own_model import OwnModel
from evogrove.registry.black_boxes.portable.loaded import Loaded, NoTableError
from evogrove.registry.black_boxes.portable.loaders import LOADERS, wrap_object
from evogrove.registry.explanations.errors import NotTabularError
from evogrove.registry.packaging.folders import own_files, pinned_versions, read_own
from evogrove.registry.packaging.model_files import STORED_MODEL, Model
from evogrove.registry.packaging.storage import load_facts
from evogrove.registry.packaging.tags import KIND_TAG
from evogrove.registry.versions import ModelReference, download

ENV_MANAGERS = ("auto", "local", "uv", "virtualenv", "conda")
_FLAVORS = ("h2o", *LOADERS)
"""The flavors that we can load. Of a model's flavors, the first in this order is used."""
_VERSION_SENSITIVE = {
    "scikit-learn": "sklearn",
    "xgboost": "xgboost",
    "xgboost-cpu": "xgboost",
    "lightgbm": "lightgbm",
    "catboost": "catboost",
}
"""The distributions whose saved models break across minor versions, with their import names."""


def is_ours(metadata: MlflowModel) -> bool:
    artifacts = metadata.flavors.get("python_function", {}).get("artifacts", {})
    return STORED_MODEL in artifacts and KIND_TAG in (metadata.metadata or {})


def load_own(reference: ModelReference) -> Model:
    """Read one of our models with this release's code, not the copy that it carries."""
    if not is_ours(reference.metadata):
        raise InputError(
            f"{reference.uri} is not an evogrove ensemble or surrogate. Give one of those."
        )
    with scratch_folder() as scratch:
        return read_own(download(reference, scratch))


@contextmanager
def open_black_box(
    reference: ModelReference,
    env_manager: str = "auto",
    output: str = "auto",
    day_first: bool | None = None,
) -> Iterator[BlackBox]:
    """Load a model for a `with` block. This runs the model's code.

    With `env_manager="auto"` it runs in this process if the installed libraries can read it, and
    otherwise in an environment that uv builds. `output` says how to read what it returns.
    """
    check_choice("env_manager", env_manager, ENV_MANAGERS)
    check_choice("model_output", output, OUTPUT_KINDS)
    if reference.in_memory is not None:
        yield _wrap(reference, output, day_first)
        return
    metadata = reference.metadata
    signatures.check_tabular(metadata.get_input_schema())
    flavor = next((name for name in _FLAVORS if name in metadata.flavors), None)
    if flavor is None:
        raise NotTabularError(
            f"The model's flavors ({quoted_list(metadata.flavors)}) cannot predict in Python."
        )
    with ExitStack() as cleanup:
        cleanup.enter_context(process_state.import_path())
        folder = download(reference, cleanup.enter_context(scratch_folder()))
        if env_manager == "auto":
            env_manager = "local" if flavor == "h2o" or _versions_match(folder) else "uv"
        if env_manager == "local" and is_ours(metadata):
            box: BlackBox = OwnModel(read_own(folder), day_first)
        else:
            try:
                loaded = _load_flavor(flavor, folder, metadata, env_manager, cleanup)
            except (ImportError, AttributeError) as error:
                remedy = "Install evogrove[torch], or pass" if flavor == "pytorch" else "Pass"
                raise InputError(
                    f"Cannot load {reference.uri} here: {error}. {remedy} `env_manager='uv'`."
                ) from error
            box = BlackBox(loaded, metadata, output, day_first=day_first)
            if is_ours(metadata) and (files := own_files(folder)):
                box.label, box.training_rows = load_facts(files)
        yield box


def _wrap(reference: ModelReference, output: str, day_first: bool | None) -> BlackBox:
    model = reference.in_memory
    if isinstance(stored := getattr(model, "model_", None), Ensemble | Surrogate):
        return OwnModel(stored, day_first)
    try:
        return BlackBox(wrap_object(model), reference.metadata, output, day_first)
    except NoTableError as error:
        raise NotTabularError(f"{error} Give a fitted model, or a model's URI.") from error


def _load_flavor(
    flavor: str, folder: Path, metadata: MlflowModel, env_manager: str, cleanup: ExitStack
) -> Loaded:
    try:
        if env_manager != "local":
            scratch = cleanup.enter_context(scratch_folder())
            portable_flavor = flavor if flavor in LOADERS else "python_function"
            loaded = load_in_own_environment(
                folder, metadata, portable_flavor, env_manager, scratch
            )
        elif flavor == "h2o":
            loaded = load_h2o(folder, metadata, cleanup)
        else:
            loaded = LOADERS[flavor](folder)
    except NoTableError as error:
        raise NotTabularError(str(error)) from error
    if flavor == "onnx":
        from evogrove.registry.black_boxes.onnx_graphs import wrap_graph  # ONNX is slow to import

        return wrap_graph(folder / metadata.flavors["onnx"]["data"], loaded.predict)
    return loaded


def _versions_match(folder: Path) -> bool:
    """Return whether each version-sensitive library is installed in the model's minor version."""
    for name, pinned in pinned_versions(folder).items():
        if name in _VERSION_SENSITIVE:
            try:
                installed = importlib.import_module(_VERSION_SENSITIVE[name]).__version__
            except (ImportError, OSError, ValueError):  # absent, or a booster without OpenMP
                return False
            if installed.split(".")[:2] != pinned.split(".")[:2]:
                return False
    return True
