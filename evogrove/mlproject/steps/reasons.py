"""Reasons and counterfactuals for the rows that `predict` scores, with any model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.io.options import ReadOptions
from evogrove.components.reasons.any_model import attribution_of, counterfactuals_of
from evogrove.components.reasons.attribution import Attribution
from evogrove.components.reasons.counterfactuals import Aim, Counterfactuals
from evogrove.components.reasons.wording import reasons_table
from evogrove.components.tables.glossary import Glossary, glossary_of, read_glossary, with_glossary
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes
from evogrove.mlproject.steps.fitting_rows import RowFinder
from evogrove.registry import lineage
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations.data_sources import (
    DATA_TAG,
    find_rows,
    model_setting,
    reference_rows_of,
)
from evogrove.registry.explanations.errors import NeedsDataError
from evogrove.registry.sources import Source
from evogrove.registry.versions import ModelReference
from evogrove.tracking.progress import say

_PROBED_ROWS = 2000


@dataclass(frozen=True)
class Wanted:
    """The reasons and counterfactuals that the user asks for. The fields are `predict`'s flags."""

    reasons: int | None
    reasons_for: str | None
    supporting: bool
    positive_class: str | None
    counterfactuals: int | None
    changeable: str | None
    for_class: str | None
    at_least: float | None
    at_most: float | None
    glossary: str | None
    background: Source | None
    target: str | None


@dataclass(frozen=True, eq=False)
class RowExplainer:
    """Gives `predict` its reasons and counterfactuals. `sample` are the first rows to be scored.

    A row is compared with the rows on record for the model. Those being scored will not do, since
    its reasons would then depend on its file. `decide` is the job's own threshold, if it has one.
    """

    box: BlackBox
    reference: ModelReference
    wanted: Wanted
    options: ReadOptions
    sample: pd.DataFrame
    features: list[str]
    decide: Callable[[pd.DataFrame], np.ndarray] | None

    @property
    def is_wanted(self) -> bool:
        return bool(self.wanted.reasons or self.wanted.counterfactuals)

    def columns(self, rows: pd.DataFrame, answers: np.ndarray) -> list[pd.DataFrame]:
        wanted, tables = self.wanted, []
        rows = self.box.typed(rows) if self.is_wanted else rows
        if wanted.reasons:
            attribution, of_classes = self._attribution, self.box.kind != "regression"
            chosen = np.flatnonzero(self._get_reasons(answers))
            asked = chosen if len(chosen) else [0]  # one row gives the columns their types
            supporting = answers[asked] if wanted.supporting else None
            table = reasons_table(
                attribution, rows.iloc[asked], wanted.reasons, of_classes, supporting
            )
            if len(chosen) < len(rows):
                table = table.astype({"explained_class": object}).head(len(chosen))
            tables.append(table.reindex(rows.index))
        if wanted.counterfactuals:
            tables.append(self._counterfactuals.table(rows, wanted.counterfactuals))
        return tables

    def _get_reasons(self, answers: np.ndarray) -> np.ndarray:
        """Mark the rows whose answer is the class `reasons_for`."""
        if self.wanted.reasons_for is None:
            return np.ones(len(answers), bool)
        return np.asarray(Classes(np.array([self._class_with_reasons])).encode(answers) == 0)

    @cached_property
    def _class_with_reasons(self) -> object:
        if self.box.kind == "regression":
            raise InputError("This model predicts numbers, not classes. Leave out `reasons_for`.")
        found = self.box.predict_all(self.sample[self.features].head(_PROBED_ROWS))
        known = Classes(np.array(found.classes, object))
        if found.probabilities is None:  # it may have classes that these rows do not show
            known = known.extended([self.wanted.reasons_for])
        return known.labels[known.code_of(self.wanted.reasons_for, "class")]

    @cached_property
    def _own(self) -> Ensemble | None:
        """The model with this job's glossary, if it is our ensemble and has its typical rows."""
        own = self.box.own
        if (
            not isinstance(own, Ensemble)
            or own.background is None
            or self.wanted.background is not None
        ):
            return None
        return replace(own, schema=with_glossary(own.schema, self._glossary))

    @cached_property
    def _attribution(self) -> Attribution:
        for_class = self.wanted.positive_class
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
            about = "the row's answer" if self.wanted.supporting else about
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
            for_class = box.positive_class
        return attribution_of(score, rows, for_class, box.predict, self._schema)

    @cached_property
    def _counterfactuals(self) -> Counterfactuals:
        wanted, own = self.wanted, self._own
        aim = Aim(wanted.for_class, wanted.at_least, wanted.at_most)
        if own and not self.decide and (own.domain or not self._has_rows()):
            return own.counterfactuals(wanted.changeable, aim)

        def ask(rows: pd.DataFrame) -> Predictions:
            predictions = self.box.predict_all(rows, values_only=self.box.kind == "regression")
            if self.decide is None:
                return predictions
            return replace(predictions, values=self.decide(predictions.probabilities))

        return counterfactuals_of(ask, self._rows, self._schema, wanted.changeable, aim)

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
        own = self.box.schema.columns if self.box.schema else ()
        if self.wanted.glossary:
            known = dict.fromkeys([*self.sample.columns, *(column.name for column in own)])
            return read_glossary(self.wanted.glossary, list(known))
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
        box, wanted, reference = self.box, self.wanted, self.reference
        target = wanted.target or model_setting(reference, "evogrove.target")
        try:
            if wanted.background is None:
                source = RowFinder(reference, box, self.options, target).on_record()
            else:
                source = find_rows(reference, wanted.background, None)
        except NeedsDataError as error:
            summary = self._explanation.summary if self._explanation else {}
            if not (kept := reference_rows_of(summary.get("run_id"))):
                raise InputError(
                    f"Reasons compare a row with typical rows, and none were found for "
                    f"{reference.uri}. Pass `background` with a file of them, such as its training "
                    f"rows, or set the tag {DATA_TAG} to one."
                ) from error
            source = replace(kept, kind="explanation")
        found = source.read(self.options)
        target = target or found.target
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
