"""The templates of all reports. Everything is escaped except the SVG that we draw."""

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
from evogrove.components.drawing.diagram import draw, spread_width
from evogrove.components.evaluation.error_rules import MIN_ROWS
from evogrove.components.surrogates.assessment.tables import typical_miss
from evogrove.components.targets.measure_names import meaning_of, title_of
from evogrove.tracking.reports.card_charts import CAPTIONS, card_charts

_MAX_CONFUSION_CLASSES = 30
_DESKTOP_WIDTH = 1190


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
PAGES.globals["captions"] = CAPTIONS
PAGES.filters.update(
    number=number_text,
    brief=lambda value, spread: number_text(value, significant_digits(value, 2 * spread, least=2)),
    score=score_text,
    counted="{:,}".format,
    percent=percent_text,
    measure=title_of,
    meaning=meaning_of,
    drawn=lambda card, indented: Markup(draw(card, "A tree", indented)),
    can_spread=lambda card: spread_width(card) <= _DESKTOP_WIDTH,
    typical_miss=typical_miss,
    charts=card_charts,
    commonest=_commonest,
)
