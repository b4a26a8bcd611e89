"""Loads a model, here or in an environment of its own."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import sklearn
from mlflow.models import Model as MlflowModel
from packaging.version import Version

from evogrove.components.base import process_state
from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.validation import check_choice
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.registry.black_boxes import flavors, signatures
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.outputs import OUTPUT_KINDS
from evogrove.registry.black_boxes.portable.loaded import Loaded
from evogrove.registry.explanations.obstacles import NotTabularError
from evogrove.registry.packaging.mlflow_model import KIND_TAG
from evogrove.registry.packaging.storage import Model, load_model
from evogrove.registry.serving import STORED_MODEL, answer
from evogrove.registry.versions import ModelReference, download

ENV_MANAGERS = ("auto", "local", "uv", "virtualenv", "conda")
_VERSION_BOUND = ("scikit-learn", "xgboost", "xgboost-cpu", "lightgbm", "catboost")


def is_ours(metadata: MlflowModel) -> bool:
    return STORED_MODEL in metadata.flavors.get("python_function", {}).get(
        "artifacts", {}
    ) and KIND_TAG in (metadata.metadata or {})


def load_own(reference: ModelReference) -> Model:
    """Read one of our models with this release's code, not the copy that it carries."""
    if not is_ours(reference.metadata):
        raise InputError(
            f"{reference.uri} is not an evogrove ensemble or surrogate. Give one of those."
        )
    with scratch_folder() as scratch:
        return _read_own(download(reference, scratch), reference.metadata)


@contextmanager
def open_black_box(
    reference: ModelReference,
    env_manager: str = "auto",
    output: str = "auto",
    day_first: bool | None = None,
) -> Iterator[BlackBox]:
    """Loading a model runs its code."""
    check_choice("--env-manager", env_manager, ENV_MANAGERS)
    check_choice("--model-output", output, OUTPUT_KINDS)
    metadata = reference.metadata
    signatures.check_tabular(metadata.get_input_schema())
    flavor = next((name for name in flavors.FLAVORS if name in metadata.flavors), None)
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
            own = _read_own(folder, metadata)
            own = replace(own, schema=own.schema.reading_dates(day_first))
            yield BlackBox(_as_loaded(own), metadata, output, own)
        else:
            try:
                loaded = flavors.load(flavor, folder, metadata, env_manager, cleanup)
            except (ImportError, AttributeError) as error:
                raise InputError(
                    f"Cannot load {reference.uri} here: {error}. Pass --env-manager uv."
                ) from error
            yield BlackBox(loaded, metadata, output, day_first=day_first)


def _read_own(folder: Path, metadata: MlflowModel) -> Model:
    saved, here = _pins(folder).get("scikit-learn", "0"), sklearn.__version__
    if metadata.metadata[KIND_TAG] == "ensemble" and _minor(saved) > _minor(here):
        raise InputError(
            f"The model was saved with scikit-learn {saved}, which {here} cannot read. "
            f"Run: pip install scikit-learn=={saved}"
        )
    # Last on the path: it supplies the user's own classifiers, but not evogrove itself.
    with process_state.import_path(str(folder / "code")):
        return load_model(
            folder / metadata.flavors["python_function"]["artifacts"][STORED_MODEL]["path"]
        )


def _as_loaded(model: Model) -> Loaded:
    def probabilities(rows: pd.DataFrame) -> pd.DataFrame:
        table: pd.DataFrame = answer(model, rows, "predict_proba")
        return table.set_axis(pd.Index(model.classes), axis="columns")

    return Loaded(
        model.predict,
        "regression" if model.classes is None else "labels",
        [column.name for column in model.schema.used],
        text_columns=sorted(model.schema.text_columns),
        predict_proba=None if model.classes is None else probabilities,
    )


def _pins(folder: Path) -> dict[str, str]:
    requirements = folder / "requirements.txt"
    lines = requirements.read_text().splitlines() if requirements.exists() else ()
    parts = (line.partition(";")[0].strip().partition("==") for line in lines)
    return {name: version for name, _, version in parts if version}


def _minor(version: str) -> tuple[int, ...]:
    return Version(version).release[:2]


def _versions_match(folder: Path) -> bool:
    """Whether the libraries whose saved models break across minor versions are the same here."""
    for name, wanted in _pins(folder).items():
        if name in _VERSION_BOUND:
            try:
                installed = importlib.import_module(
                    {"scikit-learn": "sklearn"}.get(name, name.removesuffix("-cpu"))
                ).__version__
            except ImportError:
                return False
            if installed.split(".")[:2] != wanted.split(".")[:2]:
                return False
    return True
