"""What a model remembers about its label, so that it is judged as it was trained."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from evogrove.components.tables.parsing.spelling import Spelling


@dataclass(frozen=True)
class ScoreSummary:
    """A model's scores on so many `rows`.

    `measures` has each one's value and the ends of its interval, and `classes` each class's rates.
    `expected` has the scores that the model's probabilities foretold for these rows.
    """

    rows: int
    measures: dict[str, list[float]]
    classes: dict[str, dict[str, float]]
    expected: dict[str, float] = field(default_factory=dict)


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
    group_column, time_column
        The columns that said whose a row is and when it happened, if any did.
    test_scores
        The model's scores on the rows that its job held out.
    """

    name: str | None = None
    spelling: Spelling | None = None
    metric: str | None = ""
    costs: dict[str, float] | None = None
    positive_class: str | None = None
    weighted: bool = False
    weight_column: str | None = None
    group_column: str | None = None
    test_scores: ScoreSummary | None = None
    time_column: str | None = None

    def to_dict(self) -> dict[str, Any]:
        # JSON has no NaN or infinity, so they are stored as text.
        stored: dict[str, Any] = json.loads(json.dumps(asdict(self)), parse_constant=str)
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Label":
        spelling = stored["spelling"] and Spelling.from_list(stored["spelling"])
        scores = stored.get("test_scores")
        if scores:
            scores = ScoreSummary(
                scores["rows"],
                {name: list(map(float, ends)) for name, ends in scores["measures"].items()},
                {
                    c: {k: float(v) for k, v in rates.items()}
                    for c, rates in scores["classes"].items()
                },
                scores.get("expected", {}),
            )
        return replace(cls(**stored), spelling=spelling, test_scores=scores)
