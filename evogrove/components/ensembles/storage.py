"""Turns an ensemble into the contents of its files and back. docs/formats.md describes them.

The compiled members are dataclasses of arrays. Their structure goes into ensemble.json, and their
arrays into one archive. Only an estimator that did not compile needs skops or its own library.
"""

import io
import pkgutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles import tree as vote_tree
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble, NumberEnsemble
from evogrove.components.persistence.formats import Format
from evogrove.components.reasons.domain import Domain
from evogrove.components.runtime import predictors
from evogrove.components.runtime.formulas import Formulas, GroupTable
from evogrove.components.runtime.intervals import Intervals
from evogrove.components.runtime.learnt import LearntTables
from evogrove.components.runtime.neighbours import NearestRows
from evogrove.components.runtime.outputs import Calibration, Line, Link, SeenClasses
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.runtime.program import CompiledFit
from evogrove.components.runtime.trees import Trees
from evogrove.components.tables import expressions
from evogrove.components.tables.encoder import Encoder
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.seen_rows import SeenRows
from evogrove.components.targets.decision import Decision
from evogrove.components.targets.label import Label
from evogrove.components.targets.target import Classes, Standardised

FORMAT = Format("evogrove.ensemble", 4)
Files = Mapping[str, bytes]
"""The contents of a model's files, by their names."""

_PACKAGE = __name__.partition(".")[0]
"""This is "evogrove", or the name of the copy that a model carries."""
_NATIVE_NAMES = {"xgboost": "model.ubj", "catboost": "model.cbm"}
_ENCODER_SETTINGS = ("name", "pooling", "max_tokens")
_ENCODER_FILES = {"graph": "encoder.onnx", "tokenizer": "tokenizer.json"}
_SHARED = (LearntTables, Formulas)
"""Members share these stages, so each is stored once."""
_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        CompiledFit, Intervals, LearntTables, Link, NearestRows, Preprocessing, SeenClasses, Trees,
        predictors.Affine, predictors.DiagonalGaussians, predictors.Gaussians, predictors.Library,
        Formulas, GroupTable, *expressions.KINDS.values(),
        predictors.Matern, predictors.Network, predictors.SupportVectors,
    )
}  # fmt: skip


def to_files(model: Ensemble) -> dict[str, bytes]:
    members, packer = vote_tree.members(model.tree), Packer()
    if isinstance(model, NumberEnsemble):
        by_task = {"numbers": asdict(model.target), "intervals": packer.pack(model.intervals)}
    else:
        by_task = {"decision": vars(model.decision)}
    background, weights = model.background, model.background_weights
    if background is not None:  # JSON has no NaN
        background = background.astype(object).where(background.notna(), None).to_dict("list")
    encoder = model.schema.encoder
    document = FORMAT.dumps(
        classes=model.target.stored(),
        class_shares=model.baseline.tolist(),
        training_rows=model.training_rows,
        calibrations=[model.calibrations[member] for member in members],
        calibration=model.calibration,
        monotone=model.monotone,
        class_weights=None if model.class_weights is None else model.class_weights.tolist(),
        columns=model.schema.to_list(),
        encoder=encoder and {name: getattr(encoder, name) for name in _ENCODER_SETTINGS},
        label=model.label and model.label.to_dict(),
        seen=model.seen and asdict(model.seen),
        tried=[vote_tree.to_dict(member) for member in model.tried],
        background=background,
        background_weights=None if weights is None else weights.tolist(),
        domain=model.domain and model.domain.to_dict(),
        members=[packer.pack(model.fitted[member]) for member in members],
        **by_task,
    )
    texts = {"ensemble.json": document, "tree.json": vote_tree.to_json(model.tree)}
    files = {name: text.encode() for name, text in texts.items()} | packer.files()
    if encoder:
        files |= {file: getattr(encoder, name).tobytes() for name, file in _ENCODER_FILES.items()}
    return files


