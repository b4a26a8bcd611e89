"""One of our ensembles or trees, behind the same interface as anyone's model."""

from collections.abc import Hashable
from dataclasses import replace

import pandas as pd
from mlflow.models import Model as MlflowModel

from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.io.options import ReadOptions
from evogrove.components.reasons.attribution import Attribution
from evogrove.components.tables.glossary import glossary_of, with_glossary
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.predictions import Predictions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.portable.loaded import Loaded
from evogrove.registry.packaging.model_files import Model
from evogrove.registry.packaging.tags import answer_tags


class OwnModel(BlackBox):
    """A model that runs on the installed code. It reads raw cells itself, so nothing is cast."""

    own: Model
    schema: Schema

    def __init__(self, model: Model, day_first: bool | None = None) -> None:
        model = replace(model, schema=model.schema.reading_dates(day_first))
        columns = [column.name for column in model.schema.used]
        kind = "regression" if model.classes is None else "labels"
        loaded = Loaded(
            model.predict, kind, columns, text_columns=sorted(model.schema.text_columns)
        )
        super().__init__(loaded, MlflowModel(metadata=answer_tags(model)), kind)
        self.own, self.schema, self.known_columns = model, model.schema, model.schema.used
        if isinstance(model, Ensemble):
            self.label, self.threshold = model.label, model.threshold
            self.training_rows = (model.schema.embedding(None), model.seen) if model.seen else None
        if isinstance(model, NumberEnsemble):
            self.coverage, self.label_spread = model.intervals.coverage, model.target.scale

    def read_options(self, options: ReadOptions) -> ReadOptions:
        return options_for(self.schema, options)

    def typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.schema.typed(rows)

    def predict_all(self, rows: pd.DataFrame, values_only: bool = False) -> Predictions:
        if isinstance(self.own, Ensemble) and not values_only:
            return self.own.predictions(rows)
        values = self.own.predict(rows)
        if self.own.classes is None:
            return Predictions(values, "regression")
        return Predictions(values, "labels", None if values_only else self.predict_proba(rows))

    def predict_proba(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        if isinstance(self.own, Ensemble):
            return self.own.predictions(rows).probabilities
        classes = self.own.classes
        return (
            None if classes is None else pd.DataFrame(self.own.predict_proba(rows), columns=classes)
        )

    def attribution(
        self, rows: pd.DataFrame, for_class: Hashable, described: Schema | None = None
    ) -> Attribution:
        if not isinstance(own := self.own, Ensemble) or own.background is None:
            return super().attribution(rows, for_class, described)
        if described:
            own = replace(own, schema=with_glossary(own.schema, glossary_of(described)))
        return own.attribution(for_class)

    def _outputs(self, rows: pd.DataFrame) -> Predictions:
        return self.predict_all(rows, values_only=True)


def options_for(schema: Schema, options: ReadOptions) -> ReadOptions:
    """Keep cells as text if the schema parses them, unless the user names the decimal mark."""
    text = schema.text_columns
    if options.decimal:
        text -= {column.name for column in schema.used if column.kind == "number"}
    missing = {*(options.missing or ()), *(mark for c in schema.used for mark in c.missing)}
    needed = frozenset(column.name for column in schema.used)
    return replace(options, text_columns=text, needed=needed, missing=missing)
