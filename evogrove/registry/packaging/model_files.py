"""Reads the files of one of our models, in the current formats. A model carries a copy."""

from pathlib import Path

from evogrove.components.ensembles import storage
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.storage import Files
from evogrove.components.surrogates.model import Surrogate

Model = Ensemble | Surrogate
STORED_MODEL = "evogrove"
"""The name of our files among a logged model's artifacts."""


def read_files(folder: Path) -> Files:
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def from_files(files: Files) -> Model:
    if "ensemble.json" in files:
        return storage.from_files(files)
    return Surrogate.from_json(files["tree.json"].decode())
