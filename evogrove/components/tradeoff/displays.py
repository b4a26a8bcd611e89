"""Each white box in the user's own column names and units, complete enough to apply by hand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.number_text import number_text, percent_text
from evogrove.components.drawing.diagram import PALETTE, Card, class_colours
from evogrove.components.ensembles.members.preprocessing import Preprocessing
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble
from evogrove.components.surrogates.assessment.cart import from_scikit_learn
from evogrove.components.surrogates.picture import tree_card
from evogrove.components.surrogates.rules import leaf_conditions
from evogrove.components.surrogates.tree import Tree, leaves
from evogrove.components.tables.parsing.spelling import PLAIN
from evogrove.components.tables.schema import Column, Feature, Schema
from evogrove.components.tradeoff.evolved_tree import EvolvedTree
from evogrove.components.tradeoff.model_tree import LogisticModelTree
from evogrove.components.tradeoff.outcomes import Outcomes, significant
from evogrove.components.tradeoff.white_box import Display

_CODINGS: dict[str | None, str] = {"date": " in days since 1970", "weekday": " from 1 for Monday"}
_LINEAR_CAPTION = (
    "Multiply each term by its coefficient and add the constant. A condition counts as 1 or 0, "
    "and a missing number as the value beside it."
)


def display(model: Ensemble, examples: pd.DataFrame) -> Display:
    """`model` has one white member. `examples` are rows to show nearest neighbours for."""
    assert isinstance(model, ClassEnsemble)
    [fitted] = model.fitted.values()
    classifier, preprocessing, schema = (
        fitted.classifier,
        fitted.preprocessing,
        _as_members_see(model.schema),
    )
    outcomes = Outcomes(model)
    features = (
        [schema.features[n] for n in preprocessing.kept]
        if fitted.takes_codes and preprocessing.kept.size
        else list(schema.features)
    )
    if isinstance(classifier, EvolvedTree):
        return _tree(classifier.tree, classifier.leaf_shares, _schema_of(features), outcomes)
    if hasattr(classifier, "display"):
        shown: Display = classifier.display(features, outcomes)
        return shown
    if hasattr(classifier, "tree_"):
        tree = from_scikit_learn(classifier, preprocessing)
        return _tree(tree, np.array([leaf.value for leaf in leaves(tree)]), schema, outcomes)
    if isinstance(classifier, LogisticModelTree):
        return _model_tree(classifier, preprocessing, schema, outcomes)
    if hasattr(classifier, "kneighbors"):
        return _neighbours(model, outcomes, examples.head(3))
    return Display(
        f"{_LINEAR_CAPTION} {outcomes.from_points}",
        table=_coefficients(classifier, preprocessing, schema, outcomes),
    )


def _tree(tree: Tree, shares: np.ndarray, schema: Schema, outcomes: Outcomes) -> Display:
    said = outcomes.columns(shares, np.array([leaf.rows for leaf in leaves(tree)]))
    table = pd.DataFrame({"if": _conditions(tree, schema)} | said)
    colours = dict(zip(outcomes.classes, class_colours(shares.shape[1]), strict=True))
    cards = (
        Card(
            label,
            [f"{table.columns[2]}: {percent_text(chance)}", f"{rows:,} rows"],
            colours.get(label),
        )
        for _, label, chance, rows in table.itertuples(index=False)
    )
    caption = "Start at the first question and follow the answers."
    return Display(
        f"{caption} {outcomes.decision}", tree_card(tree, schema, cards, all_gaps=True), table
    )


def _conditions(tree: Tree, schema: Schema) -> list[str]:
    """Each says where a missing value goes, also one that training never met."""
    return leaf_conditions(tree, Schema(tuple(replace(c, incomplete=True) for c in schema.columns)))


def _as_members_see(schema: Schema) -> Schema:
    """A feature that counts from an origin is named so."""
    if not schema.origins.any():
        return schema

    def column(feature: Feature) -> Column:
        if not feature.origin:
            return _schema_of([feature]).columns[0]
        name = (
            f"{feature.name}{_CODINGS.get(feature.date_part, '')} − {number_text(feature.origin)}"
        )
        return Column(f"({name})", "number", incomplete=feature.column.incomplete)

    return Schema(tuple(map(column, schema.features)))


def _schema_of(features: Sequence[Feature]) -> Schema:
    """A schema whose features are exactly these, in this order."""
    columns = (
        replace(
            f.column,
            name=f.name,
            spelling=PLAIN,
            date_parts=(f.date_part,) if f.date_part == "date" else (),
            kind="number" if f.date_part not in (None, "date") else f.column.kind,
        )
        for f in features
    )
    return Schema(tuple(columns))


def _units(preprocessing: Preprocessing) -> np.ndarray:
    """The centre, scale and fill value of each prepared column; a condition has no fill value."""
    numbers = [
        preprocessing.centre,
        preprocessing.scale,
        preprocessing.fills[preprocessing.numbers],
    ]
    others = len(preprocessing.indicator_features) + len(preprocessing.flagged)
    units: np.ndarray = np.c_[np.array(numbers), np.repeat([[0], [1], [np.nan]], others, axis=1)]
    return units[:, preprocessing.kept] if preprocessing.kept.size else units


def _coefficients(
    linear: Any, preprocessing: Preprocessing, schema: Schema, outcomes: Outcomes
) -> pd.DataFrame:
    """Strongest term first."""
    centre, scale, fills = _units(preprocessing)
    logs = np.c_[linear.intercept_, linear.coef_].T.astype(float)
    logs = np.c_[0 * logs, logs] if logs.shape[1] == 1 else logs
    strength = np.abs(logs[1:]).max(axis=1)
    order = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
    coding = {feature.name: _CODINGS.get(feature.date_part, "") for feature in schema.features}
    names = [name + coding.get(name, "") for name in preprocessing.names(schema)]
    table: dict[str, Any] = {"term": ["(constant)", *(names[n] for n in order)]}
    constants = outcomes.points(logs[0], constant=True)
    for heading, points in outcomes.points(logs[1:]).items():
        # The constant makes up for the rounding, which a large centre would magnify.
        slopes = significant(points / scale, 4)
        table[heading] = [round(constants[heading] - slopes @ centre, 3), *slopes[order]]
    return pd.DataFrame(table | {"if missing": [np.nan, *significant(fills[order], 7)]})


def _model_tree(
    model: LogisticModelTree, preprocessing: Preprocessing, schema: Schema, outcomes: Outcomes
) -> Display:
    tree = from_scikit_learn(model.splits_, preprocessing, numbered=True)
    by_node = dict(zip(model.nodes_.tolist(), model.models_, strict=True))
    linears = [by_node[leaf.value[0]] for leaf in leaves(tree)]
    tables = [_coefficients(linear, preprocessing, schema, outcomes) for linear in linears]
    keys = list(enumerate(_conditions(tree, schema), start=1))
    table = pd.concat(tables, keys=keys, names=["model", "if"]).reset_index(level=[0, 1])
    cards = (
        Card(f"model {number}", [f"{leaf.rows:,} rows"], PALETTE[0])
        for number, leaf in enumerate(leaves(tree), start=1)
    )
    caption = f"The tree picks a model. {_LINEAR_CAPTION} {outcomes.from_points}"
    return Display(caption, tree_card(tree, schema, cards, all_gaps=True), table)


def _neighbours(model: ClassEnsemble, outcomes: Outcomes, examples: pd.DataFrame) -> Display:
    [fitted] = model.fitted.values()
    stored, (centre, scale, _) = fitted.classifier, _units(fitted.preprocessing)
    prepared = fitted.prepare(model.schema.encode(examples, np.float32))
    names = fitted.preprocessing.names(_as_members_see(model.schema))[:8]
    distances, found = stored.kneighbors(prepared, min(stored.n_neighbors, 5))
    rows = []
    for number, (row, label) in enumerate(zip(prepared, model.predict(examples), strict=True)):
        listed = [(f"example {number + 1}", f"predicted {label}", 0.0, row)]
        listed += [
            ("neighbour", outcomes.classes[stored._y[n]], distance, stored._fit_X[n])
            for n, distance in zip(found[number], distances[number], strict=True)
        ]
        for *start, distance, values in listed:
            shown = np.r_[distance, (values * scale + centre)[: len(names)]]
            rows.append([*start, *significant(shown.round(6), 5)])
    caption = (
        f"A row's probabilities come from its {stored.n_neighbors} nearest training rows, so this "
        f"model cannot be applied by hand. These are the nearest to a few examples. "
        f"{outcomes.decision}"
    )
    return Display(caption, table=pd.DataFrame(rows, columns=["row", "class", "distance", *names]))
