"""Finds the rows that a model is explained on, and which of their columns it reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import quoted_list
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import checked_columns
from evogrove.components.tables.splitting import hold_out
from evogrove.mlproject.flags import ExplainFlags
from evogrove.mlproject.inputs.reading import options_for, read_test_data
from evogrove.registry import versions
from evogrove.registry.black_boxes import signatures
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import RowSource, find_rows
from evogrove.registry.explanations.errors import NeedsDataError, ObstacleError
from evogrove.tracking.progress import note, warn

_MIN_ROWS = 10
_WITHHELD_NAMED = 6


@dataclass(frozen=True)
class ExplainedRows:
    """`train` and `test` have all the data's columns; `features` are those that the model reads."""

    train: pd.DataFrame
    test: pd.DataFrame
    features: list[str]
    target: str | None
    source: RowSource
    may_have_trained: bool

    @property
    def notes(self) -> list[str]:
        seen = (
            "The model may have trained on them, which distorts fidelity; `test_data` settles that."
            if self.may_have_trained
            else "Neither model trained on the held-out ones."
        )
        return [f"The rows come from {self.source.description}.", seen]


def locate_rows(
    reference: versions.ModelReference, data: str | None, data_map: str | None
) -> RowSource:
    signatures.check_tabular(reference.metadata.get_input_schema())
    return find_rows(reference, data, data_map)


@contextmanager
def recording_obstacles(reference: versions.ModelReference) -> Iterator[None]:
    """Say on the version why it has no explanation."""
    try:
        yield
    except ObstacleError as obstacle:
        if reference.version:
            attachment.Attachment(reference.version).set_unless_done(obstacle.status, str(obstacle))
        raise


def load_rows(
    source: RowSource, box: BlackBox, flags: ExplainFlags, tagged_target: str | None
) -> ExplainedRows:
    options = options_for(box, flags)
    found = source.read(options)
    if len(found.rows) < _MIN_ROWS:
        raise NeedsDataError(
            f"There are only {len(found.rows)} rows in {source.description}. Give at "
            f"least {_MIN_ROWS}."
        )
    target = flags.target or tagged_target or found.target
    if target and not box.names_its_columns:
        checked_columns([target], found.rows.columns)
    features = box.feature_columns(found.rows, target)
    train = found.rows
    test = read_test_data(flags, found.rows, options) if flags.test_data else found.test
    may_have_trained = test is None
    if test is None:
        train, test = (
            train.iloc[part]
            for part in hold_out(np.zeros(len(train), int), flags.test_size, flags.seed)
        )
    checked_columns(features, test.columns)
    for warning in UnseenCategories(box.known_columns).count(train).count(test).warnings():
        warn(warning)
    train, test = box.typed(train), box.typed(test)
    rows = ExplainedRows(train, test, features, target, source, may_have_trained)
    withheld = found.rows.columns.difference(features, sort=False).tolist()
    note(f"Explaining on {len(train):,} rows; {len(test):,} are held out.")
    if withheld:
        note(f"The model does not get {quoted_list(withheld, _WITHHELD_NAMED)}.")
    note(" ".join(rows.notes))
    return rows


def column_settings(box: BlackBox, rows: ExplainedRows, flags: ExplainFlags) -> dict[str, Any]:
    """Give the explainer's column types: by the flags, and by what the model is known to read."""
    categorical, text, dropped = (
        checked_columns(names, rows.train.columns) & set(rows.features)
        for names in (flags.categorical, flags.text, flags.drop)
    )
    own = box.own.schema.used if box.own else ()
    if flags.preset == "default":
        text |= {column.name for column in own if any(column.slots)} - categorical
    known = {c.name for c in box.known_columns if c.kind == "category"}
    categorical |= (known & set(rows.features)) - text
    day_first = (
        any(column.date_format.startswith("%d") for column in own) if own else flags.day_first
    )
    named = {"categorical": categorical, "text": text, "drop": dropped}
    return {key: sorted(names) for key, names in named.items()} | {"day_first": day_first}
