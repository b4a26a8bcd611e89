"""A vote tree as SVG."""

from evogrove.components.diagram import PALETTE, Box, draw
from evogrove.components.ensembles.tree import Member, Tree, members


def vote_svg(tree: Tree) -> str:
    titles = dict.fromkeys(member.classifier.title for member in members(tree))
    colours = {title: PALETTE[number % len(PALETTE)] for number, title in enumerate(titles)}

    def box(node: Tree) -> Box:
        if isinstance(node, Member):
            before = [f"{node.scaler} scaling"] * bool(node.scaler) + [str(node.processor)] * bool(
                node.processor
            )
            details = [", ".join(parts) for parts in (node.classifier.settings(), before) if parts]
            return Box(node.classifier.title, details, colours[node.classifier.title])
        total = sum(node.child_weights)
        edges = [f"{weight / total:.0%}" if node.weights else "" for weight in node.child_weights]
        details = [f"favours rare classes by {node.balance:g}"] if node.balance else []
        return Box(
            f"{node.kind.capitalize()} vote",
            details,
            children=list(zip(edges, map(box, node.children), strict=True)),
        )

    return draw(box(tree), f"Vote tree: {tree}")