def from_files(files: Files) -> Ensemble:
    """Read an ensemble of format 3 or later."""
    tree = vote_tree.from_json(files["tree.json"].decode())
    with FORMAT.reading(files["ensemble.json"].decode()) as document:
        unpacker = _Unpacker(files)
        members = unpacker.unpack(document["members"])
        model = assemble(document, tree, members, unpacker.unpack(document.get("intervals")))
        if not document.get("encoder"):
            return model
        parts = {key: np.frombuffer(files[file], np.uint8) for key, file in _ENCODER_FILES.items()}
        encoder = Encoder(**document["encoder"] | parts)
        columns = (replace(c, encoder=encoder) if c.embedded else c for c in model.schema.columns)
        return replace(model, schema=Schema(tuple(columns)))


def assemble(
    document: dict[str, Any],
    tree: vote_tree.Tree,
    fits: Sequence[tuple[CompiledFit, ...]],
    intervals: Intervals | None,
) -> Ensemble:
    """Build a model from its ensemble.json, and from the parts that each format stores its way."""
    members = vote_tree.members(tree)
    make_calibration = Line if document["classes"] is None else _calibration
    calibrations = [make_calibration(*values) for values in document["calibrations"]]
    calibration = document["calibration"]
    class_weights, background = document["class_weights"], document["background"]
    background_weights = document.get("background_weights")
    stages: dict[str, Any] = {
        "schema": Schema.from_list(document["columns"]),
        "baseline": np.array(document["class_shares"]),
        "tree": tree,
        "fitted": dict(zip(members, fits, strict=True)),
        "calibrations": dict(zip(members, calibrations, strict=True)),
        "training_rows": document["training_rows"],
        "calibration": None if calibration is None else make_calibration(*calibration),
        "monotone": document["monotone"],
        "class_weights": None if class_weights is None else np.array(class_weights),
        "background": None if background is None else pd.DataFrame(background),
        "background_weights": None if background_weights is None else np.array(background_weights),
        "domain": Domain.from_dict(document["domain"]) if document.get("domain") else None,
        "label": label_in(document),
        "seen": seen_in(document),
        "tried": tuple(map(vote_tree.from_dict, document.get("tried", ()))),
    }
    if intervals:
        target = Standardised(**document["numbers"])
        return NumberEnsemble(**stages, target=target, intervals=intervals)
    decision = document["decision"] | {"weights": tuple(document["decision"]["weights"])}
    classes = Classes.from_stored(document["classes"])
    return ClassEnsemble(**stages, target=classes, decision=Decision(**decision))


def label_in(document: dict[str, Any]) -> Label | None:
    return Label.from_dict(document["label"]) if document.get("label") else None


def seen_in(document: dict[str, Any]) -> SeenRows | None:
    return SeenRows(**document["seen"]) if document.get("seen") else None


def _calibration(slope: float, offsets: list[float], *floor: float) -> Calibration:
    return Calibration(slope, tuple(offsets), *floor)


