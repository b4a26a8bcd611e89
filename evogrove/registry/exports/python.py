"""A surrogate as a plain function, and an ensemble as a scikit-learn script.

Users' text enters the code only through `repr`, never in names or comments.
"""

import inspect
import math
import runpy
from pathlib import Path
from types import ModuleType
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from evogrove.components.ensembles import tree as votes
from evogrove.components.ensembles.learners.catalogue import changed_params, import_path, link_kind
from evogrove.components.ensembles.learners.catboost import with_whole_codes
from evogrove.components.ensembles.members import learnt, link
from evogrove.components.ensembles.members.fitted import FittedMember
from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.ensembles.own import kernel, network
from evogrove.components.ensembles.voting import TIE_MARGIN
from evogrove.components.surrogates.expressions import (
    Arithmetic,
    Expression,
    Indicator,
    Same,
    Value,
    WeightedSum,
)
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Among, Below, Leaf, Split, Test, Tree, binary
from evogrove.components.tables.parsing import cells
from evogrove.components.tables.parsing.dates import PLACEHOLDER
from evogrove.components.tables.schema import Feature
from evogrove.registry.packaging.storage import Model

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["code"] = repr
_COPIED = {module.__name__: module for module in (kernel, learnt, network)}


def write(model: Model, path: Path) -> None:
    path.write_text(to_python(model), "utf-8")


def run(model: Model, path: Path, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | None]:
    """An ensemble's script is unfitted, so it is lent the model's own fitted classifiers."""
    script = runpy.run_path(str(path))
    if isinstance(model, Surrogate):
        return np.array([script["predict"](row) for row in rows.to_dict("records")], object), None
    pipeline = script["build"]()
    last = pipeline[-1]
    last.vote_ = _lend(model, model.tree, last.vote, script)
    if isinstance(model, NumberEnsemble):
        last.centre_, last.scale_ = model.target.centre, model.target.scale
        return pipeline.predict(rows), None
    last.classes_ = model.classes
    return pipeline.predict(rows), pipeline.predict_proba(rows)


def _lend(model: Ensemble, node: votes.Tree, scripted: Any, script: dict[str, Any]) -> Any:
    if isinstance(node, votes.Member):
        parts, scripted.pipelines_ = model.fitted[node].parts, scripted.pipelines
        for part, pipeline in zip(parts, scripted.pipelines_, strict=True):
            pipeline.steps[-1] = ("classifier", part.classifier)
            if part.learnt:
                pipeline.steps[0] = ("learnt", part.learnt)
        if isinstance(model, NumberEnsemble):
            scripted.links_ = [script["Link"](*part.coding) for part in parts]
    else:
        pairs = zip(node.children, scripted.children, strict=True)
        scripted.children_ = [_lend(model, *pair, script) for pair in pairs]
    return scripted


def to_python(model: Model) -> str:
    shared = {
        "cells": _source(cells),
        "columns": model.schema.used,
        "placeholder": PLACEHOLDER,
        "has_words": any(feature.reads_words for feature in model.schema.features),
        "has_dates": any(feature.date_part for feature in model.schema.features),
    }
    if isinstance(model, Surrogate):
        body = "\n".join(_FunctionWriter(model).node(binary(model.tree), "    "))
        return _TEMPLATES.get_template("surrogate.py.jinja").render(body=body, **shared)
    kind = "regressor" if isinstance(model, NumberEnsemble) else "classifier"
    return _TEMPLATES.get_template(f"{kind}.py.jinja").render(
        link=inspect.getsource(link.Link), **_ScriptWriter(model).parts(), **shared
    )


def _source(module: ModuleType) -> str:
    """Without its docstring."""
    return inspect.getsource(module).split('"""', 2)[2].lstrip()


def _number(feature: Feature, cell: str) -> str:
    if feature.column.kind == "text":
        return f"word_count({cell})"
    return (
        f"date_part({cell}, {feature.column.date_format!r}, {feature.date_part!r})"
        if feature.date_part
        else f"number({cell}{', takes_text=False' * feature.column.takes_text})"
    )


