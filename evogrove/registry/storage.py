"""Our models as files: JSON, skops with a reviewed allowlist, and XGBoost's own format."""

import pkgutil
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evogrove.components.ensembles import tree as vote_tree
from evogrove.components.ensembles.calibration import Calibration
from evogrove.components.ensembles.members.preparation import Preparation
from evogrove.components.ensembles.model import Ensemble, FittedMember
from evogrove.components.errors import InputError
from evogrove.components.formats import Format
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.schema import Schema
from evogrove.components.target import Classes

Model = Ensemble | Surrogate
FORMAT = Format("evogrove.ensemble", 1)
_XGBOOST = "xgboost.XGBClassifier"

_REVIEWED_TYPES = frozenset(
    {
        "functools.partial",  # histogram boosting's, of check_array
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils.validation.check_array",
        "evogrove.components.tradeoff.bayes_network.BayesNetwork",
        "evogrove.components.tradeoff.decision_table.DecisionTable",
        "evogrove.components.tradeoff.evolved_tree.EvolvedTree",
        "evogrove.components.tradeoff.model_tree.LogisticModelTree",
        "evogrove.components.tradeoff.rule_list.RuleList",
    }
)
"""What the built-in members hold beyond the types that skops trusts."""


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(model, Surrogate):
        (folder / "tree.json").write_text(model.to_json())
        return
    import skops.io

    records, members = [], vote_tree.members(model.tree)
    for position, member in enumerate(members):
        fitted = model.fitted[member]
        if member.classifier.name == _XGBOOST and hasattr(fitted.classifier, "save_model"):
            fitted.classifier.save_model(folder / f"member-{position}.ubj")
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
            # Classifiers from the user's own space are theirs to vouch for, like the model's code.
            vouched_types=sorted(
                set(skops.io.get_untrusted_types(file=folder / "members.skops")) - _REVIEWED_TYPES
            ),
            boosters={
                n: _plain_params(model.fitted[member].classifier)
                for n, member in enumerate(members)
                if records[n]["classifier"] is None
            },
            columns=model.schema.to_list(),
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
                folder / "members.skops", trusted=[*_REVIEWED_TYPES, *document["vouched_types"]]
            )
        except (OSError, zipfile.BadZipFile) as error:
            raise FORMAT.damaged(document["version"], error) from error
        except ImportError as error:
            raise InputError(
                f"A member of this model needs a module that is not here: {error}. Install it."
            ) from error
        for position, params in document["boosters"].items():
            booster = records[int(position)]["classifier"] = pkgutil.resolve_name(_XGBOOST)(
                **params
            )
            booster.load_model(folder / f"member-{position}.ubj")
        fitted = [
            FittedMember(**record | {"preparation": Preparation(**record["preparation"])})
            for record in records
        ]
        calibrations = [
            Calibration(slope, tuple(offsets)) for slope, offsets in document["calibrations"]
        ]
        return Ensemble(
            Schema.from_list(document["columns"]),
            Classes.from_stored(document["classes"]),
            np.array(document["class_shares"]),
            tree,
            dict(zip(members, fitted, strict=True)),
            dict(zip(members, calibrations, strict=True)),
            document["training_rows"],
        )


def _plain_params(booster: Any) -> dict[str, Any]:
    """An exported script needs how the trees were grown, which XGBoost's file lacks."""
    return {
        name: value
        for name, value in booster.get_params().items()
        if isinstance(value, str | int | float) and value == value
    }
