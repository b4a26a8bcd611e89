"""A surrogate tree as SVG."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evogrove.components.diagram import PALETTE, Card, class_colours, draw
from evogrove.components.surrogates.expressions import Same
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Below, EachCategory, Leaf, Tree
from evogrove.components.surrogates.wording import Rule, conditions, rules, value_text
from evogrove.components.tables.schema import Schema

_CLASSES_NAMED = 3
_MIN_SHARE = 0.005


class ClassShare(NamedTuple):
    name: str
    share: float
    colour: str


def class_mixes(surrogate: Surrogate) -> list[list[ClassShare]]:
    """Per leaf, the classes worth showing, commonest first. A regressor's leaves have none."""
    if (classes := surrogate.classes) is None:
        return [[] for _ in surrogate.leaf_values]
    colours = class_colours(surrogate.leaf_values.sum(axis=0).tolist())
    return [
        [
            ClassShare(value_text(classes[code]), shares[code], colours[code])
            for rank, code in enumerate(np.argsort(-shares, kind="stable"))
            if rank == 0 or shares[code] >= _MIN_SHARE
        ]
        for shares in surrogate.leaf_probabilities
    ]


def surrogate_svg(surrogate: Surrogate) -> str:
    cards = map(_leaf_card, rules(surrogate), class_mixes(surrogate))
    return tree_svg(surrogate.tree, surrogate.schema, cards)


def tree_svg(tree: Tree, schema: Schema, leaf_cards: Iterator[Card]) -> str:
    def card(node: Tree) -> Card:
        if isinstance(node, Leaf):
            return next(leaf_cards)
        test, children = node.test, [card(child) for child in node.children]
        if isinstance(test, EachCategory):
            feature = schema.features[test.feature]
            return Card(feature.name, children=list(zip(feature.categories, children, strict=True)))
        yes = int(isinstance(test, Below) and isinstance(test.expression, Same))
        [question] = conditions([(test, yes)], schema)
        if question.startswith("(") and question.endswith(" or missing)"):
            question = question[1:-1]
        return Card(question, children=[("yes", children[yes]), ("no", children[1 - yes])])

    return draw(card(tree), "Decision tree")


def _leaf_card(rule: Rule, mix: list[ClassShare]) -> Card:
    support = f"rule {rule.number} · {rule.leaf.rows:,} rows"
    if not mix:
        return Card(f"{rule.prediction:.4g}", [f"{support} · ± {rule.leaf.error:.2g}"], PALETTE[0])
    named = ", ".join(f"{share:.0%} {_short(name)}" for name, share, _ in mix[:_CLASSES_NAMED])
    bar = [(share, colour) for _, share, colour in mix]
    return Card(value_text(rule.prediction), [named, support], mix[0].colour, bar)


def _short(name: str) -> str:
    return name if len(name) <= 18 else name[:17] + "…"
