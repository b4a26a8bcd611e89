"""Finds the rows that a model is explained on, and which of their columns it reads."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evogrove.components.base.errors import quoted_list
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import checked_columns
from evogrove.components.tables.splitting import hold_out
from evogrove.components.traces.drawing import draw_rows
from evogrove.mlproject.steps.fitting_rows import MIN_ROWS, RowFinder, no_rows, rejection
from evogrove.mlproject.steps.reading import read_like
from evogrove.registry import versions
from evogrove.registry.black_boxes import signatures
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.isolation import SELF_DESCRIBING
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import FoundRows, RowSource, row_sources
from evogrove.registry.explanations.errors import NeedsDataError, ObstacleError
from evogrove.registry.sources import Source
from evogrove.tracking.progress import note, warn

_DRAWN_ROWS = 5000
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
    rejected: Sequence[str] = ()


def may_have_rows(
    reference: versions.ModelReference, data: Source | None, data_map: str | None, draws: bool
) -> None:
    """Raise an ObstacleError if it is plain, without running the model, that it has no rows."""
    signatures.check_tabular(reference.metadata.get_input_schema())
    reasons = []
    for source in row_sources(reference, data, data_map, evaluated=True):
        if not source.problem:
            return
        reasons.append(rejection(source, source.problem))
    flavors = reference.metadata.flavors
    if not draws or (reference.in_memory is None and set(SELF_DESCRIBING).isdisjoint(flavors)):
        raise no_rows(reference, reasons)


def locate_rows(
    finder: RowFinder, sources: Iterable[RowSource], draws: bool, seed: int
) -> RowSource:
    """Return the first source whose rows fit the model. Failing that, it `draws` some."""
    if source := finder.first_fitting(sources):
        return source
    model, reasons = finder.model, list(finder.rejected)
    if draws and (traces := model.traces):
        if traces.known and not traces.unknown:
            rows = draw_rows(traces, _DRAWN_ROWS, seed, model.columns_of_type("integer", "long"))
            for name in rows.columns.intersection(model.columns_of_type("boolean")):
                rows[name] = rows[name] if rows[name].dtype.kind != "f" else rows[name] > 0.5
            return RowSource("drawn", finder.reference.uri, lambda _: FoundRows(rows, target=""))
        about = quoted_list(traces.unknown, _WITHHELD_NAMED) if traces.known else "its inputs"
        reasons.append(f"None can be drawn, since the model records too little about {about}.")
    raise no_rows(finder.reference, reasons)


@contextmanager
def recording_obstacles(reference: versions.ModelReference) -> Iterator[None]:
    """Say on the version why it has no explanation."""
    try:
        yield
    except ObstacleError as obstacle:
        if reference.version:
            attachment.Attachment(reference.version).set_unless_done(obstacle.status, str(obstacle))
        raise


def read_explained_rows(
    source: RowSource,
    model: BlackBox,
    options: ReadOptions,
    target: str | None = None,
    test_data: Source | None = None,
    test_size: float = 0.2,
    seed: int = 0,
) -> ExplainedRows:
    options = model.read_options(options)
    found = source.read(options)
    if len(found.rows) < MIN_ROWS:
        raise NeedsDataError(
            f"There are only {len(found.rows)} rows in {source.description}. Give at "
            f"least {MIN_ROWS}."
        )
    train, target = found.rows, target or found.target
    if source.kind == "drawn":  # they have no label, and the model has seen none of them
        train, test, _ = _hold_out(train, None, test_size, seed)
        note("No real rows were found, so rows were drawn from the model itself.")
        return ExplainedRows(train, test, list(train), target, source, False)
    if target and source.kind != "input_example" and not model.names_its_columns:
        checked_columns([target], train.columns)
    features = model.feature_columns(train, target)
    test = found.test if test_data is None else read_like(test_data, train, options)
    may_have_trained = test is None
    if test is None:
        train, test, may_have_trained = _hold_out(train, model.trained_on(train), test_size, seed)
    checked_columns(features, test.columns)
    for warning in UnseenCategories(model.known_columns).count(train).count(test).warnings():
        warn(warning)
    note(f"Explaining on {len(train):,} rows; {len(test):,} are held out.")
    if withheld := train.columns.difference(features, sort=False).tolist():
        note(f"The model does not get {quoted_list(withheld, _WITHHELD_NAMED)}.")
    seen = "Neither model trained on the held-out ones."
    if may_have_trained:
        seen = (
            "The model may have trained on them, which distorts fidelity; `test_data` settles that."
        )
    note(f"The rows come from {source.description}. {seen}")
    train, test = model.typed(train), model.typed(test)
    return ExplainedRows(train, test, features, target, source, may_have_trained)


def _hold_out(
    rows: pd.DataFrame, seen: np.ndarray | None, share: float, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """Hold out rows that the model did not train on, if there are enough. Also tell if not."""
    unseen = np.empty(0, int) if seen is None else np.flatnonzero(~seen)
    wanted = round(share * len(rows))
    if len(unseen) < max(wanted / 2, 1):
        train, test = hold_out(np.zeros(len(rows), int), share, seed)
        return rows.iloc[train], rows.iloc[test], True
    is_test = np.zeros(len(rows), bool)
    is_test[np.random.default_rng(seed).permutation(unseen)[: max(wanted, 1)]] = True
    return rows[~is_test], rows[is_test], False