class _FunctionWriter:
    def __init__(self, model: Surrogate) -> None:
        self._model, self._features = model, model.schema.features

    def node(self, node: Tree, indent: str) -> list[str]:
        lines = []
        while isinstance(node, Split):
            lines += [
                f"{indent}if {self._test(node.test)}:",
                *self.node(node.children[0], indent + "    "),
            ]
            node = node.children[1]
        assert isinstance(node, Leaf)
        return [*lines, f"{indent}return {self._model.prediction_of(node)!r}"]

    def _test(self, test: Test) -> str:
        if isinstance(test, Below):
            value = self._expression(test.expression)
            return (
                f"not {value} >= {test.threshold!r}"
                if test.missing == 0
                else f"{value} < {test.threshold!r}"
            )
        assert isinstance(test, Among)
        values = [self._features[test.feature].categories[code] for code in test.codes]
        return (
            f"{self._category(test.feature)} in "
            f"{[*values, None] if test.missing == 0 else values!r}"
        )

    def _category(self, position: int) -> str:
        column, word = self._features[position].column.name, self._features[position].word
        if word:
            return f"contains(row[{column!r}], {word!r})"
        return f"name(row[{column!r}], {column!r})"

    def _expression(self, expression: Expression) -> str:
        match expression:
            case Value(position):
                return _number(
                    self._features[position], f"row[{self._features[position].column.name!r}]"
                )
            case Indicator(position, code):
                return (
                    f"({self._category(position)} == {self._features[position].categories[code]!r})"
                )
            case Same(left, right, pairs):
                known = [self._features[left].categories[code] for code, _ in pairs]
                return f"({self._category(left)} == {self._category(right)} in {known!r})"
            case WeightedSum(weights, terms):
                return (
                    "("
                    + " + ".join(
                        f"{w!r} * {self._expression(t)}"
                        for w, t in zip(weights, terms, strict=True)
                    )
                    + ")"
                )
            case Arithmetic(operator, left_side, right_side):
                a, b = self._expression(left_side), self._expression(right_side)
                return f"divide({a}, {b})" if operator == "/" else f"({a} {operator} {b})"


class _ScriptWriter:
    def __init__(self, model: Ensemble) -> None:
        self._model, self._members = model, votes.members(model.tree)
        self._imports: set[tuple[str, str]] = set()
        self._copies: dict[str, None] = {}

    def parts(self) -> dict[str, Any]:
        model = self._model
        members = [
            (
                [self._steps(part) for part in model.fitted[member].parts],
                model.calibrations[member],
                link_kind(member.classifier),
            )
            for member in self._members
        ]
        features = [
            (
                f"category(value, {f.column.name!r})"
                if f.categories
                else _number(f, "value") + f" - {f.origin!r}" * bool(f.origin),
                f.column,
            )
            for f in model.schema.features
            if not f.slot
        ]
        tree = self._tree(model.tree, "    ")
        return {
            "members": members,
            "features": features,
            "tree": tree,
            "imports": sorted(self._imports),
            "copies": list(self._copies),
            "model": model,
            "class_weights": None if model.class_weights is None else model.class_weights.tolist(),
            "tie_margin": TIE_MARGIN,
        }

    def _tree(self, node: votes.Tree, indent: str) -> str:
        if isinstance(node, votes.Member):
            return f"member_{self._members.index(node) + 1}"
        children = "".join(
            f"\n{indent}    {self._tree(child, indent + '    ')}," for child in node.children
        )
        options = f", weights={list(node.weights)}" if node.weights else ""
        if node.balance:
            options += f", tilt={(self._model.baseline**-node.balance).tolist()}"
        return f"Vote({node.kind!r}, [{children}\n{indent}]{options})"

    def _steps(self, fitted: FittedMember) -> list[str]:
        p, steps = fitted.preprocessing, [self._code(fitted.learnt)] if fitted.learnt else []
        if not fitted.takes_codes:
            indicators = list(
                zip(
                    p.indicator_features.tolist(),
                    p.indicator_codes.astype(int).tolist(),
                    strict=True,
                )
            )
            arguments = {
                "fills": p.fills,
                "numbers": p.numbers,
                "centre": p.centre,
                "scale": p.scale,
                "squash": p.squash,
                "indicators": indicators,
                "flagged": p.flagged,
            }
            steps.append(
                "Prepare("
                + "".join(f"\n{' ' * 16}{k}={self._code(v)}," for k, v in arguments.items())
                + f"\n{' ' * 12})"
            )
        if p.kept.size:
            steps.append(f"FunctionTransformer(keep, kw_args={self._code({'columns': p.kept})})")
        if p.components.size:
            steps.append(
                "FunctionTransformer(project, "
                f"kw_args={self._code({'mean': p.mean, 'components': p.components})})"
            )
        if categories := fitted.classifier.get_params().get("cat_features"):
            self._imports.add(("typing", "Any"))
            self._copies[f"import pandas as pd\n\n\n{inspect.getsource(with_whole_codes)}"] = None
            steps.append(
                f"FunctionTransformer(with_whole_codes, kw_args=dict(categories={categories}))"
            )
        return [*steps, self._code(fitted.classifier)]

    def _code(self, value: Any) -> str:
        if hasattr(value, "get_params"):
            module, _, name = import_path(type(value)).rpartition(".")
            if module in _COPIED:
                self._copies[_source(_COPIED[module])] = None
            else:
                self._imports.add((module, name))
            params = (f"{key}={self._code(item)}" for key, item in changed_params(value).items())
            return f"{name}({', '.join(params)})"
        if isinstance(value, dict):
            return (
                "{" + ", ".join(f"{key!r}: {self._code(item)}" for key, item in value.items()) + "}"
            )
        if isinstance(value, list | tuple | np.ndarray):
            items = ", ".join(map(self._code, value))
            return (
                f"({items}{',' * (len(value) == 1)})" if isinstance(value, tuple) else f"[{items}]"
            )
        if isinstance(value, float | np.floating):
            return str(value) if math.isfinite(value) else f"float({str(value)!r})"
        return repr(value.item() if isinstance(value, np.generic) else value)
