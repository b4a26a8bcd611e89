"""Reads one of our models from an MLflow model's folder, without loading MLflow."""

import importlib.metadata
from pathlib import Path

import yaml
from packaging.version import Version

from evogrove.components.base import process_state
from evogrove.components.base.errors import InputError
from evogrove.registry.packaging.model_files import STORED_MODEL, Model
from evogrove.registry.packaging.storage import load_model


def own_files(folder: Path) -> Path | None:
    """Find our files in a folder. Return None if it holds no model of ours."""
    try:
        flavors = yaml.safe_load((folder / "MLmodel").read_bytes())["flavors"]
        return folder / str(flavors["python_function"]["artifacts"][STORED_MODEL]["path"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return None


def read_own(folder: Path) -> Model:
    """Read one of our models with this release's code, not the copy that it carries."""
    files = own_files(folder)
    assert files
    if saved := pinned_versions(folder).get("scikit-learn"):
        installed = importlib.metadata.version("scikit-learn")
        if (files / "ensemble.json").exists() and _minor(saved) > _minor(installed):
            raise InputError(
                f"The model was saved with scikit-learn {saved}, which {installed} cannot read. "
                f"Run: pip install scikit-learn=={saved}"
            )
    # The model's code goes last on the path, to supply the user's classifiers but not evogrove.
    with process_state.import_path(str(folder / "code")):
        return load_model(files)


def pinned_versions(folder: Path) -> dict[str, str]:
    """Return the version of each distribution that the model's requirements.txt pins."""
    requirements = folder / "requirements.txt"
    lines = requirements.read_text().splitlines() if requirements.exists() else ()
    parts = (line.partition(";")[0].strip().partition("==") for line in lines)
    return {name: version for name, _, version in parts if version}


def _minor(version: str) -> tuple[int, ...]:
    return Version(version).release[:2]
