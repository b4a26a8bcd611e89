"""Builds a `Space` from YAML or Python. docs/search-spaces.md describes the format."""

import itertools
import os
import pkgutil
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from sklearn.base import is_classifier, is_regressor

from evogrove.components.base.errors import InputError, cause_of, unknown_name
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
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.spaces.dimensions import Choice, Dimension, Range
from evogrove.components.ensembles.spaces.space import PROCESSOR, SCALER, Family, Space
from evogrove.components.ensembles.tree import Member, Step

BUILT_IN = Path(__file__).parent
_SPACE_KEYS = ("classifiers", "impute", "scalers", "processors", "processor_rate", "portfolio")
_FAMILY_KEYS = ("class", "params", "scalers", "share", "when", "optional")
_PORTFOLIO_KEYS = ("classifier", "params", "scaler", "processor", "when")
_SYNONYMS = {"regressors": "classifiers", "regressor": "classifier"}
_LOAD_ERRORS = (ImportError, OSError, ValueError)
"""Without OpenMP, importing LightGBM raises an `OSError`, and importing XGBoost a `ValueError`."""
_MIN_SKEW = 0.5
"""From this skewness of the target on, the log and Poisson links are tried beside the plain one."""

Shape = Mapping[str, float]


def data_shape(
    rows: int,
    category_counts: np.ndarray,
    classes: int,
    skew: float = -np.inf,
    class_rows: float = np.inf,
) -> Shape:
    """Return the facts about a table that a `when` rule can test.

    Columns are counted after one-hot coding, and `classes` is 1 for a numeric target. `class_rows`
    is the size of the smallest class.
    """
    columns = int(np.clip(category_counts, 1, ONE_HOT_CATEGORIES).sum())
    return {
        "rows": rows,
        "columns": columns,
        "cells": rows * columns,
        "classes": classes,
        "categories": int(category_counts.max()),
        "skew": skew,
        "class_rows": class_rows,
    }


def shape_of(data: TrainingData, category_counts: np.ndarray) -> Shape:
    width = data.target.width
    class_rows = np.unique(data.y, return_counts=True)[1].min() if width > 1 else np.inf
    return data_shape(len(data.y), category_counts, width, data.skew, class_rows)


def load_space(source: Any, shape: Shape, onnx: bool = False, monotone: bool = False) -> Space:
    """Build the space for a table from a YAML file, a mapping like one, or a list of estimators.

    If `onnx`, only members that convert faithfully are kept. If `monotone`, only those that can
    obey monotone constraints are.
    """
    try:
        if isinstance(source, str | os.PathLike):
            source = yaml.safe_load(Path(source).read_bytes())
        if isinstance(source, list | tuple):
            source = {"classifiers": {str(n): {"class": item} for n, item in enumerate(source)}}
        return _space(_without_synonyms(source), shape, onnx, monotone)
    except InputError:
        raise
    except (OSError, yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot use the search space: {type(error).__name__}: {error}. "
            "Compare it with docs/search-spaces.md."
        ) from error


def _without_synonyms(form: Mapping[str, Any]) -> dict[str, Any]:
    return {_SYNONYMS.get(key, key): value for key, value in form.items()}


def _space(form: Mapping[str, Any], shape: Shape, onnx: bool, monotone: bool) -> Space:
    def link_applies(step: Step) -> bool:
        return link_kind(step) == "plain" or np.isfinite(shape["skew"])

    def allowed(step: Step) -> bool:
        learner = learner_of(step)
        converts = not onnx or learner.faithful_in_onnx(step)
        return converts and link_applies(step) and (not monotone or learner.can_be_monotone(step))

    def keeps_order(processor: Step | None) -> bool:
        return not (monotone and processor and processor.name == "pca")

    _check_names("search space key", form, _SPACE_KEYS)
    _check_names("imputer", [form.get("impute", "median")], IMPUTERS)
    processors = list(filter(keeps_order, _processors(form, shape)))
    families = {
        name: _family(name, entry, form, processors, shape)
        for name, entry in form["classifiers"].items()
        if _holds(entry.get("when", {}), shape)
        and (not entry.get("optional") or can_load(entry["class"].partition(".")[0]))
    }
    if families and not any(link_applies(family.fixed) for family in families.values()):
        raise InputError(
            "The search space's members all need a target that is never negative, for their log "
            "scale or their Poisson, gamma or Tweedie loss. Add a member with a plain loss."
        )
    families = {
        name: kept for name, family in families.items() if (kept := _restricted(family, allowed))
    }
    if not families:
        conditions = ["with monotone columns"] * monotone + ["with ONNX"] * onnx
        raise InputError(
            f"No member of the search space can be used {' '.join(conditions) or 'on these rows'}. "
            "Add one, such as a linear model, a random forest or XGBoost."
        )
    portfolio = tuple(
        member
        for member in _portfolio(form, families, shape)
        if allowed(member.classifier) and keeps_order(member.processor)
    )
    return Space(tuple(families.values()), portfolio)


def _portfolio(
    form: Mapping[str, Any], families: Mapping[str, Family], shape: Shape
) -> Iterator[Member]:
    """Yield the members to try first. By default, each family gives one."""
    starts = form.get("portfolio", [{"classifier": name} for name in families])
    for start in map(_without_synonyms, starts):
        _check_names("portfolio key", start, _PORTFOLIO_KEYS)
        _check_names("classifier", [start["classifier"]], form["classifiers"])
        if start["classifier"] in families and _holds(start.get("when", {}), shape):
            yield _portfolio_member(families[start["classifier"]], start, shape)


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
    _check_task(fixed, dimensions, shape)
    scalers = [
        None if s == "none" else s for s in entry.get("scalers", form.get("scalers", [None]))
    ]
    _check_names("scaler", filter(None, scalers), SCALERS)
    if learner_of(step).takes_codes(fixed):
        scalers = [None]
        processors = [p for p in processors if p is None or p.name != "pca"]
    dimensions |= {SCALER: Choice(tuple(scalers)), PROCESSOR: Choice(tuple(processors or [None]))}
    return Family(name, fixed, dimensions, form.get("impute", "median"), entry.get("share", 1.0))


