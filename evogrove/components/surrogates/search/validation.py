"""Judges a search's trees on rows that it did not see, and drops formulas that do not pay."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from evogrove.components.base import bootstrap
from evogrove.components.surrogates.assessment.fidelity import Fidelity, measure, of_majority
from evogrove.components.surrogates.labelled_rows import LabelledRows, predictions
from evogrove.components.surrogates.tree import Tree, complexity, has_formula

_ERRORS_CUT = 1 / 3
_LEAST_GAIN = 0.025
_RIVAL_SIZE = 2


class Judged(NamedTuple):
    tree: Tree
    complexity: float
    given: np.ndarray
    fidelity: Fidelity
    beats_majority: bool


def validate(trees: Iterable[Tree], rows: LabelledRows, costs: Sequence[float]) -> list[Judged]:
    majority, judged = of_majority(rows.target, rows.y, rows.weight), []
    one_answer = len(np.unique(rows.y)) == 1
    for tree in dict.fromkeys(trees):
        given = predictions(tree, rows.X, rows.target)
        fidelity = measure(rows.target, rows.y, given, rows.weight)
        beats = one_answer or fidelity.beats(majority)
        judged.append(Judged(tree, complexity(tree, costs), given, fidelity, beats))
    plain = [each for each in judged if not has_formula(each.tree)]
    return plain + [each for each in judged if has_formula(each.tree) and _pays(each, plain, rows)]


def _pays(formula: Judged, plain: list[Judged], rows: LabelledRows) -> bool:
    """A formula is harder to read than its complexity says, so it faces larger plain trees."""
    rivals = [each for each in plain if each.complexity < _RIVAL_SIZE * formula.complexity]
    rival = max(rivals, key=lambda each: each.fidelity.merit)
    needed = max(_LEAST_GAIN, _ERRORS_CUT * (1 - rival.fidelity.merit))
    if formula.fidelity.merit - rival.fidelity.merit < needed:
        return False

    def gain(drawn: np.ndarray) -> float:
        ours, theirs = (
            measure(rows.target, rows.y[drawn], each.given[drawn], rows.weight[drawn]).merit
            for each in (formula, rival)
        )
        return ours - theirs

    return bootstrap.interval(gain, len(rows.y))[0] > 0
