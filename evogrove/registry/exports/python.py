"""Exports a surrogate as a plain Python function, and an ensemble as a scikit-learn script.

Users' text enters the code only through `repr`, never in names or comments.
"""

import inspect
import math
import re
import runpy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import jinja2
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from evogrove.components.ensembles import tree as votes
from evogrove.components.ensembles.learners.catalogue import changed_params, import_path, link_kind
from evogrove.components.ensembles.members import evolved, learnt
from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.ensembles.own import kernel, network
from evogrove.components.ensembles.voting import TIE_MARGIN
from evogrove.components.runtime import formulas, outputs, preprocessing
from evogrove.components.runtime import learnt as learnt_tables
from evogrove.components.runtime.learnt import LearntTables
from evogrove.components.runtime.outputs import SeenClasses, shares_of_margins
from evogrove.components.runtime.predictors import Library, with_whole_codes
from evogrove.components.runtime.program import CompiledFit
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Among, Below, Leaf, Split, Test, Tree, binary
from evogrove.components.tables import expressions
from evogrove.components.tables.expressions import (
    Arithmetic,
    Expression,
    Indicator,
    Same,
    Value,
    WeightedSum,
)
from evogrove.components.tables.parsing import cells
from evogrove.components.tables.parsing.dates import PLACEHOLDER
from evogrove.components.tables.schema import Feature
from evogrove.registry.packaging.model_files import Model

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["code"] = repr
_COPIED_MODULES = {
    kernel.__name__: [kernel],
    network.__name__: [network],
    learnt.__name__: [learnt_tables, learnt],
    evolved.__name__: [learnt_tables, learnt, expressions, formulas, evolved],
}
"""Our own estimators' modules, whose source a script carries so that it needs no evogrove."""


def write(model: Model, path: Path) -> None:
    path.write_text(to_python(model), "utf-8")


def run(model: Model, path: Path, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | None]:
    """Run the exported file on the rows.

    An ensemble's script is unfitted, so the model's fitted estimators are put into it first.
    """
    script = runpy.run_path(str(path))
    if isinstance(model, Surrogate):
        return np.array([script["predict"](row) for row in rows.to_dict("records")], object), None
    pipeline = script["build"]()
    final_step = pipeline[-1]
    final_step.vote_ = _insert_fitted(model, model.tree, final_step.vote, script)
    if isinstance(model, NumberEnsemble):
        final_step.centre_, final_step.scale_ = model.target.centre, model.target.scale
        return pipeline.predict(rows), None
    final_step.classes_ = model.classes
    return pipeline.predict(rows), pipeline.predict_proba(rows)


def _insert_fitted(model: Ensemble, node: votes.Tree, scripted: Any, script: dict[str, Any]) -> Any:
    """Make `scripted`, the script's Vote or Member for `node`, look fitted, and return it."""
    if isinstance(node, votes.Member):
        parts = model.fitted[node]
        scripted.pipelines_ = scripted.pipelines
        for part, pipeline in zip(parts, scripted.pipelines_, strict=True):
            pipeline.steps[-1] = ("classifier", _FittedStandIn(part))
            stages = filter(None, (part.formulas, _after_formulas(part)))
            for position, stage in enumerate(stages):
                pipeline.steps[position] = (type(stage).__name__, stage)
        if isinstance(model, NumberEnsemble):
            scripted.links_ = [script["Link"](*part.coding) for part in parts]
    else:
        pairs = zip(node.children, scripted.children, strict=True)
        scripted.children_ = [_insert_fitted(model, *pair, script) for pair in pairs]
    return scripted


def _after_formulas(fit: CompiledFit) -> LearntTables | None:
    """Return a fit's learnt tables for rows to which its evolved features have been appended."""
    if not fit.learnt or not fit.formulas:
        return fit.learnt
    numbers = (0,) * len(fit.formulas.expressions)
    return replace(fit.learnt, category_counts=fit.learnt.category_counts + numbers)


