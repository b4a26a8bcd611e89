"""Our models as files: JSON, skops, and libraries' own formats."""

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
from evogrove.components.targets.target import Classes, Standardised

Model = Ensemble | Surrogate
FORMAT = Format("evogrove.ensemble", 2)
_SINCE_VERSION_2 = {
    "calibration": None,
    "decision": asdict(Decision()),
    "monotone": {},
    "class_weights": None,
    "background": None,
}
"""What version 1 implies: the vote's own shares, and the largest of them."""


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(model, Surrogate):
        (folder / "tree.json").write_text(model.to_json())
        return
    records, native, members = [], {}, vote_tree.members(model.tree)
    for position, member in enumerate(members):
        fitted = model.fitted[member]
        learner = learner_of_fitted(fitted.classifier)
        if (params := learner.save(fitted.classifier, folder / f"member-{position}")) is not None:
            native[position] = params
            fitted = replace(fitted, classifier=None)
        records.append(_record(fitted))
    _dump(records, folder / "members.skops")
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
            boosters=native,
            columns=model.schema.to_list(),
            background=None if model.background is None else _cells(model.background),
            **_last_stages(model, folder),
        )
    )


def _last_stages(model: Ensemble, folder: Path) -> dict[str, Any]:
    if not isinstance(model, NumberEnsemble):
        return {"decision": vars(model.decision)}
    intervals = dict(vars(model.intervals))
    _dump(intervals.pop("trees"), folder / "intervals.skops")
    return {"numbers": asdict(model.target), "intervals": intervals}


def load_model(folder: Path) -> Model:
    if not (folder / "ensemble.json").exists():
        return Surrogate.from_json((folder / "tree.json").read_text())
    tree = vote_tree.from_json((folder / "tree.json").read_text())
    members = vote_tree.members(tree)
    with FORMAT.reading((folder / "ensemble.json").read_text()) as document:
        if document["version"] == 1:
            document |= _SINCE_VERSION_2
        records = _load(folder / "members.skops", document)
        for position, params in document["boosters"].items():
            step = members[int(position)].classifier
            records[int(position)]["classifier"] = learner_of(step).load(
                step, folder / f"member-{position}", params
            )
        calibration = Line if document["classes"] is None else _calibration
        calibrations = [calibration(*values) for values in document["calibrations"]]
        class_weights, background = document["class_weights"], document["background"]
        stages: dict[str, Any] = {
            "schema": Schema.from_list(document["columns"]),
            "baseline": np.array(document["class_shares"]),
            "tree": tree,
            "fitted": sharing_features(dict(zip(members, map(_fitted, records), strict=True))),
            "calibrations": dict(zip(members, calibrations, strict=True)),
            "training_rows": document["training_rows"],
            "calibration": document["calibration"] and calibration(*document["calibration"]),
            "monotone": document["monotone"],
            "class_weights": None if class_weights is None else np.array(class_weights),
            "background": None if background is None else pd.DataFrame(background),
        }
        if document["classes"] is None:
            trees = _load(folder / "intervals.skops", document)
            intervals = Intervals(**document["intervals"], trees=trees)
            target = Standardised(**document["numbers"])
            return NumberEnsemble(**stages, target=target, intervals=intervals)
        decision = document["decision"] | {"weights": tuple(document["decision"]["weights"])}
        classes = Classes.from_stored(document["classes"])
        return ClassEnsemble(**stages, target=classes, decision=Decision(**decision))


def _record(fitted: FittedMember) -> dict[str, Any]:
    parts = {"takes_codes": fitted.takes_codes, "classifier": fitted.classifier}
    parts |= {"learnt": fitted.learnt, "twins": list(map(_record, fitted.twins))}
    return {"preparation": vars(fitted.preprocessing)} | parts | fitted.coding._asdict()


def _fitted(record: dict[str, Any]) -> FittedMember:
    kind = SeenClasses if "seen" in record else Link
    coding = kind(*(record[name] for name in kind._fields))
    learnt, twins = record.get("learnt"), tuple(map(_fitted, record.get("twins", ())))
    preprocessing = Preprocessing(**record["preparation"])
    return FittedMember(
        preprocessing, record["takes_codes"], record["classifier"], coding, learnt, twins
    )


def _dump(value: Any, path: Path) -> None:
    import skops.io

    skops.io.dump(value, path, compression=zipfile.ZIP_DEFLATED, compresslevel=1)


def _load(path: Path, document: dict[str, Any]) -> Any:
    """Whatever types it names: a model carries code too, so no list of them could guard it."""
    import skops.io

    try:
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    except (OSError, zipfile.BadZipFile) as error:
        raise FORMAT.damaged(document["version"], error) from error
    except ImportError as error:
        raise InputError(
            f"A member of this model needs a module that is not here: {error}. Install it."
        ) from error


def _cells(rows: pd.DataFrame) -> dict[str, list[object]]:
    """By column, with None for a gap, since JSON has no NaN."""
    return dict(rows.astype(object).where(rows.notna(), None).to_dict("list"))


def _calibration(slope: float, offsets: list[float], *floor: float) -> Calibration:
    return Calibration(slope, tuple(offsets), *floor)
