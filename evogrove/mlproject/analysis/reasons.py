"""Reasons, counterfactuals and the columns' effects, for our ensembles and for other models."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.reasons.any_model import attribution_of, counterfactuals_of
from evogrove.components.reasons.attribution import Attribution
from evogrove.components.reasons.counterfactuals import Aim, Counterfactuals
from evogrove.components.reasons.dependence import (
    USUAL_QUERIES,
    Dependence,
    dependences,
    top_columns,
)
from evogrove.components.reasons.importance import Importance, mean_contributions
from evogrove.components.reasons.wording import reasons_table
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.glossary import Glossary, glossary_of, read_glossary, with_glossary
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.predictions import Predictions
from evogrove.mlproject.flags import PredictFlags
from evogrove.mlproject.inputs.reading import options_for
from evogrove.registry import lineage
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations.data_sources import (
    DATA_TAG,
    find_rows,
    model_setting,
    reference_rows_of,
)
from evogrove.registry.explanations.errors import NeedsDataError
from evogrove.registry.packaging.mlflow_model import POSITIVE_TAG
from evogrove.registry.versions import ModelReference
from evogrove.tracking.progress import note, say

_PROBED_ROWS = 2000
_DEPENDENCE_SHARE = 0.2
"""The share of the queries left that go to the columns' directions, and not their importance."""


@dataclass(frozen=True, eq=False)
class RowExplainer:
    """Gives `predict` its reasons and counterfactuals. `sample` are the first rows to be scored.

    A row is compared with the rows on record for the model. Those being scored will not do, since
    its reasons would then depend on its file. `decide` is the job's own threshold, if it has one.
    """

    box: BlackBox
    reference: ModelReference
    flags: PredictFlags
    sample: pd.DataFrame
    features: list[str]
    decide: Callable[[pd.DataFrame], np.ndarray] | None

    def columns(self, rows: pd.DataFrame, answers: np.ndarray) -> list[pd.DataFrame]:
        flags, rows, tables = self.flags, self.box.typed(rows), []
        if flags.reasons:
            attribution, of_classes = self._attribution, self.box.kind != "regression"
            supporting = answers if flags.supporting else None
            tables.append(reasons_table(attribution, rows, flags.reasons, of_classes, supporting))
        if flags.counterfactuals:
            tables.append(self._counterfactuals.table(rows, flags.counterfactuals))
        return tables

    @cached_property
    def _own(self) -> Ensemble | None:
        """The model with this job's glossary, if it is our ensemble and has its typical rows."""
        own = self.box.own
        if not isinstance(own, Ensemble) or own.background is None or self.flags.background:
            return None
        return replace(own, schema=with_glossary(own.schema, self._glossary))

    @cached_property
    def _attribution(self) -> Attribution:
        for_class = self.flags.positive_class
        attribution = (
            self._own.attribution(for_class) if self._own else self._against_rows(for_class)
        )
        if self.box.kind != "regression":
            rows = self.box.typed(self.sample[self.features].head(_PROBED_ROWS))
            subjects = set(attribution.subject(rows).tolist())
            is_fixed = (
                for_class is not None or attribution.score(attribution.features(rows)).shape[1] == 2
            )
            about = repr(subjects.pop()) if is_fixed else "the class that the row gets"
            about = "the row's answer" if self.flags.supporting else about
            say(f"A positive contribution speaks for {about}, and a negative one against it.")
        return attribution

    def _against_rows(self, for_class: str | None) -> Attribution:
        box, rows = self.box, self._rows
        score = box.scoring(rows.head(_PROBED_ROWS))
        sample = score(rows.head(_PROBED_ROWS))
        if box.kind == "regression" and for_class is not None:
            raise InputError(
                "This model predicts numbers, not classes. Leave out `positive_class`."
            )
        if sample.dtypes.iloc[0].kind == "b":
            say("This model gives no probabilities, so the score is 1 for its answer and else 0.")
        if for_class is None and sample.shape[1] == 2:
            for_class = box.tags.get(POSITIVE_TAG)
        return attribution_of(score, rows, for_class, box.predict, self._schema)

    @cached_property
    def _counterfactuals(self) -> Counterfactuals:
        flags, own = self.flags, self._own
        aim = Aim(flags.for_class, flags.at_least, flags.at_most)
        if own and not self.decide and (own.domain or not self._has_rows()):
            return own.counterfactuals(flags.changeable, aim)

        def ask(rows: pd.DataFrame) -> Predictions:
            predictions = self.box.predictions(rows, values_only=self.box.kind == "regression")
            if self.decide is None:
                return predictions
            return replace(predictions, values=self.decide(predictions.probabilities))

        return counterfactuals_of(ask, self._rows, self._schema, flags.changeable, aim)

    def _has_rows(self) -> bool:
        """Whether rows are on record, which show a model's values better than its background."""
        try:
            return not self._rows.empty
        except InputError:
            return False

    @cached_property
    def _explanation(self) -> lineage.EarlierExplanation | None:
        return lineage.attached_explanation(self.reference)

    @cached_property
    def _glossary(self) -> Glossary:
        """The job's glossary, or else the model's, or else that of the model's explanation."""
        own = self.box.own.schema.columns if self.box.own else ()
        if self.flags.glossary:
            known = dict.fromkeys([*self.sample.columns, *(column.name for column in own)])
            return read_glossary(self.flags.glossary, list(known))
        if stored := glossary_of(Schema(own)):
            return stored
        return glossary_of(self._explanation.model.schema) if self._explanation else {}

    @cached_property
    def _schema(self) -> Schema:
        """Describe the typical rows' columns, with the kinds that the model is known to read."""
        known = [c for c in self.box.known_columns if c.name in self.features]
        schema = infer_schema(self._rows, [c.name for c in known if c.kind == "category"])
        return with_glossary(schema.plain, self._glossary)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """The typical rows, with the columns named and ordered as in the file that is scored."""
        box, flags, reference = self.box, self.flags, self.reference
        try:
            source = find_rows(reference, flags.background, None)
        except NeedsDataError as error:
            summary = self._explanation.summary if self._explanation else {}
            if not (kept := reference_rows_of(summary.get("run_id"))):
                raise InputError(
                    f"Reasons compare a row with typical rows, and none were found for "
                    f"{reference.uri}. Pass `background` with a file of them, such as its training "
                    f"rows, or set the tag {DATA_TAG} to one."
                ) from error
            source = replace(kept, kind="explanation")
        found = source.read(options_for(box, flags))
        target = flags.target or model_setting(reference, "evogrove.target") or found.target
        target = "" if source.kind == "explanation" else target
        rows = box.typed(found.rows)[box.feature_columns(found.rows, target)]
        if rows.empty:
            raise InputError(f"There are no rows in {source.description}. Pass `background`.")
        say(f"Each row is compared with typical rows of {source.description}.")
        if set(rows) == set(self.features):
            return rows[self.features]
        if rows.shape[1] != len(self.features):
            raise InputError(
                f"The model reads {len(self.features)} columns of `data`, and {rows.shape[1]} of "
                "the typical rows. Pass `background` with the same columns."
            )
        return rows.set_axis(self.features, axis="columns")


