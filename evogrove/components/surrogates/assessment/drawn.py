"""What can be said of a tree that has met only rows drawn from its model."""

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
        return "unfaithful" if self.is_doubtful else "unchecked"

    @property
    def is_doubtful(self) -> bool:
        return self.assessment.standing == "unfaithful"

    @property
    def sentences(self) -> tuple[str, ...]:
        opening = "This tree was made and measured on made-up rows, drawn from the model itself."
        on_fidelity = (
            f"Its fidelity on them is {self.assessment.fidelity:.3f}; on real rows it is unknown."
        )
        doubt = (
            "It is not faithful to the model even on these rows, and such trees lose the most on "
            "real ones. Use it only as a rough sketch."
        )
        basis = "The model keeps no counts of its rows, so these may be unlike the real ones."
        remedy = "To check it, run `evaluate` and then `watch`, or explain the model with `data`."
        findings = [doubt] * self.is_doubtful + [basis] * (not self.has_counts)
        return (opening, on_fidelity, *findings, remedy)

    def __str__(self) -> str:
        return " ".join(self.sentences)