class _FittedStandIn(BaseEstimator):
    """Lets a compiled fit stand in for the fitted estimator at the end of a script's pipeline."""

    def __init__(self, compiled: CompiledFit) -> None:
        self.compiled = compiled

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self.compiled.predictor.outputs(np.ascontiguousarray(X, np.float32))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        logits, coding = self.predict(X).astype(float), self.compiled.coding
        assert isinstance(coding, SeenClasses)
        log_odds = logits.shape[1] < len(coding.seen)
        return coding.decode(shares_of_margins(logits[:, 0] if log_odds else logits))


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
    values = _ScriptWriter(model).template_values()
    return _TEMPLATES.get_template(f"{kind}.py.jinja").render(**values, **shared)


def _source(module: ModuleType) -> str:
    """Return a module's source without its opening docstring and its imports from evogrove."""
    source = inspect.getsource(module).split('"""', 2)[2].lstrip()
    return re.sub(r"(?m)^from evogrove\S* import (\([^)]*\)|.*)\n", "", source)


def _number_code(feature: Feature, cell: str) -> str:
    """Return the code that computes a numeric feature from the expression `cell`."""
    if feature.column.kind == "text":
        return f"word_count({cell}, emoji={feature.column.emoji})"
    if feature.date_part:
        return f"date_part({cell}, {feature.column.date_format!r}, {feature.date_part!r})"
    if feature.column.takes_text:  # the model parses units and separators, but a script cannot
        unit = " or ".join(feature.column.spelling.unit_names)
        return f"number({cell}, takes_text=False, unit={unit!r})"
    return f"number({cell})"


def _feature_code(feature: Feature) -> str:
    """Return the code that computes an ensemble's feature from a cell called `value`."""
    if feature.categories:
        return f"category(value, {feature.column.name!r})"
    code = _number_code(feature, "value")
    return f"{code} - {feature.origin!r}" if feature.origin else code


class _FunctionWriter:
    """Writes a surrogate tree as the nested `if` statements of `predict(row)`."""

    def __init__(self, model: Surrogate) -> None:
        self._model = model
        self._features = model.schema.features

    def node(self, node: Tree, indent: str) -> list[str]:
        lines = []
        while isinstance(node, Split):
            lines.append(f"{indent}if {self._test(node.test)}:")
            lines += self.node(node.children[0], indent + "    ")
            node = node.children[1]
        assert isinstance(node, Leaf)
        return [*lines, f"{indent}return {self._model.prediction_of(node)!r}"]

    def _test(self, test: Test) -> str:
        if isinstance(test, Below):
            value = self._expression(test.expression)
            if test.missing == 0:  # NaN takes the first branch, and fails every comparison
                return f"not {value} >= {test.threshold!r}"
            return f"{value} < {test.threshold!r}"
        assert isinstance(test, Among)
        names = [self._features[test.feature].categories[code] for code in test.codes]
        passing = [*names, None] if test.missing == 0 else names
        return f"{self._category(test.feature)} in {passing!r}"

    def _category(self, position: int) -> str:
        feature = self._features[position]
        column = feature.column.name
        if feature.word:
            return f"contains(row[{column!r}], {feature.word!r}, emoji={feature.column.emoji})"
        return f"name(row[{column!r}], {column!r})"

    def _expression(self, expression: Expression) -> str:
        match expression:
            case Value(position):
                feature = self._features[position]
                return _number_code(feature, f"row[{feature.column.name!r}]")
            case Indicator(position, code):
                category = self._features[position].categories[code]
                return f"({self._category(position)} == {category!r})"
            case Same(left, right, pairs):
                shared = [self._features[left].categories[code] for code, _ in pairs]
                return f"({self._category(left)} == {self._category(right)} in {shared!r})"
            case WeightedSum(weights, terms):
                weighted = zip(weights, terms, strict=True)
                products = [f"{weight!r} * {self._expression(term)}" for weight, term in weighted]
                return f"({' + '.join(products)})"
            case Arithmetic(operator, left_side, right_side):
                a, b = self._expression(left_side), self._expression(right_side)
                return f"divide({a}, {b})" if operator == "/" else f"({a} {operator} {b})"
        raise NotImplementedError(f"A surrogate cannot hold {expression}")


