"""Makes columns of the fields of records: structs, maps and JSON objects."""

from collections.abc import Collection

import pandas as pd

from evogrove.components.io.typed_formats import python_cells

_MAX_FIELDS = 200
"""Records with more keys than this are keyed by data, and stay one column."""


def with_fields(frame: pd.DataFrame, whole: Collection[str]) -> pd.DataFrame:
    """Replace each column of records by a column `name.field` for each field, unless `whole`."""
    for name in frame.columns[frame.dtypes == "object"].difference(list(whole)):
        cells = frame[name].dropna()
        if cells.empty or not all(isinstance(cell, dict) for cell in cells):
            continue
        keys = {f"{name}.{key}": key for cell in cells for key in cell}
        if not 0 < len(keys) <= _MAX_FIELDS or frame.columns.isin(list(keys)).any():
            continue
        records = [cell if isinstance(cell, dict) else {} for cell in frame[name]]
        fields = {new: python_cells([r.get(key) for r in records]) for new, key in keys.items()}
        inner = with_fields(pd.DataFrame(fields).set_axis(frame.index), whole)
        at, attrs = frame.columns.get_loc(name), frame.attrs
        frame = pd.concat([frame.iloc[:, :at], inner, frame.iloc[:, at + 1 :]], axis="columns")
        frame.attrs = attrs
    return frame
