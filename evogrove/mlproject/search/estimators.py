"""Builds the estimator that a job's flags describe."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, TypeVar

from evogrove.components.base.budget import OvertimeWarning
from evogrove.components.base.errors import InputError
from evogrove.components.base.setting_names import flag_name
from evogrove.components.base.start_from import InheritanceWarning
from evogrove.components.ensembles.estimators.base import VoteSearch
from evogrove.components.tables.glossary import read_glossary
from evogrove.components.tables.inference import ColumnWarning
from evogrove.components.targets.goal import GoalWarning
from evogrove.mlproject.flags import Labelled
from evogrove.mlproject.inputs.rows import JobRows

Search = TypeVar("Search", bound=VoteSearch)
_PAIRS = {"costs": (float, "default=5,repaid=1"), "monotone": (str, "debt=up,age=down")}
# A name may hold commas and equals signs, as in <=50K; a value holds neither.
_PAIR = re.compile(r"\s*(.+?)\s*=\s*([^=,]+?)\s*(?:,|$)")


def make_search(kind: type[Search], flags: Labelled, rows: JobRows, **changes: Any) -> Search:
    """Build a search, and set each of its parameters from the flag of the same name."""
    given = ((f.name, getattr(flags, f.name, None)) for f in fields(kind))
    settings = {name: value for name, value in given if value is not None}
    for name in _PAIRS.keys() & settings.keys():
        settings[name] = named_values(name, settings[name], *_PAIRS[name])
    if flags.glossary is not None:  # it may also name columns that are no features
        glossary = read_glossary(flags.glossary, list(rows.train.columns))
        features = {column.name for column in rows.schema.columns}
        settings["glossary"] = {name: glossary[name] for name in glossary if name in features}
    search = kind(**settings | rows.estimator_settings | changes)
    search.check_settings()
    return search


def named_values(
    setting: str, text: str | Mapping[str, Any] | None, kind: type, example: str
) -> dict[str, Any] | None:
    """Parse a flag of the form 'a=1,b=2'. From Python, it may also be a mapping."""
    if not isinstance(text, str):
        return None if text is None else dict(text)
    pairs = _PAIR.findall(text)
    try:
        values = {name: kind(value) for name, value in pairs}
    except ValueError:
        values = {}
    if len(values) < len(pairs) or _PAIR.sub("", text).strip():
        raise InputError(
            f"Cannot read {flag_name(setting)} {text!r}. Write it as {example!r}, each name once."
        )
    return values


@contextmanager
def without_repeated_cautions() -> Iterator[None]:
    """Silence the estimator's warnings that the job itself prints and puts into its report."""
    with warnings.catch_warnings():
        for category in (ColumnWarning, GoalWarning, InheritanceWarning, OvertimeWarning):
            warnings.simplefilter("ignore", category)
        yield
