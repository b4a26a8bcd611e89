"""Chooses the positive class, to which thresholds, one-class metrics and monotone columns refer."""

from typing import NamedTuple

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import category_text
from evogrove.components.targets.target import Classes

NAMED = "as named"
_AFFIRMATIVE = ("1", "true", "yes")
_MAX_RARE_SHARE = 0.4


class PositiveClass(NamedTuple):
    """A class's `code`, and the `reason` for the choice. Without a reason, it is only a guess."""

    code: int
    reason: str | None


def positive_class(
    target: Classes, y: np.ndarray | None = None, named: object = None, inherited: object = None
) -> PositiveClass:
    """Choose the class that is `named`, `inherited`, spelt like yes, or clearly rarer in `y`."""
    if named is not None:
        return PositiveClass(target.code_of(named, "positive class"), NAMED)
    if inherited is not None and (code := target.encode(np.array([inherited], object))[0]) >= 0:
        return PositiveClass(int(code), "as in the earlier model")
    if target.width != 2:
        return PositiveClass(1, None)
    is_yes = [category_text(label).casefold() in _AFFIRMATIVE for label in target.labels.tolist()]
    if sum(is_yes) == 1:
        return PositiveClass(is_yes.index(True), "by its name")
    if y is not None:
        counts = np.bincount(y[y >= 0], minlength=2)
        is_beyond_chance = np.ptp(counts) > 2 * np.sqrt(counts.sum())
        if is_beyond_chance and counts.min() <= _MAX_RARE_SHARE * counts.sum():
            return PositiveClass(int(counts.argmin()), "the rarer one")
    return PositiveClass(1, None)


def unknown_positive_class(target: Classes, use: str) -> InputError:
    first, second = target.names
    return InputError(
        f"The positive class, for {use}, could be {first!r} or {second!r}. Name it with "
        "`positive_class`."
    )