class _ScriptWriter:
    """Writes an ensemble's members and votes as code, and collects what that code must import."""

    def __init__(self, model: Ensemble) -> None:
        self._model = model
        self._members = votes.members(model.tree)
        self._imports: set[tuple[str, str]] = set()
        # An ordered set, which starts with the stages that every script needs.
        self._copied_sources = dict.fromkeys(map(_source, (preprocessing, outputs)))

    def template_values(self) -> dict[str, object]:
        model = self._model
        members = [
            (
                [self._steps(part) for part in model.fitted[member]],
                model.calibrations[member],
                link_kind(member.classifier),
            )
            for member in self._members
        ]
        features = [(_feature_code(f), f.column) for f in model.schema.features if not f.slot]
        return {
            "members": members,
            "features": features,
            "tree": self._tree(model.tree, "    "),
            "imports": sorted(self._imports),
            "copies": list(self._copied_sources),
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

    def _steps(self, fitted: CompiledFit) -> list[str]:
        """Return the code of each step in a member's pipeline."""
        steps, predictor = [], fitted.predictor
        if stage := fitted.formulas:
            steps.append(self._code(evolved.EvolvedFeatures(stage.expressions, stage.origins, 0)))
        if tables := _after_formulas(fitted):
            steps.append(self._code(learnt.LearntFeatures(tables.category_counts, tables.texts, 0)))
        indent = "\n" + " " * 16
        fields = "".join(
            f"{indent}{name}={self._array_code(value)},"
            for name, value in vars(fitted.preprocessing).items()
        )
        method = "select" if fitted.takes_codes else "apply"
        steps.append(f"FunctionTransformer(Preprocessing({fields}{indent[:-4]}).{method})")
        if not isinstance(predictor, Library):
            return [*steps, self._estimator_code(fitted.estimator, fitted.params)]
        if predictor.categories:
            source = f"import pandas as pd\n\n\n{inspect.getsource(with_whole_codes)}"
            self._copied_sources[source] = None
            arguments = f"dict(categories={predictor.categories})"
            steps.append(f"FunctionTransformer(with_whole_codes, kw_args={arguments})")
        return [*steps, self._code(predictor.estimator)]

    def _array_code(self, value: np.ndarray | bool) -> str:
        if isinstance(value, np.ndarray):
            return f"np.array({self._code(value)}, np.{value.dtype})"
        return repr(bool(value))

    def _estimator_code(self, path: str, params: Mapping[str, object]) -> str:
        module, _, name = path.rpartition(".")
        if module in _COPIED_MODULES:
            self._copied_sources |= dict.fromkeys(map(_source, _COPIED_MODULES[module]))
        else:
            self._imports.add((module, name))
        return f"{name}({', '.join(f'{key}={self._code(item)}' for key, item in params.items())})"

    def _code(self, value: object) -> str:
        """Return the code that rebuilds a value, which may be an unfitted estimator."""
        if hasattr(value, "get_params"):
            return self._estimator_code(import_path(type(value)), changed_params(value))
        if isinstance(value, dict):
            items = ", ".join(f"{key!r}: {self._code(item)}" for key, item in value.items())
            return "{" + items + "}"
        if isinstance(value, list | tuple | np.ndarray):
            items = ", ".join(map(self._code, value))
            if not isinstance(value, tuple):
                return f"[{items}]"
            return f"({items},)" if len(value) == 1 else f"({items})"
        if isinstance(value, float | np.floating):
            return str(value) if math.isfinite(value) else f"float({str(value)!r})"
        return repr(value.item() if isinstance(value, np.generic) else value)