def model_attribution(
    box: BlackBox, rows: pd.DataFrame, for_class: Hashable, described: Schema | None = None
) -> Attribution:
    """Compare with the model's own typical rows, or else with `rows`.

    `described` is a schema of the rows, whose glossary is used.
    """
    if isinstance(own := box.own, Ensemble) and own.background is not None:
        if described:
            own = replace(own, schema=with_glossary(own.schema, glossary_of(described)))
        return own.attribution(for_class)
    score = box.scoring(rows.head(_PROBED_ROWS))
    if for_class not in score(rows.head(_PROBED_ROWS)).columns:
        for_class = None
    return attribution_of(score, rows, for_class, box.predict, described)


def column_effects(
    box: BlackBox, rows: pd.DataFrame, tree: Surrogate, queries: int | None
) -> tuple[Importance | None, list[Dependence]]:
    """Measure how much the columns matter, and which way the top ones act, for a tree's report.

    A foreign model gets at most `queries` made-up rows.
    """
    attribution = model_attribution(box, rows, tree.subject.of_class, tree.schema)
    queries = None if attribution.schema else queries
    for_directions = queries and min(int(_DEPENDENCE_SHARE * queries), USUAL_QUERIES)
    importance = mean_contributions(attribution, rows, queries and queries - (for_directions or 0))
    if importance:
        columns = top_columns(attribution, importance)
        return importance, dependences(attribution, rows, columns, for_directions)
    if queries is not None:
        note("`query_budget` leaves too few rows to measure the columns' importance.")
    in_tree = dict.fromkeys(tree.schema.features[n].column for n in tree.used_features)
    return None, dependences(attribution, rows, in_tree, queries)
