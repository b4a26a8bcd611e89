"""Warm start: reuses an earlier model's vote, members and features, but none of its fits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.ensembles.learners.catalogue import learner_of, link_kind
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.spaces.loading import can_load
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import (
    Member,
    Tree,
    evolved_features,
    members,
    renamed,
    without,
)
from evogrove.components.tables.expression_text import expression_text
from evogrove.components.tables.expressions import (
    Expression,
    Gaps,
    GroupStatistic,
    occurrences,
    operands,
)
from evogrove.components.tables.glossary import glossary_of
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.translation import Translation
from evogrove.components.targets.label import Label
from evogrove.components.targets.target import Classes, Target


@dataclass(frozen=True)
class WarmStart:
    """The unfitted parts of an earlier model, translated to the new rows' columns and classes.

    `tree` is as much of its vote as can be used, and `tried` are the members that its search
    tried, most useful first. `notes` say what has changed, and what could not be used.
    """

    tree: Tree | None = None
    tried: tuple[Member, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Allowed:
    """What a search's settings let a member be. A `space` is given only if the user chose it."""

    space: Space | None
    onnx: bool
    max_features: int | None


def check_parent(parent: object, target: Target, schema: Schema) -> Ensemble:
    """Refuse a model that is not one of our fitted ensembles for the same kind of task."""
    if not isinstance(parent, Ensemble):
        raise InputError(
            f"A search starts from one of evogrove's fitted ensembles, which this "
            f"{type(parent).__name__} is not. Give such a model, or 'none'."
        )
    if (parent.classes is None) != (target.labels is None):
        then, now = ("numbers", "classes") if parent.classes is None else ("classes", "numbers")
        raise InputError(
            f"The model to start from predicts {then}, and this target is {now}. Give a model of "
            "the same task, or 'none'."
        )
    if not _names(parent.schema) & _names(schema):
        raise InputError(
            "The model to start from reads none of these columns, but "
            f"{quoted_list(sorted(_names(parent.schema)))}. Give a model of such rows, or 'none'."
        )
    return parent


def inherit(parent: Ensemble, data: TrainingData, allowed: Allowed) -> WarmStart:
    """Translate an earlier model's vote and features to the rows of a new search."""
    assert data.schema
    notes = [*_column_changes(parent.schema, data.schema), *_class_changes(parent, data.target)]
    features = dict(list(_usable_features(parent, data))[: allowed.max_features])
    classes = parent.target.names if isinstance(parent.target, Classes) else ()
    if lost := [each for each in evolved_features(parent.tree) if each not in features]:
        texts = (expression_text(each, parent.schema, classes) for each in lost)
        notes.append(f"The earlier feature(s) {quoted_list(texts)} cannot be used here.")
    unusable = {m: why for m in members(parent.tree) if (why := _why_unusable(m, data, allowed))}
    notes += dict.fromkeys(
        f"The earlier {member.classifier.title} member is left out: {why}."
        for member, why in unusable.items()
    )
    translated = {
        member: member._replace(
            features=tuple(features[f] for f in member.features if f in features)
        )
        for member in members(parent.tree)
    }
    tree = without(parent.tree, unusable)
    return WarmStart(tree and _unbalanced(renamed(tree, translated)), parent.tried, tuple(notes))


def forgotten_settings(
    parent: Ensemble, schema: Schema, label: Label, monotone: Mapping[str, str]
) -> Iterator[str]:
    """Describe each setting that the earlier model had and this search was not given."""
    then = parent.label or Label()
    if free := [name for name in parent.monotone if name not in monotone]:
        yield f"The earlier model was monotone in {quoted_list(free)}, and this one need not be."
    if glossary_of(parent.schema) and not glossary_of(schema):
        yield "The earlier model had a glossary, and this one has none."
    if then.costs and not label.costs:
        yield "The earlier model decided by costs, and this search was given none."
    if then.weighted and not label.weighted:
        yield "The earlier model's rows had weights, and these have none."
    if then.metric and label.metric and then.metric != label.metric:
        yield f"The earlier model aimed at {then.metric}, and this one aims at {label.metric}."
    if then.name and label.name and then.name != label.name:
        yield f"The earlier model predicted {then.name!r}, and this one predicts {label.name!r}."


def _names(schema: Schema) -> set[str]:
    return {column.name for column in schema.used}


def _column_changes(old: Schema, new: Schema) -> Iterator[str]:
    if gone := sorted(_names(old) - _names(new)):
        yield f"The earlier model read {quoted_list(gone)}, which this one does not."
    if added := sorted(_names(new) - _names(old)):
        yield f"This model also reads {quoted_list(added)}, which the earlier one did not."
    kinds = {column.name: column.kind for column in old.used}
    for column in new.used:
        if kinds.get(column.name, column.kind) != column.kind:
            yield f"{column.name!r} was a {kinds[column.name]}, and is now a {column.kind}."


def _class_changes(parent: Ensemble, target: Target) -> Iterator[str]:
    if isinstance(parent.target, Classes) and isinstance(target, Classes):
        if gone := parent.target.labels[target.encode(parent.target.labels) < 0].tolist():
            yield f"These rows lack the earlier model's class(es) {quoted_list(gone)}."
        if added := target.labels[parent.target.encode(target.labels) < 0].tolist():
            yield f"These rows have the new class(es) {quoted_list(added)}."


def _usable_features(
    parent: Ensemble, data: TrainingData
) -> Iterator[tuple[Expression, Expression]]:
    """Pair each evolved feature with its translation. Skip any on a lost or monotone column."""
    assert data.schema
    translation, labels = Translation(parent.schema, data.schema), parent.classes
    for old in evolved_features(parent.tree):
        try:
            new = translation.expression(old)
        except LookupError:
            continue
        if isinstance(new, GroupStatistic) and new.statistic == "target" and labels is not None:
            new = replace(new, of=int(data.target.encode(labels)[new.of]))
            if new.of < 0:
                continue
        # A count of missing values reads no column's values, so it cannot break a constraint.
        read = [
            n for each in operands(new) if not isinstance(each, Gaps) for n in occurrences(each)
        ]
        if data.signs is None or not data.signs[read].any():
            yield old, new


def _why_unusable(member: Member, data: TrainingData, allowed: Allowed) -> str | None:
    """Return the reason why a member cannot be used, or None if it can."""
    step = member.classifier
    learner, package = learner_of(step), step.name.partition(".")[0]
    mixes_columns = member.processor is not None and member.processor.name == "pca"
    if not can_load(package):
        return f"{package} is not installed, or does not load"
    if allowed.onnx and not learner.faithful_in_onnx(step):
        return "it does not convert to ONNX"
    if data.signs is not None and (mixes_columns or not learner.can_be_monotone(step)):
        return "it cannot keep columns monotone"
    if link_kind(step) != "plain" and not np.isfinite(data.skew):
        return "it needs a target that is never negative"
    if allowed.space and not allowed.space.has_class_of(member):
        return "the search space does not have it"
    if allowed.space is None and learner.holds_rows:
        return "it stores training rows, so it needs a search space that names it"
    return None


def _unbalanced(tree: Tree) -> Tree:
    """Remove format 1's `balance`. Calibration and the decision threshold now do its job."""
    if isinstance(tree, Member):
        return tree
    return tree._replace(children=tuple(map(_unbalanced, tree.children)), balance=0.0)
