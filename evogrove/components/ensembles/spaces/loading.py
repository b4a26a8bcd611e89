"""Builds a `Space` from YAML or Python. docs/search-spaces.md gives the form."""

import itertools
import os
import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from sklearn.base import is_classifier, is_regressor

from evogrove.components.base.errors import InputError, unknown_name
from evogrove.components.ensembles.learners.catalogue import (
    LINK,
    LINKS,
    build,
    changed_params,
    import_path,
    learner_of,
    link_kind,
)
from evogrove.components.ensembles.members.preprocessing import (
    IMPUTERS,
    ONE_HOT_CATEGORIES,
    SCALERS,
)
from evogrove.components.ensembles.members.processors import (
    PROCESSOR_PARAMETERS,
    PROCESSORS,
    PROCESSORS_OF_NUMBERS,
)
from evogrove.components.ensembles.spaces.dimensions import Choice, Dimension, Range
from evogrove.components.ensembles.spaces.space import PROCESSOR, SCALER, Family, Space
from evogrove.components.ensembles.tree import Member, Step

BUILT_IN = Path(__file__).parent
_SPACE_KEYS = ("classifiers", "impute", "scalers", "processors", "processor_rate", "portfolio")
_FAMILY_KEYS = ("class", "params", "scalers", "share", "when", "optional")
_START_KEYS = ("classifier", "params", "scaler", "processor", "when")
_SYNONYMS = {"regressors": "classifiers", "regressor": "classifier"}
_SKEWED = 0.5

Shape = Mapping[str, float]


def data_shape(
    rows: int, category_counts: np.ndarray, classes: int, skew: float = -np.inf
) -> Shape:
    """What a `when` rule can ask about. Columns are counted after one-hot coding, and a
    numeric target has 1 for its classes."""
    columns = int(np.clip(category_counts, 1, ONE_HOT_CATEGORIES).sum())
    return {
        "rows": rows,
        "columns": columns,
        "cells": rows * columns,
        "classes": classes,
        "categories": int(category_counts.max()),
        "skew": skew,
    }


def load_space(source: Any, shape: Shape, onnx: bool = False, monotone: bool = False) -> Space:
    """`source` is a YAML file, a mapping of the same form, or a list of estimators.

    It is cut down to the members that convert to `onnx` faithfully, or that can be `monotone`.
    """
    try:
        if isinstance(source, str | os.PathLike):
            source = yaml.safe_load(Path(source).read_bytes())
        if isinstance(source, list | tuple):
            source = {"classifiers": {str(n): {"class": item} for n, item in enumerate(source)}}
        return _space(_in_one_wording(source), shape, onnx, monotone)
    except InputError:
        raise
    except (OSError, yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot use the search space: {type(error).__name__}: {error}. "
            "Compare it with docs/search-spaces.md."
        ) from error


def _in_one_wording(form: Mapping[str, Any]) -> dict[str, Any]:
    return {_SYNONYMS.get(key, key): value for key, value in form.items()}


def _space(form: Mapping[str, Any], shape: Shape, onnx: bool, monotone: bool) -> Space:
    def allowed(step: Step) -> bool:
        learner = learner_of(step)
        converts = not onnx or learner.faithful_in_onnx(step)
        has_scale = link_kind(step) == "plain" or np.isfinite(shape["skew"])
        return converts and has_scale and (not monotone or learner.can_be_monotone(step))

    def keeps_order(processor: Step | None) -> bool:
        return not (monotone and processor and processor.name == "pca")

    _check_names("search space key", form, _SPACE_KEYS)
    _check_names("imputer", [form.get("impute", "median")], IMPUTERS)
    processors = list(filter(keeps_order, _processors(form, shape)))
    families = {
        name: _family(name, entry, form, processors, shape)
        for name, entry in form["classifiers"].items()
        if _holds(entry.get("when", {}), shape) and not _lacks_extra(entry)
    }
    families = {
        name: kept for name, family in families.items() if (kept := _restricted(family, allowed))
    }
    if not families:
        needs = " with monotone columns" * monotone + " with ONNX" * onnx or " on these rows"
        raise InputError(
            f"No member of the search space can be used{needs}. Add one, such as a linear "
            "model, a random forest or XGBoost."
        )
    portfolio = []
    starts = form.get("portfolio", [{"classifier": name} for name in families])
    for start in map(_in_one_wording, starts):
        _check_names("portfolio key", start, _START_KEYS)
        _check_names("classifier", [start["classifier"]], form["classifiers"])
        if start["classifier"] in families and _holds(start.get("when", {}), shape):
            portfolio.append(_starting_member(families[start["classifier"]], start, shape))
    return Space(
        tuple(families.values()),
        tuple(m for m in portfolio if allowed(m.classifier) and keeps_order(m.processor)),
    )


def _family(
    name: str,
    entry: Mapping[str, Any],
    form: Mapping[str, Any],
    processors: list[Step | None],
    shape: Shape,
) -> Family:
    _check_names(f"key of the classifier {name}", entry, _FAMILY_KEYS)
    step = _step(entry["class"])
    parsed = {key: _dimension(value) for key, value in entry.get("params", {}).items()}
    if LINK in parsed:
        parsed[LINK] = _links(parsed[LINK], step, shape)
    dimensions = {key: value for key, value in parsed.items() if isinstance(value, Choice | Range)}
    fixed = step.having(**{key: value for key, value in parsed.items() if key not in dimensions})
    first = {
        key: kind.low if isinstance(kind, Range) else kind.values[0]
        for key, kind in dimensions.items()
    }
    kind, fits = ("regressor", is_regressor) if _regresses(shape) else ("classifier", is_classifier)
    if not fits(build(fixed.having(**first), np.eye(2), np.zeros(2, int), 0)):
        raise InputError(f"{step.name} is not a scikit-learn {kind}. Remove it from the space.")
    scalers = [
        None if s == "none" else s for s in entry.get("scalers", form.get("scalers", [None]))
    ]
    _check_names("scaler", filter(None, scalers), SCALERS)
    if learner_of(step).takes_codes(fixed):
        scalers, processors = [None], [p for p in processors if p is None or p.name != "pca"]
    dimensions |= {SCALER: Choice(tuple(scalers)), PROCESSOR: Choice(tuple(processors or [None]))}
    return Family(name, fixed, dimensions, form.get("impute", "median"), entry.get("share", 1.0))


