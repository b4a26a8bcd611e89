"""Reads ensembles of formats 1 and 2, which hold the libraries' estimators, and compiles them."""

from dataclasses import asdict
from typing import Any

from evogrove.components.ensembles import storage
from evogrove.components.ensembles import tree as vote_tree
from evogrove.components.ensembles.learners.tree_nodes import compile_sklearn_trees
from evogrove.components.ensembles.members.fitted import FittedMember, compile_members
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.storage import Files
from evogrove.components.runtime.intervals import Intervals
from evogrove.components.runtime.outputs import Link, SeenClasses
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.targets.decision import Decision

_VERSION_1_DEFAULTS = {
    "calibration": None,
    "decision": asdict(Decision()),
    "monotone": {},
    "class_weights": None,
    "background": None,
}
"""The keys that version 1 lacks. Its models are not calibrated and predict the likeliest class."""


def migrate(document: dict[str, Any], files: Files) -> Ensemble:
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
