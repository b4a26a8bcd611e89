"""The last stage of a model: from probabilities to a label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.validation import check_share
from evogrove.components.targets.target import most_probable

_WEIGHTS_NAMED = 12


class AsPredicted:
    """Stands in for a `Decision` in a regressor, whose only output is the prediction."""

    positive, plain = -1, True

    def apply(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]


@dataclass(frozen=True)
class Decision:
    """The rule that turns probabilities into a class.

    With a `threshold`, it predicts the `positive` class of two from that probability on. Without
    one, it predicts the most probable class, after multiplying by the `weights` if there are any.
    """

    positive: int = 1
    threshold: float | None = None
    weights: tuple[float, ...] = ()

    @property
    def plain(self) -> bool:
        """Whether it simply predicts the most probable class."""
        return self.threshold is None and not self.weights

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        if self.threshold is not None:
            reached = probabilities[:, self.positive] >= self.threshold
            return np.where(reached, self.positive, 1 - self.positive)
        return most_probable(probabilities * self.weights if self.weights else probabilities)

    def at(self, threshold: float | None, names: Sequence[str]) -> "Decision":
        """Replace the rule by a caller's threshold, if one is given."""
        if threshold is None:
            return self
        check_share("threshold", threshold)
        if len(names) != 2:
            raise InputError(
                f"A threshold needs two classes, and there are {len(names)}: {quoted_list(names)}. "
                "Leave it out; `costs` can favour a class among many."
            )
        return replace(self, threshold=float(threshold), weights=())

    def words(self, names: Sequence[str], measure: str = "probability") -> str:
        """Describe the decision as a phrase, such as 'says yes from a probability of 0.17'."""
        if self.threshold is not None:
            number = np.format_float_positional(self.threshold, trim="-")
            return f"says {names[self.positive]} from a {measure} of {number}"
        if not self.weights:
            return f"says the class with the highest {measure}"
        favoured = sorted(zip(self.weights, names, strict=True), reverse=True)
        factors = [f"{name} × {weight:g}" for weight, name in favoured if weight != 1]
        rest = len(factors) - _WEIGHTS_NAMED
        return (
            f"says the class with the highest {measure} after weighing "
            + ", ".join(factors[:_WEIGHTS_NAMED])
            + (f" and {rest} more" if rest > 0 else "")
        )


def in_prose(words: str) -> str:
    """Reword a decision's `words` for a sentence. Tags store them, so they cannot change."""
    words = re.sub(
        r"(?s)^(says .*) from a (\w[\w ]*) of ([\d.]+)$", r"\1 if its \2 is \3 or more", words
    )
    return re.sub("^says ", "predicts ", words)
