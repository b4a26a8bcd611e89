"""A surrogate tree as SVG."""

import numpy as np

from evogrove.components.diagram import PALETTE, Box, class_colours, draw
from evogrove.components.surrogates.expressions import Same
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Below, EachCategory, Leaf, Tree
from evogrove.components.surrogates.wording import conditions, rules, value_text

_CLASSES_NAMED = 3


def surrogate_svg(surrogate: Surrogate) -> str:
    schema, classes, remaining = surrogate.schema, surrogate.classes, iter(rules(surrogate))
    colours = class_colours(surrogate.leaf_values.sum(axis=0).tolist())

    def leaf_box(leaf: Leaf) -> Box:
        rule = next(remaining)
        support = f"rule {rule.number} · {leaf.rows:,} rows"
        if classes is None:
            return Box(f"{rule.prediction:.4g}", [f"{support} · ± {leaf.error:.2g}"], PALETTE[0])
        shares = np.array(leaf.value) / sum(leaf.value)
        order = [code for code in np.argsort(-shares, kind="stable") if shares[code] >= 0.005]
        mix = ", ".join(
            f"{shares[code]:.0%} {_short(value_text(classes[code]))}"
            for code in order[:_CLASSES_NAMED]
        )
        bar = [(shares[code], colours[code]) for code in order]
        return Box(value_text(rule.prediction), [mix, support], colours[int(shares.argmax())], bar)

    def box(node: Tree) -> Box:
        if isinstance(node, Leaf):
            return leaf_box(node)
        test, children = node.test, [box(child) for child in node.children]
        if isinstance(test, EachCategory):
            feature = schema.features[test.feature]
            return Box(feature.name, children=list(zip(feature.categories, children, strict=True)))
        yes = int(isinstance(test, Below) and isinstance(test.expression, Same))
        [question] = conditions([(test, yes)], schema)
        if question.startswith("(") and question.endswith(" or missing)"):
            question = question[1:-1]
        return Box(question, children=[("yes", children[yes]), ("no", children[1 - yes])])

    return draw(box(surrogate.tree), "Decision tree")


def _short(name: str) -> str:
    return name if len(name) <= 18 else name[:17] + "…"
