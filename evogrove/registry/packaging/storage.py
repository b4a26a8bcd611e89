"""Saves and loads our models as JSON, skops files and the boosters' native formats.

docs/formats.md describes the files.
"""

import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles import tree as vote_tree
from evogrove.components.ensembles.calibration import Calibration, Line
from evogrove.components.ensembles.intervals import Intervals
from evogrove.components.ensembles.learners.catalogue import (
    learner_of,
    learner_of_fitted,
)
from evogrove.components.ensembles.members.fitted import FittedMember, SeenClasses, sharing_features
from evogrove.components.ensembles.members.link import Link
from evogrove.components.ensembles.members.preprocessing import Preprocessing
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble, NumberEnsemble
from evogrove.components.persistence.formats import Format
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.decision import Decision
from evogrove.components.targets.label import Label
from evogrove.components.targets.target import Classes, Standardised

Model = Ensemble | Surrogate
FORMAT = Format("evogrove.ensemble", 3)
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
    members = vote_tree.members(model.tree)
    boosters = _save_members([model.fitted[member] for member in members], folder)
    (folder / "tree.json").write_text(vote_tree.to_json(model.tree))
    (folder / "ensemble.json").write_text(
        FORMAT.dumps(
            classes=model.target.stored(),
            class_shares=model.baseline.tolist(),
            training_rows=model.training_rows,
            calibrations=[model.calibrations[member] for member in members],
            calibration=model.calibration,
            monotone=model.monotone,
            class_weights=None if model.class_weights is None else model.class_weights.tolist(),
            boosters=boosters,
            columns=model.schema.to_list(),
            label=model.label and model.label.to_dict(),
            background=None if model.background is None else _to_json_columns(model.background),
            **_save_task_stages(model, folder),
        )
    )


def _save_members(members: list[FittedMember], folder: Path) -> dict[int, object]:
    """Save the members, and return by position the parameters of those in a native format."""
    records = []
    boosters: dict[int, object] = {}
    for position, fitted in enumerate(members):
        learner = learner_of_fitted(fitted.classifier)
        params = learner.save(fitted.classifier, folder / f"member-{position}")
        if params is not None:
            boosters[position] = params
            fitted = replace(fitted, classifier=None)
        records.append(_to_record(fitted))
    _dump_skops(records, folder / "members.skops")
    return boosters


def _save_task_stages(model: Ensemble, folder: Path) -> dict[str, Any]:
    """Save what only a classifier or only a regressor has, and return its keys of ensemble.json."""
    if not isinstance(model, NumberEnsemble):
        return {"decision": vars(model.decision)}
    intervals = dict(vars(model.intervals))
    _dump_skops(intervals.pop("trees"), folder / "intervals.skops")
    return {"numbers": asdict(model.target), "intervals": intervals}


def load_model(folder: Path) -> Model:
    if not (folder / "ensemble.json").exists():
        return Surrogate.from_json((folder / "tree.json").read_text())
    tree = vote_tree.from_json((folder / "tree.json").read_text())
    with FORMAT.reading((folder / "ensemble.json").read_text()) as document:
        if document["version"] == 1:
            document |= _VERSION_1_DEFAULTS
        stages = _load_shared_stages(tree, folder, document)
        if document["classes"] is None:
            trees = _load_skops(folder / "intervals.skops", document["version"])
            intervals = Intervals(**document["intervals"], trees=trees)
            target = Standardised(**document["numbers"])
            return NumberEnsemble(**stages, target=target, intervals=intervals)
        decision = document["decision"] | {"weights": tuple(document["decision"]["weights"])}
        classes = Classes.from_stored(document["classes"])
        return ClassEnsemble(**stages, target=classes, decision=Decision(**decision))


def _load_shared_stages(
    tree: vote_tree.Tree, folder: Path, document: dict[str, Any]
) -> dict[str, Any]:
    """Return the constructor arguments that classifiers and regressors have in common."""
    members = vote_tree.members(tree)
    records = _load_skops(folder / "members.skops", document["version"])
    for position, params in document["boosters"].items():
        step = members[int(position)].classifier
        booster = learner_of(step).load(step, folder / f"member-{position}", params)
        records[int(position)]["classifier"] = booster
    make_calibration = Line if document["classes"] is None else _calibration
    calibrations = [make_calibration(*values) for values in document["calibrations"]]
    calibration = document["calibration"]
    class_weights = document["class_weights"]
    background = document["background"]
    return {
        "schema": Schema.from_list(document["columns"]),
        "baseline": np.array(document["class_shares"]),
        "tree": tree,
        "fitted": sharing_features(dict(zip(members, map(_from_record, records), strict=True))),
        "calibrations": dict(zip(members, calibrations, strict=True)),
        "training_rows": document["training_rows"],
        "calibration": None if calibration is None else make_calibration(*calibration),
        "monotone": document["monotone"],
        "class_weights": None if class_weights is None else np.array(class_weights),
        "background": None if background is None else pd.DataFrame(background),
        "label": _label(document),
    }


def load_label(folder: Path) -> Label | None:
    """Read only an ensemble's label, which needs none of its members' libraries."""
    if not (folder / "ensemble.json").exists():
        return None
    with FORMAT.reading((folder / "ensemble.json").read_text()) as document:
        return _label(document)


def _label(document: dict[str, Any]) -> Label | None:
    return Label.from_dict(document["label"]) if document.get("label") else None


def _to_record(fitted: FittedMember) -> dict[str, Any]:
    """Return a member as a plain dict, so that the file does not name the member's class."""
    return {
        "preparation": vars(fitted.preprocessing),
        "takes_codes": fitted.takes_codes,
        "classifier": fitted.classifier,
        "learnt": fitted.learnt,
        "twins": list(map(_to_record, fitted.twins)),
        **fitted.coding._asdict(),
    }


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


def _dump_skops(value: object, path: Path) -> None:
    import skops.io

    skops.io.dump(value, path, compression=zipfile.ZIP_DEFLATED, compresslevel=1)


def _load_skops(path: Path, format_version: int) -> Any:
    """Load a skops file, trusting every type in it.

    An allow-list would protect nobody, because a model also carries code that runs when it loads.
    """
    import skops.io

    try:
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    except (OSError, zipfile.BadZipFile) as error:
        raise FORMAT.damaged(format_version, error) from error
    except ImportError as error:
        raise InputError(
            f"A member of this model needs a module that is not here: {error}. Install it."
        ) from error


def _to_json_columns(rows: pd.DataFrame) -> dict[str, list[object]]:
    """Return each column as a list, with None for missing values because JSON has no NaN."""
    return dict(rows.astype(object).where(rows.notna(), None).to_dict("list"))


def _calibration(slope: float, offsets: list[float], *floor: float) -> Calibration:
    return Calibration(slope, tuple(offsets), *floor)
