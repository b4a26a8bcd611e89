"""Reads the answers that `predict` stored, so that what was really served can be judged."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, masked, quoted_list
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.cells import category_text
from evogrove.components.tables.parsing.numbers import read_numbers
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.sources import Source, source_chunks
from evogrove.tracking.progress import note

PREDICTION, MODEL_URI, SCORED_AT = "prediction", "model_uri", "scored_at"
ESCAPED = r"^'([=+\-@])"
"""Our CSV files put an apostrophe before text that a spreadsheet would take for a formula."""
_PROBABILITY, _ENDS = "probability_", ["lower", "upper"]


def as_written(uri: str) -> str:
    """Spell a model's URI as the column `model_uri` does: without secrets, and from anywhere."""
    return str(Path(uri).resolve()) if ":/" not in uri and Path(uri).exists() else masked(uri)


def are_stored_answers(columns: Iterable[str], model: BlackBox) -> bool:
    """Tell whether a table holds a model's answers, and not just rows to ask it about."""
    given, inputs = set(columns), set(model.column_names)
    return PREDICTION in given - inputs and (MODEL_URI in given or not inputs <= given)


def model_that_answered(source: Source, options: ReadOptions) -> str | None:
    """Find the one model that stored answers are from."""
    options = replace(options, only=frozenset([MODEL_URI]), tell=lambda note: None)
    uris: set[str] = set()
    for chunk in source_chunks(source, options):
        if MODEL_URI not in chunk:
            return None
        uris.update(chunk[MODEL_URI].dropna().unique())
    if len(uris) > 1:
        raise InputError(
            f"These answers are from {quoted_list(sorted(uris))}. Name one with `model_uri`."
        )
    return next(iter(uris), None)


def answered_by(chunks: Iterable[pd.DataFrame], uri: str) -> Iterator[pd.DataFrame]:
    """Leave out the answers of other models."""
    others, left_out, kept = set[str](), 0, 0
    for chunk in chunks:
        if MODEL_URI in chunk:
            is_other = (chunk[MODEL_URI] != as_written(uri)).to_numpy(bool, na_value=True)
            others.update(chunk[MODEL_URI][is_other].dropna().unique())
            left_out, chunk = left_out + int(is_other.sum()), chunk[~is_other]
        if len(chunk):
            kept += len(chunk)
            yield chunk
    if not kept:
        raise InputError(
            f"These answers are from {quoted_list(sorted(others))}, and none is from {uri}. Name "
            "the model that gave them with `model_uri`."
        )
    if left_out:
        note(f"{left_out:,} answers are from {quoted_list(sorted(others))}, and are left out.")


def stored_answers(rows: pd.DataFrame, model: BlackBox) -> Predictions:
    cells = rows[PREDICTION]
    if cells.isna().any():
        raise InputError(f"Some rows have an empty {PREDICTION!r}. Leave those out.")
    shares = [name for name in rows if str(name).startswith(_PROBABILITY)]
    numbers = pd.to_numeric(cells.head(1000), errors="coerce").astype(float)
    is_fractional = bool(numbers.notna().all() and (numbers % 1).any())
    if model.kind == "regression" or (model.kind == "auto" and is_fractional and not shares):
        ends = rows[_ENDS].to_numpy(float) if set(_ENDS) <= set(rows) else None
        return Predictions(np.asarray(read_numbers(cells)), "regression", intervals=ends)
    codes, given = pd.factorize(cells)
    names = [
        *(name.removeprefix(_PROBABILITY) for name in shares),
        *(re.sub(ESCAPED, r"\1", category_text(each)) for each in given),
    ]
    labels = _as_the_model_spells(names, model)
    table = pd.DataFrame(rows[shares].to_numpy(float), columns=labels[: len(shares)])
    return Predictions(labels[len(shares) :][codes], "labels", table if shares else None)


def _as_the_model_spells(names: list[str], model: BlackBox) -> np.ndarray:
    texts = np.array(names, object)
    if model.own and model.own.classes is not None:
        classes = Classes(model.own.classes)
        return classes.decode(np.array([classes.code_of(name, "class") for name in names]))
    if set(lower := [name.lower() for name in names]) <= {"true", "false"}:
        return np.array([name == "true" for name in lower])
    are_numbers = all(re.fullmatch(r"-?(0|[1-9]\d*)(\.0)?", name) for name in names)
    return np.asarray(pd.to_numeric(texts)) if are_numbers else texts
