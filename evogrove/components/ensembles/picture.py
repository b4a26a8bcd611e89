"""Draws a vote tree as SVG."""

from evogrove.components.drawing.diagram import PALETTE, Card, draw
from evogrove.components.ensembles.tree import Member, Tree, members
from evogrove.components.ensembles.words import name_of


def vote_svg(tree: Tree) -> str:
    return draw(vote_card(tree, with_settings=True), f"Vote tree: {tree}")


def vote_card(tree: Tree, with_settings: bool = False) -> Card:
    names = dict.fromkeys(map(name_of, members(tree)))
    colours = {name: PALETTE[number % len(PALETTE)] for number, name in enumerate(names)}

    def card(node: Tree) -> Card:
        if isinstance(node, Member):
            preprocessing = [f"{node.scaler} scaling"] if node.scaler else []
            if node.processor:
                preprocessing.append(str(node.processor))
            lines = (node.classifier.settings(), preprocessing)
            if node.features:
                preprocessing.append(node.features_text)
            details = [", ".join(parts) for parts in lines if parts and with_settings]
            return Card(name_of(node), details, colours[name_of(node)])
        total = sum(node.child_weights)
        edges = [f"{weight / total:.0%}" if node.weights else "" for weight in node.child_weights]
        details = [f"favours rare classes by {node.balance:g}"] if node.balance else []
        return Card(
            "Average" if node.kind == "soft" else "Majority vote",
            details,
            children=list(zip(edges, map(card, node.children), strict=True)),
        )

    return card(tree)
