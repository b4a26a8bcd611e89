"""Decides how a table's rows belong together, from what the user says and what the rows show."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.start_from import NONE
from evogrove.components.tables.inference import checked_columns
from evogrove.components.tables.structure.groups import (
    Groups,
    codes_of,
    find_copies,
    find_groups,
    own_their_labels,
)
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.tables.structure.times import (
    MIN_MOMENTS,
    find_times,
    named_times,
    read_gap,
)

_MAX_FIRST_COHORT = 0.5


def find_structure(
    frame: pd.DataFrame,
    y: np.ndarray,
    time_column: str | None,
    group_column: str | None,
    gap: str | float | None,
    day_first: bool | None,
) -> Structure:
    """Find the structure of rows with the encoded labels `y`.

    A column is a name, "none", or None to look for it. Time comes first, since the rows to come
    are later ones, whoever they belong to. But a group that is named alone decides the split, and
    so do groups that repeat one label in all their rows.
    """
    checked_columns([c for c in (time_column, group_column) if c and c != NONE], frame.columns)
    times, groups = None, None
    if group_column not in (None, NONE):
        groups = Groups(str(group_column), codes_of(frame[group_column]))
    if time_column not in (None, NONE):
        times = named_times(frame[time_column], day_first)
    elif time_column is None and (gap or not groups):
        times = find_times(frame, y, day_first)
    if gap and not times:
        raise InputError("`gap` needs to know when each row happened. Pass `time_column`.")
    if group_column is None and not times:
        groups = find_groups(frame, y)
    elif group_column is None:
        with suppress(InputError):  # there is no need to ask, since the time can decide
            found = find_groups(frame, y)
            groups = found if found and own_their_labels(found.codes, y) else None
    by_cohort = bool(times and groups and own_their_labels(groups.codes, y))
    if times and groups and by_cohort:
        starts = pd.Series(times.values).groupby(groups.codes).transform("min").to_numpy()
        groups = groups._replace(reason="since they all have one label")
        reason = f"where all rows with one {groups.name!r} count as of their first"
        has_cohorts = len(np.unique(starts)) >= MIN_MOMENTS and (
            np.mean(starts == starts.min()) <= _MAX_FIRST_COHORT
        )
        times = times._replace(values=starts, reason=reason) if has_cohorts else None
    structure = Structure()
    if groups:
        reason = f"Rows with one {groups.name!r} are kept together, {groups.reason}."
        structure = Structure(groups=groups.codes, group_column=groups.name, reason=reason)
    if times:
        return replace(
            structure,
            times=times.values,
            time_column=times.name,
            gap=read_gap(gap, times),
            are_dates=times.are_dates,
            by_cohort=by_cohort,
            reason=f"Rows are split in time by {times.name!r}, {times.reason}.",
        )
    if not groups and (copies := find_copies(frame)) is not None:
        share = 1 - (copies.max() + 1) / len(copies)
        reason = f"Copies of a row are kept together, since {share:.0%} of the rows repeat another."
        return Structure(groups=copies, are_copies=True, reason=reason)
    return structure


def structure_like(known: Structure, frame: pd.DataFrame, day_first: bool | None) -> Structure:
    """Read the same structure from other rows, as far as they have its columns."""
    times, groups, are_dates = None, None, known.are_dates
    if known.time_column in frame:
        with suppress(InputError):
            _, times, are_dates, _ = named_times(frame[known.time_column], day_first)
    if known.group_column in frame:
        groups = codes_of(frame[known.group_column])
    return replace(known, times=times, groups=groups, are_dates=are_dates, are_copies=False)
