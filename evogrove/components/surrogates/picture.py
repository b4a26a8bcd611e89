"""Draws a surrogate tree as SVG."""

from collections.abc import Iterator, Sequence

import numpy as np

from evogrove.components.base.number_text import number_text, percent_text
from evogrove.components.drawing.diagram import Card, class_colours, draw
from evogrove.components.surrogates.assessment.tables import TrueRate
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import (
    Turn,
    known_columns,
    merged_condition,
    points,
    rules,
    score_names,
    value_text,
)
from evogrove.components.surrogates.tree import Below, EachCategory, Leaf, Tree, leaves
from evogrove.components.tables.expressions import Same, WeightedSum
from evogrove.components.tables.schema import Schema

_MIN_LABELLED_ROWS = 5


def surrogate_svg(
    surrogate: Surrogate, weak: Sequence[bool] = (), truth: Sequence[TrueRate] = ()
) -> str:
    cards = iter(leaf_cards(surrogate, weak, truth))
    return draw(tree_card(surrogate.tree, surrogate.schema, cards), "Decision tree")


def leaf_cards(
    surrogate: Surrogate, weak: Sequence[bool] = (), truth: Sequence[TrueRate] = ()
) -> list[Card]:
    """Describe each leaf by the real rows that it was fitted on.

    If they are known, `weak` marks the leaves not to rely on, and `truth` gives the true rate of
    each leaf's class, or the true mean, on held-out rows.
    """
    target, cards = surrogate.target, []
    colours = class_colours(target.width)
    codes = target.strata(target.encode(surrogate.leaf_predictions))
    has_rows = any(leaf.rows for leaf in leaves(surrogate.tree))  # it may have met no real ones
    for position, rule in enumerate(rules(surrogate)):
        leaf, card = rule.leaf, Card(rule.outcome, colour=colours[codes[position]])
        details = [f"rule {rule.number}", *[f"{leaf.rows:,} rows"] * has_rows]
        if leaf.rows and surrogate.classes is None:
            details.append(f"the model typically differs by {number_text(leaf.error, 2)}")
        elif leaf.rows:
            shares = surrogate.leaf_probabilities[position]
            share = percent_text(shares[codes[position]])
            details.append(f"the model predicts {value_text(rule.prediction)} for {share}")
            order = np.argsort(-shares, kind="stable")
            card.bar = [(shares[code], colours[code]) for code in order if shares[code]]
        card.details = [" · ".join(details[:2]), *details[2:]]
        if truth and truth[position].rows >= _MIN_LABELLED_ROWS:
            card.details = [*card.details, _truth_text(surrogate, rule.prediction, truth[position])]
        if len(weak) and weak[position]:
            card.warning = "weak: do not rely on it"
        cards.append(card)
    return cards


def _truth_text(surrogate: Surrogate, prediction: object, truth: TrueRate) -> str:
    rows = f"{truth.rows:,} held-out rows"
    if surrogate.classes is None and not surrogate.subject.is_probability:
        return f"{rows}: their true mean is {number_text(truth.value, 4)}"
    label = surrogate.subject.of_class if surrogate.subject.is_probability else prediction
    return f"{rows}: {percent_text(truth.value)} truly are {value_text(label)}"


def tree_card(
    tree: Tree, schema: Schema, at_leaves: Iterator[Card], all_gaps: bool = False
) -> Card:
    """Return the diagram of a tree, with the given cards at its leaves in order.

    With `all_gaps`, a split says where a missing value goes even if training had none.
    """
    scores = score_names(tree)

    def card(node: Tree, path: tuple[Turn, ...] = ()) -> Card:
        if isinstance(node, Leaf):
            return next(at_leaves)
        test = node.test
        children = [card(child, (*path, (test, n))) for n, child in enumerate(node.children)]
        if isinstance(test, EachCategory):
            feature = schema.features[test.feature]
            return Card(feature.name, children=list(zip(feature.categories, children, strict=True)))
        expression = test.expression if isinstance(test, Below) else None
        # The question is the condition of branch 0, except that "a = b" reads better than "a ≠ b".
        yes = 1 if isinstance(expression, Same) else 0
        question = merged_condition([(test, yes)], schema, scores, known_columns(path, schema))
        lines = []
        if isinstance(expression, WeightedSum):
            lines = [f"{amount} {term}" for term, amount in points(expression, schema)]
        if all_gaps and question.asks == "value" and not question.or_missing:
            lines.append(f"if missing: {'yes' if test.missing == yes else 'no'}")
        branches = [("yes", children[yes]), ("no", children[1 - yes])]
        return Card(question.text, lines, children=branches)

    return card(tree)
