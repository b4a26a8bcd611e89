"""Compares the best white box with the best other model on held-out rows."""

from dataclasses import dataclass

import numpy as np

from evogrove.components.metrics import Metric

_RESAMPLES = 500
_MAX_RESAMPLED_CELLS = 20_000


@dataclass(frozen=True)
class Verdict:
    """`loss` is what the white box gives up, with a paired 95% bootstrap `interval`.
    It is `conclusive` if the interval lies on one side of the tolerance."""

    white_score: float
    other_score: float
    loss: float
    interval: tuple[float, float]
    recommend_white: bool
    conclusive: bool
    sentence: str


def compare(
    names: tuple[str, str],
    white: np.ndarray,
    other: np.ndarray,
    y: np.ndarray,
    metric: Metric,
    tolerance: float,
    weights: np.ndarray | None = None,
) -> Verdict:
    """`white` and `other` are the two models' probabilities for the same rows."""

    def scores(rows: np.ndarray) -> list[float]:
        chosen = None if weights is None else weights[rows]
        return [
            metric(y[rows], shares[rows].argmax(axis=1), shares[rows], chosen)
            for shares in (white, other)
        ]

    white_score, other_score = scores(np.arange(len(y)))
    loss, rng = other_score - white_score, np.random.default_rng(0)
    size = min(len(y), max(2000, _MAX_RESAMPLED_CELLS // white.shape[1]))
    losses = np.diff([scores(rng.integers(len(y), size=size)) for _ in range(_RESAMPLES)])
    low, high = loss + (np.nanpercentile(losses, [2.5, 97.5]) - loss) * np.sqrt(size / len(y))
    # Two models that happen to agree on a few rows leave the bootstrap no spread.
    low, high = min(low, loss - 1 / len(y)), max(high, loss + 1 / len(y))
    recommend_white, conclusive = loss <= tolerance, not low <= tolerance < high
    sentence = (
        f"Ship the {'white box' if recommend_white else 'other model'}: the white box ({names[0]}) "
        f"{'gives up' if loss >= 0 else 'gains'} {abs(loss):.3f} {metric.name} against "
        f"the best other model ({names[1]}), "
        f"{'within' if recommend_white else 'more than'} the tolerance of {tolerance:g}"
    )
    sentence += "." if conclusive else f", but {len(y):,} test rows are too few to tell for sure."
    return Verdict(
        white_score,
        other_score,
        loss,
        (float(low), float(high)),
        recommend_white,
        conclusive,
        sentence,
    )
