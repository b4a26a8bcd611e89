"""What a model remembers about its label, so that it is judged as it was trained."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from evogrove.components.tables.parsing.spelling import Spelling


@dataclass(frozen=True)
class Label:
    """How a model's label was read and scored in its search.

    Attributes
    ----------
    name
        The label's column, if it had a name.
    spelling
        How its numbers were written, if it is a regressor's.
    metric
        The metric as the user named it, or "" if that is unknown. It is None for a scorer object,
        which cannot be stored.
    costs, positive_class
        The search's settings, with the classes as text.
    weighted, weight_column
        Whether the rows had weights, and their column if it had a name.
    """

    name: str | None = None
    spelling: Spelling | None = None
    metric: str | None = ""
    costs: dict[str, float] | None = None
    positive_class: str | None = None
    weighted: bool = False
    weight_column: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Label":
        spelling = stored["spelling"] and Spelling.from_list(stored["spelling"])
        return replace(cls(**stored), spelling=spelling)
