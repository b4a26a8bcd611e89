"""The reports' charts, as inline SVG. No user's text goes into them."""

import io
from collections.abc import Mapping, Sequence
from typing import cast

import pandas as pd
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from evogrove.components.base.events import Generation
from evogrove.components.drawing.diagram import PALETTE
from evogrove.components.targets.measure_names import title_of

BLUE, ORANGE, GREY = *PALETTE[:2], "#8a94a0"
_BOX_STYLES = {"white": (PALETTE[4], "o"), "grey": (ORANGE, "s"), "black": ("#222222", "^")}


def fitness_chart(history: Sequence[Generation]) -> Markup:
    lines = {"best": "best_fitness", "mean": "mean_fitness"}
    return _generations_chart(history, "fitness", lines)


def score_chart(history: Sequence[Generation]) -> Markup | None:
    """Chart the user's metric of the best vote, if the search gave it."""
    scored = [generation for generation in history if generation.best_score is not None]
    if not scored:
        return None
    return _generations_chart(
        scored, title_of(str(scored[0].metric)), {"the best vote": "best_score"}
    )


def feature_chart(history: Sequence[Generation]) -> Markup | None:
    """Chart the fitness of the population of features, if there was one."""
    bred = [generation for generation in history if generation.best_feature_fitness is not None]
    lines = {"best feature": "best_feature_fitness", "mean": "mean_feature_fitness"}
    return _generations_chart(bred, "share of the error", lines) if bred else None


def _generations_chart(
    history: Sequence[Generation], measure: str, lines: Mapping[str, str]
) -> Markup:
    """Draw one or two lines. `lines` maps each one's label to a field of the generations."""
    axes = new_axes("generation", measure, inches=(5, 2.6))
    steps = [generation.index for generation in history]
    for (label, name), colour, style in zip(lines.items(), PALETTE, ("-", "--"), strict=False):
        values = [getattr(generation, name) for generation in history]
        axes.plot(steps, values, color=colour, marker=".", linestyle=style, label=label)
    return to_svg(axes)


def backtest_chart(table: pd.DataFrame) -> Markup:
    """Draw a line for each period, through the scores of models of rising age."""
    measure = table.columns[-1]
    axes = new_axes("the model's age", title_of(measure), inches=(5.1, 3.0))
    for (start, rows), colour in zip(table.groupby("from", sort=False), PALETTE, strict=False):
        axes.plot(rows.age, rows[measure], color=colour, marker="o", label=f"from {start}")
    return to_svg(axes)


def front_chart(
    complexities: Sequence[float],
    fidelity: Sequence[float],
    balanced: Sequence[float] | None,
    chosen: int,
) -> Markup:
    """The point of the nth tree is the element `point-n`, for the page's script to find."""
    axes = new_axes("complexity", "on held-out rows", inches=(5.1, 3.0))
    axes.axvline(complexities[chosen], color=GREY, linestyle=":", label="chosen")
    axes.plot(complexities, fidelity, color=BLUE, label="fidelity")
    if balanced:
        axes.plot(complexities, balanced, color=ORANGE, marker="x", ls="--", label="balanced")
    for position, point in enumerate(zip(complexities, fidelity, strict=True)):
        axes.plot(
            *point, marker="o", markersize=9, color=BLUE, gid=f"point-{position}", clip_on=False
        )
    return to_svg(axes)


def tradeoff_chart(
    trials: Sequence[tuple[str, int, float]],
    finalists: Sequence[tuple[int, float]],
    curve: Sequence[tuple[int, float]],
    metric: str,
) -> Markup:
    """`trials` are (box type, size, score). The worst tenth is left off, to keep the best apart."""
    axes = new_axes("size", f"validation {title_of(metric)}")
    axes.set_xscale("log")
    tenth = sorted(score for *_, score in trials)[len(trials) // 10]
    floor = min(tenth, *(score for _, score in (*finalists, *curve)))
    axes.step(*zip(*curve, strict=True), where="post", color=PALETTE[4], zorder=0)
    for box, (colour, marker) in _BOX_STYLES.items():
        points = [(size, score) for kind, size, score in trials if kind == box and score >= floor]
        if points:
            sizes, scores = zip(*points, strict=True)
            label = f"{box} box"
            axes.scatter(sizes, scores, color=colour, marker=marker, s=26, alpha=0.85, label=label)
    axes.scatter(
        [size for size, _ in finalists],
        [score for _, score in finalists],
        s=190,
        facecolors="none",
        edgecolors=PALETTE[5],
        linewidths=1.6,
        label="compared",
    )
    return to_svg(axes)


def new_axes(x: str, y: str, inches: tuple[float, float] = (5.1, 3.2)) -> Axes:
    axes = Figure(figsize=inches, layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y", color="#e4e8ec")
    axes.set_axisbelow(True)
    return axes


def to_svg(axes: Axes) -> Markup:
    figure = cast(Figure, axes.figure)
    figure.legend(loc="outside upper left", ncols=int(figure.get_figwidth() / 1.7), frameon=False)
    text = io.StringIO()
    with rc_context({"svg.hashsalt": "evogrove"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
