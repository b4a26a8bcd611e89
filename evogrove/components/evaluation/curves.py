"""How the probability of the positive class ranks rows, how true it is, and what a cut costs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.evaluation.scores import Scored, rate

_POINTS = 200
_BINS, _ROWS_A_BIN = 10, 20


class Curves(NamedTuple):
    """`cuts` has a row for each threshold, falling. `reliability` has one for each bin."""

    cuts: pd.DataFrame
    reliability: pd.DataFrame


def curves(scored: Scored) -> Curves | None:
    """None without probabilities, or without rows both of the positive class and of another."""
    happened = scored.y == scored.positive
    if scored.probabilities is None or happened.all() or not happened.any():
        return None
    chances = scored.probabilities[:, scored.positive]
    order = np.argsort(-chances, kind="stable")
    chances, happened, weights = chances[order], happened[order], scored.weights[order]
    costs = np.ones(scored.target.width) if scored.costs is None else scored.costs
    at_stake = weights * costs[scored.y[order]]
    ends = np.flatnonzero(np.diff(chances, append=-1))
    # Evenly by rank and by found positives, so that a rare class keeps its detail.
    progress = (ends / len(order) + happened.cumsum()[ends] / happened.sum()) / 2
    ends = ends[np.unique(np.ceil(progress * _POINTS)[::-1], return_index=True)[1] * -1 - 1]
    hits, alarms = ((weights * side).cumsum()[ends] for side in (happened, ~happened))
    missed = at_stake @ happened - (at_stake * happened).cumsum()[ends]
    cuts = pd.DataFrame(
        {
            "threshold": chances[ends],
            "recall": hits / hits[-1],
            "false_alarms": alarms / alarms[-1],
            "precision": hits / np.maximum(hits + alarms, 1e-12),
            "cost": (missed + (at_stake * ~happened).cumsum()[ends]) / weights.sum(),
        }
    )
    return Curves(cuts, _reliability(chances, happened, weights))


def _reliability(chances: np.ndarray, happened: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Each bin holds as much of the rows and the expected positives together."""
    count = int(np.clip(len(chances) // _ROWS_A_BIN, 1, _BINS))
    mass = (chances / max(chances.sum(), 1e-12) + 1 / len(chances)).cumsum()
    bins = np.minimum(mass * count / mass[-1], count - 1).astype(int)
    bins = bins[np.searchsorted(-chances, -chances)]  # equal probabilities stay together

    def summary(rows: np.ndarray) -> dict[str, float]:
        own = weights[rows] + 1e-12
        size = round(own.sum() ** 2 / (own @ own))
        observed = rate("observed", round(size * np.average(happened[rows], weights=own)), size)
        return {"predicted": float(np.average(chances[rows], weights=own))} | observed

    return pd.DataFrame(summary(bins == n) for n in np.unique(bins))
