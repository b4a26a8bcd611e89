"""Each white box in readable form, in the user's own column names and units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.diagram import PALETTE, Card, draw
from evogrove.components.ensembles.members.preparation import Preparation
from evogrove.components.ensembles.model import Ensemble, FittedMember
from evogrove.components.surrogates.cart import from_scikit_learn
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.picture import surrogate_svg
from evogrove.components.tables.schema import Feature, Schema
from evogrove.components.target import Classes
from evogrove.components.tradeoff.evolved_tree import EvolvedTree
from evogrove.components.tradeoff.model_tree import LogisticModelTree
from evogrove.components.tradeoff.white_box import Display

_TREE_CAPTION = "Start on the left and follow the answers."
_LINEAR_CAPTION = "Each unit of a term adds its coefficient to the log-odds of the class."


def display(model: Ensemble, examples: pd.DataFrame) -> Display:
    """`model` has one white member. `examples` are rows to show nearest neighbours for."""
    [fitted] = model.fitted.values()
    classifier, preparation, schema = fitted.classifier, fitted.preparation, model.schema
    classes = model.classes[fitted.seen]
    features = (
        [schema.features[n] for n in preparation.kept]
        if fitted.takes_codes and preparation.kept.size
        else list(schema.features)
    )
    if isinstance(classifier, EvolvedTree):
        return Display(
            _TREE_CAPTION,
            surrogate_svg(Surrogate(_schema_of(features), Classes(classes), classifier.tree)),
        )
    if hasattr(classifier, "display"):
        shown: Display = classifier.display(features, classes.tolist())
        return shown
    if hasattr(classifier, "tree_"):
        return Display(
            _TREE_CAPTION,
            surrogate_svg(
                Surrogate(schema, Classes(classes), from_scikit_learn(classifier, preparation))
            ),
        )
    if isinstance(classifier, LogisticModelTree):
        return _model_tree(classifier, preparation, schema, classes)
    if hasattr(classifier, "kneighbors"):
        return _neighbours(fitted, schema, classes, examples)
    return Display(_LINEAR_CAPTION, table=_coefficients(classifier, preparation, schema, classes))


def _schema_of(features: Sequence[Feature]) -> Schema:
    """A schema whose features are exactly these, in this order."""
    columns = (
        replace(
            f.column,
            name=f.name,
            date_parts=(f.date_part,) if f.date_part == "date" else (),
            kind="number" if f.date_part not in (None, "date") else f.column.kind,
        )
        for f in features
    )
    return Schema(tuple(columns))


def _units(preparation: Preparation) -> tuple[np.ndarray, np.ndarray]:
    """The centre and scale of each prepared column."""
    others = len(preparation.indicator_features) + len(preparation.flagged)
    centre = np.r_[preparation.centre, np.zeros(others)]
    scale = np.r_[preparation.scale, np.ones(others)]
    return (
        (centre[preparation.kept], scale[preparation.kept])
        if preparation.kept.size
        else (centre, scale)
    )


def _coefficients(
    linear: Any, preparation: Preparation, schema: Schema, classes: np.ndarray
) -> pd.DataFrame:
    """Strongest term first."""
    centre, scale = _units(preparation)
    slopes = linear.coef_ / scale
    order = [
        n
        for n in np.argsort(-np.abs(linear.coef_).max(axis=0), kind="stable")
        if slopes[:, n].any()
    ]
    values = np.c_[linear.intercept_ - slopes @ centre, slopes[:, order]]
    names = preparation.names(schema)
    columns = {
        f"for {label}": [float(f"{v:.4g}") for v in row]
        for label, row in zip(classes[-len(values) :], values, strict=True)
    }
    return pd.DataFrame({"term": ["(constant)", *(names[n] for n in order)]} | columns)


def _model_tree(
    model: LogisticModelTree, preparation: Preparation, schema: Schema, classes: np.ndarray
) -> Display:
    arrays, names, (centre, scale) = (
        model.splits_.tree_,
        preparation.names(schema),
        _units(preparation),
    )
    indicator = set(names) - {feature.name for feature in schema.features}

    def card(node: int) -> Card:
        if arrays.children_left[node] < 0:
            return Card(
                f"model {model.nodes_.tolist().index(node) + 1}",
                [f"{arrays.n_node_samples[node]:,} rows"],
                PALETTE[0],
            )
        column = arrays.feature[node]
        cut = (
            ""
            if names[column] in indicator
            else f" > {arrays.threshold[node] * scale[column] + centre[column]:.6g}"
        )
        return Card(
            names[column] + cut,
            children=[
                ("yes", card(arrays.children_right[node])),
                ("no", card(arrays.children_left[node])),
            ],
        )

    tables = [_coefficients(linear, preparation, schema, classes) for linear in model.models_]
    table = pd.concat(tables, keys=range(1, len(tables) + 1), names=["model"]).reset_index(level=0)
    return Display(
        f"The tree picks a model. {_LINEAR_CAPTION}", draw(card(0), "Logistic model tree"), table
    )


def _neighbours(
    fitted: FittedMember, schema: Schema, classes: np.ndarray, examples: pd.DataFrame
) -> Display:
    model, (centre, scale) = fitted.classifier, _units(fitted.preparation)
    prepared = fitted.prepare(schema.encode(examples.head(3), np.float32))
    names = fitted.preparation.names(schema)[:8]
    distances, found = model.kneighbors(prepared, min(model.n_neighbors, 5))
    rows = []
    for number, (row, label) in enumerate(zip(prepared, model.predict(prepared), strict=True)):
        listed = [(f"example {number + 1}", f"predicted {classes[label]}", 0.0, row)]
        listed += [
            ("neighbour", str(classes[model._y[n]]), d, model._fit_X[n])
            for n, d in zip(found[number], distances[number], strict=True)
        ]
        rows += [
            [
                *start,
                *(
                    float(f"{v:.5g}")
                    for v in (distance, *(values * scale + centre)[: len(names)].round(6))
                ),
            ]
            for *start, distance, values in listed
        ]
    caption = (
        f"A row gets the class of its {model.n_neighbors} nearest training rows. "
        "These are the nearest to a few examples."
    )
    return Display(caption, table=pd.DataFrame(rows, columns=["row", "class", "distance", *names]))
