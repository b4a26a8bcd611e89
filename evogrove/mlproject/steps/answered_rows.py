"""Gets a model's answers for any number of rows, and keeps only what an evaluation needs."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.thinning import Thinning
from evogrove.components.targets.predictions import Predictions
from evogrove.registry.black_boxes.black_box import BlackBox

SAMPLE_BYTES = 100_000_000


@dataclass(frozen=True)
class AnsweredRows:
    """The `predictions` for all rows, and their `cells` in the few columns that scores need.

    The `sample` has all columns of the rows at the `positions`, which are all if they are few.
    `seen` marks the model's training rows, and is None if those cannot be told apart.
    """

    predictions: Predictions
    cells: pd.DataFrame
    sample: pd.DataFrame
    positions: np.ndarray
    seen: np.ndarray | None
    warnings: list[str]

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def is_whole(self) -> bool:
        return len(self.sample) == len(self.cells)

    def are_same_rows(self, other: "AnsweredRows") -> bool:
        """Tell whether a second reading gave the same rows, by the columns that both read alike."""
        if len(self) != len(other):
            return False
        _, *shared = np.intersect1d(self.positions, other.positions, True, True)
        ours, theirs = (
            each.sample.iloc[rows].reset_index(drop=True)
            for each, rows in zip((self, other), shared, strict=True)
        )
        alike = [name for name in ours if name in theirs and ours[name].dtype == theirs[name].dtype]
        return 2 * sum(ours[name].equals(theirs[name]) for name in alike) >= len(alike)


def answer_rows(
    chunks: Iterable[pd.DataFrame],
    model: BlackBox,
    answers: Callable[[pd.DataFrame], Predictions],
    scored_by: Collection[str],
) -> AnsweredRows:
    """Go through the chunks once. `scored_by` names the columns to keep for every row."""
    thinning, unseen = Thinning(SAMPLE_BYTES, seed=0), UnseenCategories(model.known_columns)
    predictions, cells, marks = [], [], []
    for chunk in chunks:
        predictions.append(answers(chunk))
        cells.append(chunk[[name for name in chunk if name in scored_by]].copy())
        thinning.add(chunk)
        unseen.count(chunk)
        if model.training_rows and all(c.name in chunk for c in model.training_rows[0].used):
            schema, known = model.training_rows
            marks.append(known.may_hold(schema.encode(chunk, np.float32)))
    seen = None
    if model.training_rows and marks:
        seen = model.training_rows[1].beyond_chance(np.concatenate(marks))
    sample = thinning.table()
    return AnsweredRows(
        Predictions.concatenate(predictions),
        pd.concat(cells, ignore_index=True).infer_objects(),
        sample.reset_index(drop=True),
        sample.index.to_numpy(),
        seen,
        list(unseen.warnings()),
    )
