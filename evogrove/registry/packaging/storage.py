"""Saves our models to a folder, and loads those of every format. docs/formats.md has the files."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from evogrove.components.ensembles import storage
from evogrove.components.ensembles import tree as vote_tree
from evogrove.components.ensembles.learners.tree_nodes import compile_sklearn_trees
from evogrove.components.ensembles.members.fitted import FittedMember, compile_members
from evogrove.components.ensembles.storage import FORMAT, Files
from evogrove.components.runtime.intervals import Intervals
from evogrove.components.runtime.outputs import Link, SeenClasses
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.seen_rows import SeenRows
from evogrove.components.targets.decision import Decision
from evogrove.components.targets.label import Label
from evogrove.registry.packaging.pyfunc import Model, from_files, read_files

_VERSION_1_DEFAULTS = {
    "calibration": None,
    "decision": asdict(Decision()),
    "monotone": {},
    "class_weights": None,
    "background": None,
}
"""The keys that version 1 lacks. Its models are not calibrated and predict the likeliest class."""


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
        schema = Schema.from_list(document["columns"])
        return storage.label_in(document), (schema, seen) if seen else None


def from_files_of_any_format(files: Files) -> Model:
    """Read a model. Formats 1 and 2 hold the libraries' estimators, which are compiled now."""
    if "ensemble.json" not in files:
        return from_files(files)
    with FORMAT.reading(files["ensemble.json"].decode()) as document:
        if document["version"] > 2:
            return from_files(files)
        if document["version"] == 1:
            document |= _VERSION_1_DEFAULTS
        tree = vote_tree.from_json(files["tree.json"].decode())
        members = vote_tree.members(tree)
        records = storage.load_skops(files["members.skops"])
        for position, params in document["boosters"].items():
            [name] = [name for name in files if name.startswith(f"member-{position}.")]
            path = members[int(position)].classifier.name
            records[int(position)]["classifier"] = storage.load_booster(path, params, files[name])
        fitted = compile_members(dict(zip(members, map(_from_record, records), strict=True)))
        intervals = None
        if document["classes"] is None:
            trees = storage.load_skops(files["intervals.skops"])
            compiled = compile_sklearn_trees(trees) if trees else None
            intervals = Intervals(**document["intervals"], trees=compiled)
        return storage.assemble(document, tree, list(fitted.values()), intervals)


def _from_record(record: dict[str, Any]) -> FittedMember:
    coding_class = SeenClasses if "seen" in record else Link
    return FittedMember(
        Preprocessing(**record["preparation"]),
        record["takes_codes"],
        record["classifier"],
        coding_class(*(record[name] for name in coding_class._fields)),
        record.get("learnt"),
        tuple(map(_from_record, record.get("twins", ()))),
    )
