"""How an explanation follows on from the earlier one: whether the decision and the rules moved."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError
from evogrove.components.base.start_from import NONE
from evogrove.components.surrogates.assessment.held_out import fidelity_of
from evogrove.components.surrogates.changes import RuleChanges
from evogrove.registry import lineage, ui_links
from evogrove.registry.versions import ModelReference
from evogrove.tracking.progress import note, warn


@dataclass(frozen=True)
class Succession:
    """The rules' `changes`, the `sentences` that sum them up, and a link to the earlier report."""

    changes: RuleChanges
    sentences: list[str]
    link: str | None

    @property
    def text(self) -> str:
        link = [f"The earlier tree, in the MLflow UI: {self.link}"] if self.link else []
        return "".join(f"{line}\n" for line in [*self.sentences, *link, *self.changes.lines])


def find_earlier(
    reference: ModelReference, start_from: str | None, preset: str
) -> lineage.EarlierExplanation | None:
    """Find the explanation to start from: the one that is named, or the previous version's."""
    if start_from == NONE or preset == "thesis":
        return None
    if start_from and (named := lineage.earlier_explanation(start_from)):
        return named
    previous = None
    try:
        previous = lineage.previous_explanation(reference)
    except (MlflowException, OSError, InputError) as error:
        warn(f"The previous version's tree cannot be read: {error}")
    if start_from:
        start = f"starts from that of {previous.title}" if previous else "starts afresh"
        note(f"{start_from} has no explanation yet, so this one {start}.")
    return previous


def succession(
    earlier: lineage.EarlierExplanation,
    reference: ModelReference,
    changes: RuleChanges,
    fidelity: float,
    test: pd.DataFrame,
    answers: np.ndarray,
) -> Succession:
    """Sum up the changes. `answers` are what a perfect tree would say for the `test` rows."""
    sentences = []
    then, now = earlier.decision, lineage.decision_of(reference)
    if then and now and then != now and earlier.model.classes is not None:
        sentences.append(f"The decision has moved: this model {now}, and {earlier.title} {then}.")
    sentences.append(f"Since the explanation of {earlier.title}, {changes.summary}.")
    scores = f"On these held-out rows, this tree's fidelity is {fidelity:.3f}"
    with suppress(InputError):  # the rows lack one of the earlier tree's columns
        if not changes.unchanged:
            scores += f", and the earlier tree's is {fidelity_of(earlier.model, test, answers):.3f}"
    if "fidelity" in earlier.summary:
        scores += f"; the earlier tree had {earlier.summary['fidelity']:.3f} for its own model"
    link = None
    with suppress(KeyError, MlflowException):  # its run is unknown, or is in another store
        link = ui_links.report_page(earlier.summary["run_id"])
    return Succession(changes, [*sentences, f"{scores}."], link)
