"""Among soft votes that the rows cannot tell apart, finds one that is cheap to serve."""

import numpy as np

from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.tree import Member, Tree, Vote, members, without

_TOLERANCE = 0.003
"""The share by which the vote's squared error on the validation rows may rise, in all."""
_WORTH_SAVING, _LEAST_MB = 0.1, 0.01
"""A member stays unless it takes this share of the vote's size, and this much."""


def cheapest_alike(tree: Tree, evaluator: Evaluator) -> Tree:
    """Drop the members that cost most for what they add, while the vote stays as good.

    A member's cost is its stored size. Its time follows that, but would differ from run to run.
    """
    if not isinstance(tree, Vote) or tree.kind != "soft" or not evaluator.is_cached(tree):
        return tree

    def cost(member: Member) -> float:
        return float(f"{evaluator.cache[member].footprint.size_mb:.2g}")

    def errors(vote: Tree) -> np.ndarray:
        outputs = evaluator.combiner.probabilities(vote)
        squared = evaluator.rows.loss(outputs)
        if (
            not (metric := evaluator.metric).needs_probabilities
            and evaluator.goal.minimises_squared_error
        ):
            return np.array([squared])
        shortfall = metric.best_possible - evaluator.score_probabilities(outputs)
        return np.array([squared, shortfall if np.isfinite(shortfall) else squared])

    most = errors(tree) * (1 + _TOLERANCE)
    while len(kept := members(tree)) > 1:
        least_saving = max(_LEAST_MB, _WORTH_SAVING * sum(map(cost, kept)))
        by_cost = sorted((m for m in kept if cost(m) > least_saving), key=cost, reverse=True)
        smaller = (without(tree, [member]) for member in by_cost)
        if not (found := next((v for v in smaller if v and (errors(v) <= most).all()), None)):
            break
        tree = found
    return tree
