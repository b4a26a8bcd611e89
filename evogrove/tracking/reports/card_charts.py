"""The charts of a model card."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.scores import Scores
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.target import Classes
from evogrove.tracking.reports.charts import BLUE, GREY, ORANGE, new_axes, to_svg

_DOTS, _INTERVALS = 600, 60
CAPTIONS = {
    "ROC curve": "To find more of the class takes more false alarms. Top left is best.",
    "Precision and recall": "The more it finds, the less often it is right. Top right is best.",
    "Calibration": "On the dotted line, a probability of 0.3 comes true for 30% of rows.",
    "Cost against threshold": "Its errors, if it predicted the class from this probability up.",
    "Predicted against actual": "Each dot is a row. On the dotted line, the prediction is exact.",
    "Misses (residuals)": "Above the dotted line, the prediction was too low.",
    "Intervals": "Each grey line is the range that the model gave for a row's true value.",
}
"""How to read each chart, by its title."""


def card_charts(card: ModelCard) -> Iterator[tuple[str, Markup]]:
    """Draw a card's charts, and give each with its title."""
    scores = card.scores
    if not isinstance(scores.target, Classes):
        yield from _regression_charts(scores)
    if card.curves is None:
        return
    cuts, bins = card.curves
    weights = scores.weights
    true = scores.y == scores.scorer.positive
    flagged = scores.predicted == scores.scorer.positive
    hits, alarms = weights @ (true & flagged), weights @ (flagged & ~true)
    recall = hits / (weights @ true)

    axes = _small("false positive rate", "recall")
    axes.plot([0, *cuts.false_positive_rate], [0, *cuts.recall], color=BLUE)
    axes.plot([0, 1], [0, 1], color=GREY, ls=":", label="chance")
    yield "ROC curve", _with_decision(axes, alarms / (weights @ ~true), recall)

    axes = _small("recall", "precision")
    axes.step([0, *cuts.recall], [cuts.precision.iloc[0], *cuts.precision], color=BLUE)
    axes.axhline(np.average(true, weights=weights), color=GREY, ls=":", label="chance")
    axes.set_ylim(0, 1.03)
    yield "Precision and recall", _with_decision(axes, recall, hits / (hits + alarms or np.nan))

    axes = _small("predicted probability", "observed rate")
    spread = np.abs([bins.observed - bins.observed_low, bins.observed_high - bins.observed])
    axes.errorbar(
        bins.predicted, bins.observed, spread, color=BLUE, marker=".", label="95% interval"
    )
    axes.plot(*[[0, bins.predicted.max()]] * 2, color=GREY, ls=":", label="true")
    yield "Calibration", to_svg(axes)

    if scores.target.width == 2:
        axes = _small("threshold", "cost per row" if scores.scorer.cost else "error rate")
        axes.step(cuts.threshold, cuts.cost, where="post", color=BLUE, label="any threshold")
        if card.threshold is not None:
            axes.axvline(card.threshold, color=ORANGE, label="its decision")
        yield "Cost against threshold", to_svg(axes)


def _regression_charts(scores: Scores) -> Iterator[tuple[str, Markup]]:
    drawn = evenly_spaced(len(scores.y), _DOTS)
    y, predicted = scores.y[drawn], scores.predicted[drawn]
    axes = _small("actual", "predicted")
    axes.plot(y, predicted, ".", color=BLUE, alpha=0.4)
    axes.plot(*[[y.min(), y.max()]] * 2, color=GREY, ls=":", label="exact")
    yield "Predicted against actual", to_svg(axes)
    axes = _small("predicted", "actual − predicted")
    axes.plot(predicted, y - predicted, ".", color=BLUE, alpha=0.4)
    axes.axhline(0, color=GREY, ls=":", label="exact")
    yield "Misses (residuals)", to_svg(axes)
    if scores.intervals is not None:
        order = np.argsort(scores.predicted, kind="stable")
        order = order[evenly_spaced(len(order), _INTERVALS)]
        places, held = np.arange(len(order)) + 1, scores.covered[order]
        axes = _small(f"{len(order)} rows, by prediction", "actual")
        axes.vlines(places, *scores.intervals[order].T, color=GREY, alpha=0.6, label="interval")
        axes.plot(places[held], scores.y[order][held], ".", color=BLUE, label="within")
        axes.plot(places[~held], scores.y[order][~held], "x", color=ORANGE, label="outside")
        yield "Intervals", to_svg(axes)


def _small(x: str, y: str) -> Axes:
    axes = new_axes(x, y, inches=(3.5, 2.9))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    return axes


def _with_decision(axes: Axes, x: float, y: float) -> Markup:
    axes.plot(x, y, "o", color=ORANGE, label="its decision", clip_on=False)
    return to_svg(axes)