def _check_task(fixed: Step, dimensions: Mapping[str, Dimension], shape: Shape) -> None:
    """Build one estimator of the family, and refuse it unless it suits the kind of target."""
    example = {
        name: dimension.low if isinstance(dimension, Range) else dimension.values[0]
        for name, dimension in dimensions.items()
    }
    estimator = build(fixed.having(**example), np.eye(2), np.zeros(2, int), 0)
    if not (is_regressor(estimator) if _regresses(shape) else is_classifier(estimator)):
        kind = "regressor" if _regresses(shape) else "classifier"
        raise InputError(f"{fixed.name} is not a scikit-learn {kind}. Remove it from the space.")


def can_load(package: str) -> bool:
    """Return whether a package imports. Installed boosters do not if OpenMP is missing."""
    try:
        import_module(package)
    except _LOAD_ERRORS:
        return False
    return True


def _regresses(shape: Shape) -> bool:
    return shape["classes"] == 1


def _links(given: object, step: Step, shape: Shape) -> object:
    """Check a regressor's links, and keep only a plain one among them if the target has no skew."""
    kinds = given.values if isinstance(given, Choice) else (given,)
    supported = LINKS if learner_of(step).poisson else ("plain", "log")
    _check_names(f"`{LINK}` of {step.title}", kinds, supported)
    return Choice(("plain",)) if "plain" in kinds and shape["skew"] < _MIN_SKEW else given


def _processor_names(shape: Shape) -> tuple[str, ...]:
    return PROCESSORS_OF_NUMBERS if _regresses(shape) else PROCESSORS


def _restricted(family: Family, allowed: Callable[[Step], bool]) -> Family | None:
    """Remove the choices that are not `allowed`. Return None if that leaves no member."""
    if not allowed(family.fixed):
        return None
    for name, kind in family.dimensions.items():
        if isinstance(kind, Choice) and name not in (SCALER, PROCESSOR):
            values = tuple(v for v in kind.values if allowed(family.fixed.having(**{name: v})))
            if not values:
                return None
            family.dimensions[name] = Choice(values)
        elif isinstance(kind, Range) and not allowed(family.fixed.having(**{name: kind.high})):
            return None
    return family


def _processors(form: Mapping[str, Any], shape: Shape) -> list[Step | None]:
    """List every processor at every setting, with enough `None` to give the `processor_rate`."""
    steps: list[Step | None] = []
    for name, entry in form.get("processors", {}).items():
        grid = {key: values for key, values in (entry or {}).items() if key != "when"}
        _check_names("processor", [name], _processor_names(shape))
        _check_names("processor parameter", grid, PROCESSOR_PARAMETERS)
        if _holds((entry or {}).get("when", {}), shape):
            choices = [value if isinstance(value, list) else [value] for value in grid.values()]
            for values in itertools.product(*choices):
                steps.append(Step.of(name, dict(zip(grid, values, strict=True))))
    unprocessed = max(1, round(len(steps) * (1 / form.get("processor_rate", 0.5) - 1)))
    return [*[None] * unprocessed, *steps]


def _portfolio_member(family: Family, start: Mapping[str, Any], shape: Shape) -> Member:
    scalers = family.dimensions[SCALER]
    assert isinstance(scalers, Choice)
    values = {key: _value(value) for key, value in start.get("params", {}).items()}
    values[SCALER] = start.get("scaler", scalers.values[0])
    for name, params in start.get("processor", {}).items():
        _check_names("processor", [name], _processor_names(shape))
        values[PROCESSOR] = Step.of(name, params)
    return family.member(values)


def _holds(rule: Shape, shape: Shape) -> bool:
    """Return whether the table meets a `when` rule, such as `{"max_rows": 5000}`."""
    _check_names("`when` rule", rule, [f"{end}_{name}" for name in shape for end in ("min", "max")])
    for key, bound in rule.items():
        end, _, name = key.partition("_")
        if not (shape[name] >= bound if end == "min" else shape[name] <= bound):
            return False
    return True


def _dimension(form: object) -> object:
    """Read a parameter as a `Choice`, a `Range` or a fixed value."""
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


def _value(value: object) -> object:
    """Convert a parameter's value to a hashable one that JSON can hold."""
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


def _step(classifier: object) -> Step:
    """Make a `Step` from an import path, a class, or an instance with its changed parameters.

    Every path to a class gives the same `Step`, so evogrove.NetworkClassifier and its full path
    are one family with the same seeds.
    """
    try:
        given = pkgutil.resolve_name(classifier) if isinstance(classifier, str) else classifier
        kind = given if isinstance(given, type) else type(given)
        path = import_path(kind)
    except (*_LOAD_ERRORS, AttributeError) as error:
        remedy = "Give a top-level class of an installed module, as in sklearn.svm.SVC."
        if re.search("libg?omp", str(error)):
            remedy = "Install OpenMP: libgomp1 on Debian, or libomp on macOS."
        raise InputError(
            f"Cannot import the classifier {classifier!r}: {cause_of(error)}. {remedy}"
        ) from error
    if isinstance(given, type):
        return Step(path)
    return Step.of(path, {name: _value(value) for name, value in changed_params(given).items()})


def _check_names(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown_name(what, name, known)
