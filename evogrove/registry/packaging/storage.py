"""Saves our models to a folder, and loads those of every format. docs/formats.md has the files."""

from pathlib import Path

from evogrove.components.ensembles import storage
from evogrove.components.ensembles.storage import FORMAT, Files
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.seen_rows import SeenRows
from evogrove.components.targets.label import Label
from evogrove.registry.packaging.model_files import Model, from_files, read_files


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(model, Surrogate):
        (folder / "tree.json").write_text(model.to_json())
        return
    for name, content in storage.to_files(model).items():
        (folder / name).write_bytes(content)


def load_model(folder: Path) -> Model:
    return from_files_of_any_format(read_files(folder))


def load_facts(folder: Path) -> tuple[Label | None, tuple[Schema, SeenRows] | None]:
    """Read an ensemble's label and its filter of seen rows, which need no member's library."""
    if not (folder / "ensemble.json").exists():
        return None, None
    with FORMAT.reading((folder / "ensemble.json").read_text()) as document:
        seen = storage.seen_in(document)
        schema = Schema.from_list(document["columns"]).embedding(None)
        return storage.label_in(document), (schema, seen) if seen else None


def from_files_of_any_format(files: Files) -> Model:
    if "ensemble.json" not in files:
        return from_files(files)
    with FORMAT.reading(files["ensemble.json"].decode()) as document:
        if document["version"] > 2:
            return from_files(files)
        from evogrove.registry.packaging.first_formats import migrate  # it loads scikit-learn

        return migrate(document, files)
