"""Compares a model and its tree with the last version that was explained, and with its tree."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError, JobError
from evogrove.components.base.start_from import NONE
from evogrove.components.evaluation.comparison import Comparison, agreeing, compare, shared_target
from evogrove.components.surrogates.assessment.held_out import agreement_by_rule, fidelity_of
from evogrove.components.surrogates.changes import RuleChanges
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.targets.decision import in_prose
from evogrove.components.targets.predictions import Predictions
from evogrove.mlproject.steps.explained_rows import ExplainedRows
from evogrove.registry import lineage, ui_links, versions
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.explanations.attachment import ExplainedVersion
from evogrove.tracking.progress import note, warn


@dataclass(frozen=True)
class AnswersDiff:
    """The comparison of two versions, and their agreement within each rule of the new tree."""

    comparison: Comparison
    remark: str
    by_rule: pd.DataFrame

    @property
    def lines(self) -> list[str]:
        return [f"{self.comparison.summary} {self.remark}", *self.comparison.where]


@dataclass(frozen=True)
class RulesDiff:
    """The rules' `changes`, the `sentences` that sum them up, and a link to the earlier report."""

    changes: RuleChanges
    sentences: list[str]
    link: str | None

    @property
    def lines(self) -> list[str]:
        link = [f"The earlier tree, in the MLflow UI: {self.link}"] if self.link else []
        return [*self.sentences, *link, *self.changes.lines]


@dataclass(frozen=True)
class Predecessor:
    """The last explained version, with what it takes to load it."""

    explained: ExplainedVersion
    env_manager: str
    day_first: bool | None

    def diff(
        self, name: str, tree: Surrogate, rows: ExplainedRows, ours: Predictions
    ) -> AnswersDiff | None:
        """Compare its predictions for the test rows with `ours`, of the model called `name`."""
        (version, summary), test = self.explained, rows.test
        names = (name, f"version {version.version}")
        try:
            other = versions.resolve(versions.version_uri(version))
            with open_black_box(
                other, self.env_manager, summary["model_output"], self.day_first
            ) as box:
                theirs = box.predict_all(
                    test[box.feature_columns(test, rows.target)], values_only=True
                )
            target = shared_target(ours, theirs, names[1])
        except (ValueError, JobError, MlflowException, OSError) as error:
            warn(f"There is no comparison with {names[1]}: {error}")
            return None
        encoded = (target.encode(ours.values), target.encode(theirs.values))
        return AnswersDiff(
            compare(tree.schema, test, target, names, encoded),
            f"Version {version.version} may have trained on them.",
            agreement_by_rule(tree, test, agreeing(target, *encoded)),
        )


def find_earlier(
    previous: ExplainedVersion | None, start_from: str | None, preset: str
) -> lineage.EarlierExplanation | None:
    """Find the explanation to start from: the one that is named, or the `previous` version's."""
    if start_from == NONE or preset == "thesis":
        return None
    if start_from and (named := lineage.earlier_explanation(start_from)):
        return named
    earlier = None
    try:
        earlier = lineage.explanation_of(previous) if previous else None
    except (MlflowException, OSError, InputError) as error:
        warn(f"The previous version's tree cannot be read: {error}")
    if start_from:
        start = f"starts from that of {earlier.title}" if earlier else "starts afresh"
        note(f"{start_from} has no explanation yet, so this one {start}.")
    return earlier


def diff_rules(
    earlier: lineage.EarlierExplanation,
    decision: str | None,
    changes: RuleChanges,
    fidelity: float,
    test: pd.DataFrame,
    answers: np.ndarray,
) -> RulesDiff:
    """Sum up the changes. `answers` are what a perfect tree would say for the `test` rows."""
    sentences, then = [], earlier.decision
    if then and decision and then != decision and earlier.model.classes is not None:
        sentences.append(
            f"The decision has moved: this model {in_prose(decision)}, and {earlier.title} "
            f"{in_prose(then)}."
        )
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
    return RulesDiff(changes, [*sentences, f"{scores}."], link)
