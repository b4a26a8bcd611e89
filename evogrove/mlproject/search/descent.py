"""The parent of a search job's model, and the line of descent with each model's score."""

import pandas as pd

from evogrove.components.base.number_text import score_text
from evogrove.components.base.start_from import NONE
from evogrove.registry import lineage
from evogrove.tracking.progress import note

_SHOWN_IN_A_LINE = 6


def find_parent(start_from: str | None) -> lineage.Parent | None:
    if start_from is None or start_from == NONE:
        return None
    parent = lineage.earlier_ensemble(start_from)
    note(f"Starting from {parent.reference.title}." if parent else vacancy_note(start_from))
    return parent


def vacancy_note(uri: str) -> str:
    return f"No version holds {uri} yet, so this search starts afresh."


def descent_table(parent: lineage.Parent, metric: str, score: float) -> pd.DataFrame:
    """List the ancestors, oldest first, and then this model. Each has its own test score."""
    key = f"test_{metric}"
    rows = [
        (uri, run.data.metrics.get(key) if run else None)
        for uri, run in lineage.ancestors(parent.reference)
    ]
    table = pd.DataFrame([*rows[::-1], ("this model", score)], columns=["model", key])
    return table.astype({key: float})


def descent_sentence(table: pd.DataFrame) -> str:
    steps = [
        model if pd.isna(score) else f"{model} ({score_text(score)})"
        for model, score in table.itertuples(index=False)
    ]
    if len(steps) > _SHOWN_IN_A_LINE:
        steps[:-_SHOWN_IN_A_LINE] = ["…"]
    return f"Line of descent, each with its own {table.columns[1]}: {' → '.join(steps)}."
