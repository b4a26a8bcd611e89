"""Reasons and column importance, for one of our ensembles or for any other model."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.reasons.any_model import attribution_of
from evogrove.components.reasons.attribution import Attribution
from evogrove.components.reasons.importance import Importance, mean_contributions
from evogrove.components.reasons.wording import reasons_table
from evogrove.mlproject.flags import PredictFlags
from evogrove.mlproject.inputs.reading import options_for
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.explanations.data_sources import DATA_TAG, find_rows, model_setting
from evogrove.registry.explanations.obstacles import NeedsDataError
from evogrove.registry.versions import ModelReference
from evogrove.tracking.progress import say

Reasons = Callable[[pd.DataFrame], pd.DataFrame]
_PROBED_ROWS = 2000


def reason_giver(
    box: BlackBox, reference: ModelReference, flags: PredictFlags, own_positive: str | None
) -> Reasons:
    """Make the function that gives each row's reasons.

    `own_positive` is the positive class that the model names, if it names one.
    """
    count = flags.reasons or 0
    if isinstance(box.own, Ensemble) and box.own.background is not None and not flags.background:
        attribution = box.own.attribution(flags.positive_class)
    else:
        attribution = _against_found_rows(box, reference, flags, own_positive)

    def reasons(rows: pd.DataFrame) -> pd.DataFrame:
        rows = box.typed(rows)
        # The same columns in the same order, though two files may name them differently.
        named = replace(attribution, background=_named_like(attribution.background, rows))
        return reasons_table(named, rows, count, of_classes=box.kind != "regression")

    return reasons


def column_importance(
    box: BlackBox, rows: pd.DataFrame, for_class: Hashable | None, queries: int | None
) -> Importance | None:
    """Measure each column's importance. A foreign model gets at most `queries` synthetic rows."""
    if isinstance(box.own, Ensemble) and box.own.background is not None:
        return mean_contributions(box.own.attribution(for_class), rows)
    score = box.scoring(rows.head(_PROBED_ROWS))
    if for_class not in score(rows.head(_PROBED_ROWS)).columns:
        for_class = None
    importance = mean_contributions(
        attribution_of(score, rows, for_class, box.predict), rows, queries
    )
    if importance is None and queries is not None:
        say("--query-budget leaves too few rows to measure the columns' importance.")
    return importance


def _against_found_rows(
    box: BlackBox, reference: ModelReference, flags: PredictFlags, own_positive: str | None
) -> Attribution:
    """Use the rows on record for the model as the background.

    The rows being scored will not do, since a row's reasons would then depend on its file.
    """
    try:
        source = find_rows(reference, flags.background, None)
    except NeedsDataError as error:
        raise InputError(
            f"Reasons compare a row with typical rows, and none were found for {reference.uri}. "
            "Pass --background with a file of them, such as its training rows, or set the tag "
            f"{DATA_TAG} to one."
        ) from error
    found = source.read(options_for(box, flags))
    target = flags.target or model_setting(reference, "evogrove.target") or found.target
    rows = box.typed(found.rows)[box.feature_columns(found.rows, target)]
    if rows.empty:
        raise InputError(f"There are no rows in {source.description}. Pass --background.")
    say(f"Reasons compare each row with typical rows of {source.description}.")
    score = box.scoring(rows.head(_PROBED_ROWS))
    sample = score(rows.head(_PROBED_ROWS))
    if box.kind == "regression" and flags.positive_class is not None:
        raise InputError("This model predicts numbers, not classes. Leave out --positive-class.")
    if sample.dtypes.iloc[0].kind == "b":
        say("This model gives no probabilities, so the score is 1 for its answer and else 0.")
    for_class = flags.positive_class
    if for_class is None and sample.shape[1] == 2:
        for_class = own_positive
    return attribution_of(score, rows, for_class, box.predict)


def _named_like(background: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    if set(background) == set(rows):
        return background[rows.columns]
    if background.shape[1] != rows.shape[1]:
        raise InputError(
            f"The model reads {rows.shape[1]} columns of --data, and {background.shape[1]} of the "
            "typical rows. Pass --background with the same columns."
        )
    return background.set_axis(rows.columns, axis="columns")
