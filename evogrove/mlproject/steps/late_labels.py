"""Joins labels that came later to the rows, or to the stored predictions, that they belong to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.inference import checked_columns
from evogrove.mlproject.steps.served import ESCAPED
from evogrove.registry.sources import Source, source_chunks
from evogrove.tracking.progress import warn


@dataclass(frozen=True)
class LateLabels:
    """A `table` with one row for each ID, which is its index, and the labels in column `name`."""

    table: pd.DataFrame
    id_columns: Sequence[str]
    name: str

    @classmethod
    def read(
        cls,
        source: Source,
        options: ReadOptions,
        id_columns: Sequence[str],
        target: str | None,
        others: Collection[str],
    ) -> "LateLabels":
        """Read the IDs, the labels, and those of the columns `others` that the source has."""
        wanted = frozenset([*id_columns, *others, *filter(None, [target])])
        options = replace(keeping_ids(options, id_columns), needed=wanted, only=None)
        parts = []
        for chunk in source_chunks(source, options):
            checked_columns(id_columns, chunk.columns)
            rest = chunk.columns.difference(id_columns, sort=False)
            if target not in rest and len(rest) != 1:
                raise InputError(
                    f"`labels` has the columns {quoted_list(rest)}. Name the one that holds the "
                    "labels with `target`."
                )
            name = str(target if target in rest else rest[0])
            parts.append(chunk[[c for c in chunk if c in wanted or c == name]])
        if not sum(map(len, parts)):
            raise InputError("`labels` has no rows. Leave it out until there are some.")
        table = pd.concat(parts, ignore_index=True).dropna(subset=[*id_columns, name])
        table = table.drop_duplicates([*id_columns, name])
        table.index = _ids(table, id_columns)
        if (repeated := table.index[table.index.duplicated()]).size:
            raise InputError(
                f"In `labels`, {repeated.nunique():,} repeated IDs have labels that differ, such "
                f"as {repeated[0]!r}. Keep one label for each."
            )
        return cls(table.drop(columns=list(id_columns)), id_columns, name)

    def joined_to(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the labels, which replace any that the rows have."""
        ids = _ids(rows, self.id_columns)
        if (repeated := ids[ids.duplicated() & ids.notna()]).size:
            raise InputError(
                f"In `data`, {repeated.nunique():,} IDs are repeated, such as {repeated[0]!r}, so "
                "a label could belong to several rows. Keep one row for each, or name in "
                "`id_column` all the columns that tell rows apart."
            )
        matched = int((self.table.index.get_indexer(ids) >= 0).sum())
        if len(self.table) and not matched:
            raise InputError(
                f"No ID in `labels`, such as {self.table.index[0]!r}, matches one in `data`, such "
                f"as {ids[0]!r}. Check `id_column`, and that both spell the IDs alike."
            )
        if unmatched := len(self.table) - matched:
            warn(f"{unmatched:,} IDs in `labels` match no row of `data`, and are not used.")
        added = [name for name in self.table if name == self.name or name not in rows]
        found = self.table[added]
        found = found.astype({name: "Int64" for name in added if found[name].dtype.kind == "i"})
        return rows.assign(**found.reindex(ids).set_axis(rows.index))


def keeping_ids(options: ReadOptions, id_columns: Collection[str]) -> ReadOptions:
    """Read IDs as they are written, so that none loses a leading zero or its last digits."""
    return replace(
        options,
        text_columns=options.text_columns | frozenset(id_columns),
        copied_columns=options.copied_columns | frozenset(id_columns),
    )


def _ids(table: pd.DataFrame, columns: Sequence[str]) -> pd.Index:
    """Give each row's ID as text, so that a file's 17 matches a database's."""
    texts = (table[name].convert_dtypes().astype("string").str.strip() for name in columns)
    first, *rest = (
        text.str.replace(
            r"^(\d+|[\d-]{10})(\.0|[ T]00:00:00(\.0+)?)$", r"\1", regex=True
        ).str.replace(ESCAPED, r"\1", regex=True)
        for text in texts
    )
    return pd.Index(first.str.cat(rest, sep=", ") if rest else first)
