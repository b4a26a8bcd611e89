"""Our models as files: JSON, skops with a reviewed allowlist, and libraries' own formats."""

import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from evogrove.components.decision import Decision
from evogrove.components.ensembles import tree as vote_tree
from evogrove.components.ensembles.calibration import Calibration
from evogrove.components.ensembles.learners.catalogue import (
    REVIEWED_TYPES,
    learner_of,
    learner_of_fitted,
)
from evogrove.components.ensembles.members.preparation import Preparation
from evogrove.components.ensembles.model import Ensemble, FittedMember
from evogrove.components.errors import InputError
from evogrove.components.formats import Format
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.schema import Schema
from evogrove.components.target import Classes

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
    import skops.io

    records, native, members = [], {}, vote_tree.members(model.tree)
    for position, member in enumerate(members):
        fitted = model.fitted[member]
        learner = learner_of_fitted(fitted.classifier)
        if (params := learner.save(fitted.classifier, folder / f"member-{position}")) is not None:
            native[position] = params
            fitted = replace(fitted, classifier=None)
        records.append(vars(fitted) | {"preparation": vars(fitted.preparation)})
    skops.io.dump(
        records, folder / "members.skops", compression=zipfile.ZIP_DEFLATED, compresslevel=1
    )
    (folder / "tree.json").write_text(vote_tree.to_json(model.tree))
    (folder / "ensemble.json").write_text(
        FORMAT.dumps(
            classes=model.target.stored(),
            class_shares=model.class_shares.tolist(),
            training_rows=model.training_rows,
            calibrations=[model.calibrations[member] for member in members],
            calibration=model.calibration,
            decision=asdict(model.decision),
            monotone=model.monotone,
            class_weights=None if model.class_weights is None else model.class_weights.tolist(),
            # Classifiers from the user's own space are theirs to vouch for, like the model's code.
            vouched_types=sorted(
                set(skops.io.get_untrusted_types(file=folder / "members.skops")) - REVIEWED_TYPES
            ),
            boosters=native,
            columns=model.schema.to_list(),
            background=None if model.background is None else _cells(model.background),
        )
    )


def load_model(folder: Path) -> Model:
    if not (folder / "ensemble.json").exists():
        return Surrogate.from_json((folder / "tree.json").read_text())
    import skops.io

    tree = vote_tree.from_json((folder / "tree.json").read_text())
    members = vote_tree.members(tree)
    with FORMAT.reading((folder / "ensemble.json").read_text()) as document:
        try:
            records = skops.io.load(
                folder / "members.skops", trusted=[*REVIEWED_TYPES, *document["vouched_types"]]
            )
        except (OSError, zipfile.BadZipFile) as error:
            raise FORMAT.damaged(document["version"], error) from error
        except ImportError as error:
            raise InputError(
                f"A member of this model needs a module that is not here: {error}. Install it."
            ) from error
        for position, params in document["boosters"].items():
            learner = learner_of(members[int(position)].classifier)
            records[int(position)]["classifier"] = learner.load(
                folder / f"member-{position}", params
            )
        fitted = [
            FittedMember(**record | {"preparation": Preparation(**record["preparation"])})
            for record in records
        ]
        if document["version"] == 1:
            document |= _SINCE_VERSION_2
        calibrations = [_calibration(*values) for values in document["calibrations"]]
        decision, class_weights = document["decision"], document["class_weights"]
        background = document["background"]
        return Ensemble(
            Schema.from_list(document["columns"]),
            Classes.from_stored(document["classes"]),
            np.array(document["class_shares"]),
            tree,
            dict(zip(members, fitted, strict=True)),
            dict(zip(members, calibrations, strict=True)),
            document["training_rows"],
            document["calibration"] and _calibration(*document["calibration"]),
            Decision(**decision | {"weights": tuple(decision["weights"])}),
            document["monotone"],
            None if class_weights is None else np.array(class_weights),
            None if background is None else pd.DataFrame(background),
        )


def _cells(rows: pd.DataFrame) -> dict[str, list[object]]:
    """By column, with None for a gap, since JSON has no NaN."""
    return dict(rows.astype(object).where(rows.notna(), None).to_dict("list"))


def _calibration(slope: float, offsets: list[float], *floor: float) -> Calibration:
    return Calibration(slope, tuple(offsets), *floor)
