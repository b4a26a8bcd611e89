"""The one notion of which rows belong together, for test rows, folds and intervals."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.dates import day_text
from evogrove.components.tables.splitting import Fold, hold_out, make_folds

_WINDOW = 0.1
"""A forward fold validates on this share of the rows, or on less if there are over five folds."""
_BLOCKS, _MIN_BLOCKS = 12, 8
_MIN_NEW_ROWS = 50


@dataclass(frozen=True, eq=False)
class Structure:
    """When each row happened and which group it is in, as far as that is known.

    `times` are days since 1970 if they `are_dates`, and otherwise the column's own numbers. A label
    is known only a `gap` after its row. `groups` without a `group_column` are copies of a row,
    unless the caller gave them. `reason` says in words why the rows are split as they are.
    `by_cohort` means that all rows of a group have the time of its first.
    """

    times: np.ndarray | None = None
    groups: np.ndarray | None = None
    time_column: str | None = None
    group_column: str | None = None
    gap: float = 0.0
    are_dates: bool = True
    are_copies: bool = False
    by_cohort: bool = False
    reason: str = ""

    @property
    def key_column(self) -> str | None:
        """The group's column if only new groups are tested, of which their keys say nothing."""
        return self.group_column if self.times is None or self.by_cohort else None

    def take(self, rows: np.ndarray) -> "Structure":
        times, groups = (None if each is None else each[rows] for each in (self.times, self.groups))
        return replace(self, times=times, groups=groups)

    def time_text(self, time: float) -> str:
        return day_text(np.floor(time)) if self.are_dates else f"{time:.10g}"

    def known_at(self, origin: float) -> np.ndarray:
        """Give the positions of the rows whose labels a model can have learnt by this time."""
        assert self.times is not None
        return np.flatnonzero((self.times < origin) & (self.times + self.gap <= origin))

    def periods(self, count: int) -> np.ndarray:
        """Number up to `count` periods of about equal rows. Rows of one moment share theirs."""
        assert self.times is not None
        starts = np.sort(self.times)[np.arange(count) * len(self.times) // count]
        return np.unique(starts).searchsorted(self.times, "right") - 1

    @property
    def units(self) -> np.ndarray | None:
        """The codes of the rows that an interval must resample together."""
        if self.times is not None and (blocks := self.periods(_BLOCKS)).max() + 1 >= _MIN_BLOCKS:
            return blocks
        return self.groups

    def hold_out(
        self, strata: np.ndarray, share: float, seed: int, seen: np.ndarray | None = None
    ) -> Fold:
        """Split into training and test positions. Rows in the gap are in neither.

        The test rows avoid those marked as `seen` by an earlier model, so that both can be
        compared on them.
        """
        if self.times is not None:
            test = hold_out(strata, share, seed, times=self.times)[1]
            origin = max(self.times[test].min(), self._first_new(seen))
            return self._forward(origin, np.inf)
        rows = pool = np.arange(len(strata))
        if seen is not None:
            seen = seen if self.groups is None else np.isin(self.groups, self.groups[seen])
            if (~seen).sum() >= min(_MIN_NEW_ROWS, share * len(rows) / 2):
                pool = rows[~seen]
        wanted = share * len(rows)
        if len(pool) < wanted + 1 and len(pool) < len(rows):
            return np.setdiff1d(rows, pool), pool
        share = share if len(pool) == len(rows) else wanted / len(pool)
        test = pool[self.take(pool)._test_rows(strata[pool], share, seed)]
        return np.setdiff1d(rows, test), test

    def folds(self, count: int, strata: np.ndarray, seed: int) -> list[Fold]:
        """Make up to `count` folds. Forward folds come latest first."""
        if self.times is not None:
            shares = 1 - np.arange(1, count + 1) * min(_WINDOW, 0.5 / count)
            origins = np.unique(np.sort(self.times)[(shares * len(strata)).astype(int)])
            usable = [origin for origin in origins if len(self.known_at(origin)) > 1]
            ends = [*(usable or [self.times.max()]), np.inf]
            return [self._forward(*window) for window in pairwise(ends)][::-1]
        if not self.are_copies:
            return make_folds(count, strata, self.groups, seed)
        firsts, copy_of = self._originals()
        return [
            (np.flatnonzero(np.isin(copy_of, train)), np.flatnonzero(np.isin(copy_of, held)))
            for train, held in make_folds(count, strata[firsts], None, seed)
        ]

    def _test_rows(self, strata: np.ndarray, share: float, seed: int) -> np.ndarray:
        if not self.are_copies:
            return hold_out(strata, share, seed, self.groups)[1]
        firsts, copy_of = self._originals()
        return np.flatnonzero(np.isin(copy_of, hold_out(strata[firsts], share, seed)[1]))

    def _originals(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each group's first row, and each row's position among those."""
        assert self.groups is not None
        return np.unique(self.groups, return_index=True, return_inverse=True)[1:]

    def _forward(self, origin: float, end: float) -> Fold:
        assert self.times is not None
        if len(train := self.known_at(origin)) < 2:
            raise InputError(
                f"Too few rows come before {self.time_text(origin)} in {self.time_column!r}"
                f"{' and its `gap`' if self.gap else ''} to learn from. Give a longer history, or "
                "pass `time_column='none'`."
            )
        return train, np.flatnonzero((self.times >= origin) & (self.times < end))

    def _first_new(self, seen: np.ndarray | None) -> float:
        """Find the time from which the rows are new to an earlier model, if enough are."""
        assert self.times is not None
        if seen is None:
            return -np.inf
        moments, moment = np.unique(self.times, return_inverse=True)
        lead = np.bincount(moment, np.where(seen, -1, 1))[::-1].cumsum()[::-1]
        first = moments[lead.argmax()]
        # The earlier model has learnt the labels within the gap, and so has a head start there.
        for origin in (first + self.gap, first):
            if (~seen[self.times >= origin]).sum() >= _MIN_NEW_ROWS and lead.max() > 0:
                return float(origin)
        return -np.inf