def can_load(package: str) -> bool:
    """LightGBM is always installed, but fails to load on a system without OpenMP."""
    try:
        import_module(package)
    except (ImportError, OSError):
        return False
    return True


def _lacks_extra(entry: Mapping[str, Any]) -> bool:
    return bool(entry.get("optional")) and not can_load(entry["class"].partition(".")[0])


def _regresses(shape: Shape) -> bool:
    return shape["classes"] == 1


def _links(given: Any, step: Step, shape: Shape) -> Any:
    """Where the plain scale is on offer, the others are worth trying only on a skewed target."""
    kinds = given.values if isinstance(given, Choice) else (given,)
    _check_names(
        f"`{LINK}` of {step.title}", kinds, LINKS if learner_of(step).poisson else LINKS[:2]
    )
    return Choice(("plain",)) if "plain" in kinds and shape["skew"] < _SKEWED else given


def _processor_names(shape: Shape) -> tuple[str, ...]:
    return PROCESSORS_OF_NUMBERS if _regresses(shape) else PROCESSORS


def _restricted(family: Family, allowed: Callable[[Step], bool]) -> Family | None:
    if not allowed(family.fixed):
        return None
    for name, kind in family.dimensions.items():
        if isinstance(kind, Choice) and name not in (SCALER, PROCESSOR):
            values = tuple(v for v in kind.values if allowed(family.fixed.having(**{name: v})))
            if not values:
                return None
            family.dimensions[name] = Choice(values)
    return family


def _processors(form: Mapping[str, Any], shape: Shape) -> list[Step | None]:
    """Every processor with every setting, and as many `None` as give the `processor_rate`."""
    steps: list[Step | None] = []
    for name, entry in form.get("processors", {}).items():
        grid = {key: values for key, values in (entry or {}).items() if key != "when"}
        _check_names("processor", [name], _processor_names(shape))
        _check_names("processor parameter", grid, PROCESSOR_PARAMETERS)
        if _holds((entry or {}).get("when", {}), shape):
            for values in itertools.product(
                *(v if isinstance(v, list) else [v] for v in grid.values())
            ):
                steps.append(Step.of(name, dict(zip(grid, values, strict=True))))
    nothing: list[Step | None] = [None]
    return nothing * max(1, round(len(steps) * (1 / form.get("processor_rate", 0.5) - 1))) + steps


def _starting_member(family: Family, start: Mapping[str, Any], shape: Shape) -> Member:
    scalers = family.dimensions[SCALER]
    assert isinstance(scalers, Choice)
    values = {key: _value(value) for key, value in start.get("params", {}).items()}
    values[SCALER] = start.get("scaler", scalers.values[0])
    for name, params in start.get("processor", {}).items():
        _check_names("processor", [name], _processor_names(shape))
        values[PROCESSOR] = Step.of(name, params)
    return family.member(values)


def _holds(rule: Shape, shape: Shape) -> bool:
    _check_names("`when` rule", rule, [f"{end}_{name}" for name in shape for end in ("min", "max")])
    return all(
        shape[key[4:]] >= bound if key.startswith("min") else shape[key[4:]] <= bound
        for key, bound in rule.items()
    )


def _dimension(form: Any) -> Dimension | Any:
    if isinstance(form, list):
        return Choice(tuple(map(_value, form)))
    if isinstance(form, Mapping) and "class" not in form:
        _check_names("range key", form, ("low", "high", "log"))
        # YAML reads 1e-3 as text.
        low, high = (
            float(form[end]) if isinstance(form[end], str) else form[end] for end in ("low", "high")
        )
        if low > high or (form.get("log") and low <= 0):
            raise InputError(f"The range {dict(form)} needs low <= high, and with log, low > 0.")
        return Range(low, high, bool(form.get("log")))
    return _value(form)


def _value(value: Any) -> Any:
    """A parameter as something hashable that JSON can hold."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        return tuple(map(_value, value))
    if isinstance(value, Mapping) and "class" in value:
        return _step(value["class"]).having(
            **{k: _value(v) for k, v in value.get("params", {}).items()}
        )
    if hasattr(value, "get_params"):
        return _step(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(
        f"The parameter value {value!r} cannot be stored. Use numbers, text, lists or estimators."
    )


def _step(classifier: Any) -> Step:
    """From an import path, a class, or an instance with its changed parameters."""
    try:
        given = pkgutil.resolve_name(classifier) if isinstance(classifier, str) else classifier
        kind = given if isinstance(given, type) else type(given)
        path = import_path(kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the classifier {classifier!r}: {error}. "
            "Give a top-level class of an installed module, as in sklearn.svm.SVC."
        ) from error
    if isinstance(given, type):
        return Step(path)
    return Step.of(path, {name: _value(value) for name, value in changed_params(given).items()})


def _check_names(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown_name(what, name, known)
