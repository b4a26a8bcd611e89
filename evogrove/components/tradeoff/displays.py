"""Shows each white box in the user's column names and units, fully enough to apply by hand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from evogrove.components.base.number_text import number_text, percent_text
from evogrove.components.drawing.diagram import PALETTE, Card, class_colours
from evogrove.components.ensembles.members.preprocessing import column_names
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble
from evogrove.components.runtime.neighbours import stored_rows
from evogrove.components.runtime.preprocessing import Preprocessing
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

_DATE_PART_UNITS: dict[str | None, str] = {
    "date": " in days since 1970",
    "weekday": " from 1 for Monday",
}
_LINEAR_CAPTION = (
    "Multiply each term by its coefficient and add the constant. A condition counts as 1 or 0, "
    "and a missing number as the value beside it."
)


def display(model: Ensemble, examples: pd.DataFrame, label: str | None = None) -> Display:
    """Show a model that has one white member. Nearest neighbours are shown for the `examples`.

    With the name of the `label`, its classes are written as in "churn = yes".
    """
    assert isinstance(model, ClassEnsemble)
    [fitted] = model.originals.values()
    classifier, preprocessing = fitted.classifier, fitted.preprocessing
    schema = _with_offsets_in_names(model.schema)
    outcomes = Outcomes(model, label)
    features = list(schema.features)
    if fitted.takes_codes and preprocessing.kept.size:
        features = [features[position] for position in preprocessing.kept]
    if isinstance(classifier, EvolvedTree):
        return _tree(classifier.tree, classifier.leaf_probabilities, _schema_of(features), outcomes)
    if hasattr(classifier, "display"):
        return classifier.display(features, outcomes)
    if hasattr(classifier, "tree_"):
        tree = from_scikit_learn(classifier, preprocessing)
        return _tree(tree, np.array([leaf.value for leaf in leaves(tree)]), schema, outcomes)
    if isinstance(classifier, LogisticModelTree):
        return _model_tree(classifier, preprocessing, schema, outcomes)
    if isinstance(classifier, KNeighborsClassifier):
        return _neighbours(model, outcomes, examples.head(3))
    return Display(
        f"{_LINEAR_CAPTION} {outcomes.from_points}",
        table=_coefficients(classifier, preprocessing, schema, outcomes),
    )


def _tree(tree: Tree, probabilities: np.ndarray, schema: Schema, outcomes: Outcomes) -> Display:
    outcome_columns = outcomes.columns(
        probabilities, np.array([leaf.rows for leaf in leaves(tree)])
    )
    table = pd.DataFrame({"if": _conditions(tree, schema)} | outcome_columns)
    colours = dict(zip(outcomes.classes, class_colours(probabilities.shape[1]), strict=True))
    cards = (
        Card(
            label,
            [f"{table.columns[2]}: {percent_text(probability)}", f"{rows:,} rows"],
            colours.get(label),
        )
        for _, label, probability, rows in table.itertuples(index=False)
    )
    caption = f"Start at the first question and follow the answers. {outcomes.decision}"
    card = tree_card(tree, schema, cards, all_gaps=True)
    return Display(caption, card, table, picture_repeats="table")


def _conditions(tree: Tree, schema: Schema) -> list[str]:
    """Describe each leaf's conditions. They cover missing values, even if training had none."""
    return leaf_conditions(tree, Schema(tuple(replace(c, incomplete=True) for c in schema.columns)))


def _with_offsets_in_names(schema: Schema) -> Schema:
    """Rename shifted features to show their offset, as in `year - 2000`."""
    if not schema.origins.any():
        return schema

    def column(feature: Feature) -> Column:
        if not feature.origin:
            return _schema_of([feature]).columns[0]
        unit = _DATE_PART_UNITS.get(feature.date_part, "")
        name = f"({feature.name}{unit} − {number_text(feature.origin)})"
        return Column(name, "number", incomplete=feature.column.incomplete)

    return Schema(tuple(map(column, schema.features)))


def _schema_of(features: Sequence[Feature]) -> Schema:
    """Return a schema with one column for each of these features, in this order."""
    columns = (
        replace(
            feature.column,
            name=feature.name,
            title="",
            spelling=PLAIN,
            date_parts=(feature.date_part,) if feature.date_part == "date" else (),
            kind="number" if feature.date_part not in (None, "date") else feature.column.kind,
        )
        for feature in features
    )
    return Schema(tuple(columns))


def _units(preprocessing: Preprocessing) -> np.ndarray:
    """Return the centre, scale and fill value of each prepared column, of shape (3, columns).

    An indicator column has the centre 0, the scale 1 and no fill value.
    """
    numbers = [
        preprocessing.centre,
        preprocessing.scale,
        preprocessing.fills[preprocessing.numbers],
    ]
    indicators = len(preprocessing.indicator_features) + len(preprocessing.flagged)
    units = np.c_[np.array(numbers), np.repeat([[0], [1], [np.nan]], indicators, axis=1)]
    return units[:, preprocessing.kept] if preprocessing.kept.size else units


def _coefficients(
    linear: LogisticRegression, preprocessing: Preprocessing, schema: Schema, outcomes: Outcomes
) -> pd.DataFrame:
    """Tabulate the non-zero coefficients in the columns' own units, strongest first."""
    centre, scale, fills = _units(preprocessing)
    logits = np.c_[linear.intercept_, linear.coef_].T.astype(float)
    if logits.shape[1] == 1:  # of two classes, the first has a logit of 0
        logits = np.c_[0 * logits, logits]
    strength = np.abs(logits[1:]).max(axis=1)
    order = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
    units = {f.name: _DATE_PART_UNITS.get(f.date_part, "") for f in schema.features}
    names = [name + units.get(name, "") for name in column_names(preprocessing, schema)]
    table: dict[str, Any] = {"term": ["(constant)", *(names[n] for n in order)]}
    constants = outcomes.points(logits[0], constant=True)
    for heading, points in outcomes.points(logits[1:]).items():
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
    card = tree_card(tree, schema, cards, all_gaps=True)
    return Display(caption, card, table, picture_repeats="conditions")


def _neighbours(model: ClassEnsemble, outcomes: Outcomes, examples: pd.DataFrame) -> Display:
    """List each example with its nearest training rows, on the first few columns."""
    [fitted] = model.originals.values()
    classifier = fitted.classifier
    training_rows, training_codes = stored_rows(classifier)
    centre, scale, _ = _units(fitted.preprocessing)
    prepared = fitted.prepare(model.schema.encode(examples, np.float32))
    names = column_names(fitted.preprocessing, _with_offsets_in_names(model.schema))[:8]
    distances, nearest = classifier.kneighbors(prepared, min(classifier.n_neighbors, 5))
    rows = []
    for number, (row, label) in enumerate(zip(prepared, model.predict(examples), strict=True)):
        listed = [(f"example {number + 1}", f"predicted {label}", 0.0, row)]
        listed += [
            ("neighbour", outcomes.classes[training_codes[n]], distance, training_rows[n])
            for n, distance in zip(nearest[number], distances[number], strict=True)
        ]
        for role, class_text, distance, values in listed:
            shown = np.r_[distance, (values * scale + centre)[: len(names)]]
            rows.append([role, class_text, *significant(shown.round(6), 5)])
    caption = (
        f"A row's probabilities come from its {classifier.n_neighbors} nearest training rows, so "
        "this model cannot be applied by hand. These are the nearest to a few examples. "
        f"{outcomes.decision}"
    )
    return Display(caption, table=pd.DataFrame(rows, columns=["row", "class", "distance", *names]))
