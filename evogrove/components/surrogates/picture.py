"""Draws a surrogate tree as SVG."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evogrove.components.base.number_text import number_text, percent_text
from evogrove.components.drawing.diagram import Card, class_colours, draw
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import (
    Rule,
    merged_condition,
    points,
    rules,
    score_names,
    value_text,
)
from evogrove.components.surrogates.tree import Below, EachCategory, Leaf, Tree, leaves
from evogrove.components.tables.expressions import Same, WeightedSum
from evogrove.components.tables.schema import Schema

_MAX_NAMED_CLASSES = 3


class ClassShare(NamedTuple):
    name: str
    share: float
    colour: str


def class_mixes(surrogate: Surrogate) -> list[list[ClassShare]]:
    """Return each leaf's class distribution on its real rows, commonest class first.

    The lists are empty for a regressor.
    """
    classes = surrogate.classes
    if classes is None:
        return [[] for _ in surrogate.leaf_values]
    names = [value_text(label) for label in classes.tolist()]
    colours = class_colours(len(classes))
    return [
        [
            ClassShare(names[code], shares[code], colours[code])
            for code in np.argsort(-shares, kind="stable")
            if leaf.rows and shares[code]
        ]
        for leaf, shares in zip(leaves(surrogate.tree), surrogate.leaf_probabilities, strict=True)
    ]


def mix_text(mix: list[ClassShare]) -> str:
    texts = [f"{percent_text(share)} {name}" for name, share, _ in mix[:_MAX_NAMED_CLASSES]]
    if len(mix) > _MAX_NAMED_CLASSES:
        texts.append("…")
    return ", ".join(texts)


def surrogate_svg(surrogate: Surrogate) -> str:
    return draw(surrogate_card(surrogate), "Decision tree")


def surrogate_card(surrogate: Surrogate) -> Card:
    target = surrogate.target
    class_codes = target.strata(target.encode(surrogate.leaf_predictions))
    colours = np.array(class_colours(target.width))[class_codes].tolist()
    cards = map(_leaf_card, rules(surrogate), class_mixes(surrogate), colours)
    return tree_card(surrogate.tree, surrogate.schema, cards)


def tree_card(
    tree: Tree, schema: Schema, leaf_cards: Iterator[Card], all_gaps: bool = False
) -> Card:
    """Return the diagram of a tree, with `leaf_cards` at its leaves in order.

    With `all_gaps`, a split says where a missing value goes even if training had none.
    """
    scores = score_names(tree)

    def card(node: Tree) -> Card:
        if isinstance(node, Leaf):
            return next(leaf_cards)
        test = node.test
        children = [card(child) for child in node.children]
        if isinstance(test, EachCategory):
            feature = schema.features[test.feature]
            return Card(feature.name, children=list(zip(feature.categories, children, strict=True)))
        expression = test.expression if isinstance(test, Below) else None
        # The question is the condition of branch 0, except that "a = b" reads better than "a ≠ b".
        yes = 1 if isinstance(expression, Same) else 0
        question = merged_condition([(test, yes)], schema, scores)
        lines = []
        if isinstance(expression, WeightedSum):
            lines = [f"{amount} {term}" for term, amount in points(expression, schema)]
        if all_gaps and question.asks == "value" and not question.or_missing:
            lines.append(f"if missing: {'yes' if test.missing == yes else 'no'}")
        branches = [("yes", children[yes]), ("no", children[1 - yes])]
        return Card(question.text, lines, children=branches)

    return card(tree)


def _leaf_card(rule: Rule, mix: list[ClassShare], colour: str) -> Card:
    support = f"rule {rule.number} · {rule.leaf.rows:,} rows"
    if mix:
        bar = [(share, fill) for _, share, fill in mix]
        return Card(rule.outcome, [f"{support}: {mix_text(mix)}"], colour, bar)
    spread = f" · ± {number_text(rule.leaf.error, 2)}" if rule.leaf.rows else ""
    return Card(rule.outcome, [support + spread], colour)
