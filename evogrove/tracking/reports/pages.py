"""The templates of all reports. Everything is escaped except the SVG that we draw."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from evogrove.components.base.number_text import (
    number_text,
    percent_text,
    score_text,
    significant_digits,
)
from evogrove.components.drawing.diagram import draw
from evogrove.components.evaluation.error_rules import MIN_ROWS
from evogrove.components.surrogates.picture import mix_text
from evogrove.tracking.reports.card_charts import card_charts

_MAX_CONFUSION_CLASSES = 30


def _commonest(confusion: pd.DataFrame) -> pd.DataFrame:
    ranked = np.argsort(-confusion.sum(axis=1).to_numpy(), kind="stable")
    shown = np.sort(ranked[:_MAX_CONFUSION_CLASSES])
    return confusion.iloc[shown, shown]


PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
PAGES.globals["min_rows_for_error_rules"] = MIN_ROWS
PAGES.filters.update(
    number=number_text,
    brief=lambda value, spread: number_text(value, significant_digits(value, 2 * spread, least=2)),
    score=score_text,
    counted="{:,}".format,
    percent=percent_text,
    mix=mix_text,
    drawn=lambda card: Markup(draw(card, "Decision tree")),
    charts=card_charts,
    commonest=_commonest,
)


def joined_report(title: str, findings: Sequence[str], pages: Iterable[str]) -> str:
    """Several of our own reports as one."""
    bodies = [Markup(page.partition("<main>")[2].rpartition("</main>")[0]) for page in pages]
    return PAGES.get_template("joined.html").render(title=title, findings=findings, bodies=bodies)