class Packer:
    """Turns compiled stages into JSON values, and collects what JSON cannot hold into `files`."""

    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []
        self._estimators: list[object] = []
        self._shared: dict[int, int] = {}

    def pack(self, value: Any) -> object:
        if isinstance(value, np.ndarray):
            self._arrays.append(value)
            return {"array": len(self._arrays) - 1}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, dict):
            return {"dict": {key: self.pack(item) for key, item in value.items()}}
        if type(value) in _TYPES.values():
            return self._pack_stage(value)
        if isinstance(value, tuple):
            return [self.pack(item) for item in value]
        if isinstance(value, list):
            return {"list": [self.pack(item) for item in value]}
        return self._pack_estimator(value) if hasattr(value, "get_params") else value

    def _pack_stage(self, stage: Any) -> dict[str, object]:
        packed: dict[str, object] = {"type": type(stage).__name__}
        if isinstance(stage, _SHARED):
            if id(stage) in self._shared:
                return {"same_as": self._shared[id(stage)]}
            self._shared[id(stage)] = len(self._shared)
        names = [field.name for field in fields(stage)] if is_dataclass(stage) else stage._fields
        return packed | {name: self.pack(getattr(stage, name)) for name in names}

    def _pack_estimator(self, estimator: Any) -> dict[str, object]:
        package = type(estimator).__module__.partition(".")[0]
        if package not in _NATIVE_NAMES:
            self._estimators.append(estimator)
            return {"estimator": len(self._estimators) - 1}
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, _NATIVE_NAMES[package])
            estimator.save_model(str(file))
            content = self.pack(np.fromfile(file, np.uint8))
        params = {
            key: value
            for key, value in estimator.get_params().items()
            if isinstance(value, str | int | float | tuple) and value == value  # not NaN
        }
        path = f"{package}.{type(estimator).__name__}"
        return {"booster": content, "class": path, "params": params}

    def files(self) -> dict[str, bytes]:
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            for number, array in enumerate(self._arrays):
                with zipped.open(f"{number}.npy", "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)
        files = {"arrays.npz": archive.getvalue()}
        if self._estimators:
            import skops.io

            options = {"compression": zipfile.ZIP_DEFLATED, "compresslevel": 1}
            files["estimators.skops"] = skops.io.dumps(self._estimators, **options)
        return files


class _Unpacker:
    """Undoes a `Packer`."""

    def __init__(self, files: Files) -> None:
        self._arrays = np.load(io.BytesIO(files["arrays.npz"]))
        stored = files.get("estimators.skops")
        self._estimators = load_skops(stored) if stored else []
        self._shared: list[object] = []

    def unpack(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(map(self.unpack, value))
            case {"type": name}:
                parts = {key: self.unpack(item) for key, item in value.items() if key != "type"}
                stage = _TYPES[name](**parts)
                if isinstance(stage, _SHARED):
                    self._shared.append(stage)
                return stage
            case {"array": number}:
                return self._arrays[str(number)]
            case {"dict": content}:
                return {key: self.unpack(item) for key, item in content.items()}
            case {"list": items}:
                return list(map(self.unpack, items))
            case {"same_as": number}:
                return self._shared[number]
            case {"estimator": number}:
                return self._estimators[number]
            case {"booster": content, "class": path, "params": params}:
                return load_booster(path, params, self.unpack(content).tobytes())
        return value


def load_booster(path: str, params: dict[str, Any], content: bytes) -> Any:
    """Load an XGBoost or CatBoost model from its library's own file."""
    params = {key: tuple(item) if isinstance(item, list) else item for key, item in params.items()}
    with _importing(), tempfile.TemporaryDirectory() as folder:
        file = Path(folder, _NATIVE_NAMES[path.partition(".")[0]])
        file.write_bytes(content)
        is_catboost = path.startswith("catboost")
        booster = pkgutil.resolve_name(path)(**{} if is_catboost else params)
        booster.load_model(str(file))
    if is_catboost:
        predictors.replace_params(booster, params)
    return booster


def load_skops(content: bytes) -> Any:
    """Load a skops file, trusting every type in it.

    An allow-list would protect nobody, because a model also carries code that runs when it loads.
    """
    with _importing():
        import skops.io

        if _PACKAGE != "evogrove":
            content = _naming_this_package(content)
        return skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))


def _naming_this_package(content: bytes) -> bytes:
    """Point a skops file's references to our own estimators at this copy of them."""
    renamed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(renamed, "w") as new:
        for name in old.namelist():
            part = old.read(name)
            if name == "schema.json":
                key = b'"__module__": "'
                part = part.replace(key + b"evogrove.", key + _PACKAGE.encode() + b".")
            new.writestr(name, part)
    return renamed.getvalue()


@contextmanager
def _importing() -> Iterator[None]:
    """Tell a library that is absent, or that does not load, from a damaged file."""
    try:
        yield
    except (ImportError, OSError, ValueError) as error:
        if isinstance(error, ValueError) and "OpenMP" not in str(error):  # as XGBoost's import says
            raise
        remedy = "Install it."
        if "omp" in str(error):
            remedy = "Install OpenMP: libgomp1 on Debian, or libomp on macOS."
        raise InputError(
            f"A member of this model needs a library that does not load here: {error}. {remedy}"
        ) from error
