"""What can be said of a tree that has met only rows drawn from its model."""

from collections.abc import Iterator
from dataclasses import dataclass

from evogrove.components.surrogates.assessment.held_out import Assessment
from evogrove.components.surrogates.assessment.standing import Standing


@dataclass(frozen=True)
class DrawnVerdict:
    """An `assessment` on drawn rows. Without `has_counts` of trees, those rest on much less."""

    assessment: Assessment
    has_counts: bool

    @property
    def standing(self) -> Standing:
        """Made-up rows never show that a tree is faithful."""
        return "unfaithful" if self.assessment.standing == "unfaithful" else "unchecked"

    @property
    def sentences(self) -> tuple[str, ...]:
        opening = "This tree was made and measured on made-up rows, drawn from the model itself."
        on_fidelity = (
            f"Its fidelity on them is {self.assessment.fidelity:.3f}; on real rows it is unknown."
        )
        reliance = "Use it to see which columns the model goes by, and rely on no rule yet."
        remedy = "To check it, evaluate the model and then watch it, or explain it with `data`."
        return (opening, reliance, on_fidelity, *self._doubts(), remedy)

    def _doubts(self) -> Iterator[str]:
        if self.standing == "unfaithful":
            yield "It is not faithful to the model even on these rows. Use it only as a sketch."
        if len(self.assessment.per_class) > 2:
            yield (
                "With more than two classes, such a tree is often several points less faithful "
                "than one made from real rows."
            )
        if not self.has_counts:
            yield "The model keeps no counts of its rows, so these may be unlike the real ones."

    def __str__(self) -> str:
        return " ".join(self.sentences)
