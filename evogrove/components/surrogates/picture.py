"""A surrogate tree as SVG."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evogrove.components.base.number_text import number_text, percent_text
from evogrove.components.drawing.diagram import Card, class_colours, draw
from evogrove.components.surrogates.expressions import Same
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import (
    Rule,
    conditions,
    points,
    rules,
    score_names,
    value_text,
)
from evogrove.components.surrogates.tree import Below, EachCategory, Leaf, Tree, leaves
from evogrove.components.tables.schema import Schema

_CLASSES_NAMED = 3


class ClassShare(NamedTuple):
    name: str
    share: float
    colour: str


def class_mixes(surrogate: Surrogate) -> list[list[ClassShare]]:
    """Per leaf, the model's answers for its real rows, commonest first. Numbers have none."""
    if (classes := surrogate.classes) is None:
        return [[] for _ in surrogate.leaf_values]
    names, colours = list(map(value_text, classes.tolist())), class_colours(len(classes))
    return [
        [
            ClassShare(names[code], shares[code], colours[code])
            for code in np.argsort(-shares, kind="stable")
            if leaf.rows and shares[code]
        ]
        for leaf, shares in zip(leaves(surrogate.tree), surrogate.leaf_probabilities, strict=True)
    ]


def mix_text(mix: list[ClassShare]) -> str:
    named = [f"{percent_text(share)} {name}" for name, share, _ in mix[:_CLASSES_NAMED]]
    return ", ".join(named) + ", …" * (len(mix) > _CLASSES_NAMED)


def surrogate_svg(surrogate: Surrogate) -> str:
    return draw(surrogate_card(surrogate), "Decision tree")


def surrogate_card(surrogate: Surrogate) -> Card:
    said = surrogate.target.strata(surrogate.target.encode(surrogate.leaf_predictions))
    colours = np.array(class_colours(surrogate.target.width))[said].tolist()
    cards = map(_leaf_card, rules(surrogate), class_mixes(surrogate), colours)
    return tree_card(surrogate.tree, surrogate.schema, cards)


def tree_card(
    tree: Tree, schema: Schema, leaf_cards: Iterator[Card], all_gaps: bool = False
) -> Card:
    """With `all_gaps`, a split also says where a missing value goes if training had none."""
    scores = score_names(tree)

    def card(node: Tree) -> Card:
        if isinstance(node, Leaf):
            return next(leaf_cards)
        test, children = node.test, [card(child) for child in node.children]
        if isinstance(test, EachCategory):
            feature = schema.features[test.feature]
            return Card(feature.name, children=list(zip(feature.categories, children, strict=True)))
        yes = int(isinstance(test, Below) and isinstance(test.expression, Same))
        [question] = conditions([(test, yes)], schema, scores)
        if question.startswith("(") and question.endswith(" is missing)"):
            question = question[1:-1]
        summed = isinstance(test, Below) and test.expression in scores and test.expression
        terms = [f"{worth} {term}" for term, worth in points(summed, schema)] if summed else []
        if all_gaps and not question.endswith((" is missing", " is known")):
            terms.append(f"if missing: {'yes' if test.missing == yes else 'no'}")
        return Card(question, terms, children=[("yes", children[yes]), ("no", children[1 - yes])])

    return card(tree)


def _leaf_card(rule: Rule, mix: list[ClassShare], colour: str) -> Card:
    support = f"rule {rule.number} · {rule.leaf.rows:,} rows"
    if mix:
        bar = [(share, fill) for _, share, fill in mix]
        return Card(rule.outcome, [f"{support}: {mix_text(mix)}"], colour, bar)
    spread = f" · ± {number_text(rule.leaf.error, 2)}" if rule.leaf.rows else ""
    return Card(rule.outcome, [support + spread], colour)
