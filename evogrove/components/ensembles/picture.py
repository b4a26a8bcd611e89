"""Draws a vote tree as SVG."""

from evogrove.components.drawing.diagram import PALETTE, Card, draw
from evogrove.components.ensembles.tree import Member, Tree, members


def vote_svg(tree: Tree) -> str:
    return draw(vote_card(tree), f"Vote tree: {tree}")


def vote_card(tree: Tree) -> Card:
    titles = dict.fromkeys(member.classifier.title for member in members(tree))
    colours = {title: PALETTE[number % len(PALETTE)] for number, title in enumerate(titles)}

    def card(node: Tree) -> Card:
        if isinstance(node, Member):
            preprocessing = [f"{node.scaler} scaling"] if node.scaler else []
            if node.processor:
                preprocessing.append(str(node.processor))
            lines = (node.classifier.settings(), preprocessing)
            if node.features:
                preprocessing.append(node.features_text)
            details = [", ".join(parts) for parts in lines if parts]
            return Card(node.classifier.title, details, colours[node.classifier.title])
        total = sum(node.child_weights)
        edges = [f"{weight / total:.0%}" if node.weights else "" for weight in node.child_weights]
        details = [f"favours rare classes by {node.balance:g}"] if node.balance else []
        return Card(
            f"{node.kind.capitalize()} vote",
            details,
            children=list(zip(edges, map(card, node.children), strict=True)),
        )

    return card(tree)
