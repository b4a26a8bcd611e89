"""The pages in a real browser. Set EVOGROVE_SCREENSHOTS to a folder to keep pictures of them."""

import os
import string
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evogrove import SurrogateExplainer
from evogrove.mlproject.cli import run_job
from evogrove.tracking.progress import Remarks
from evogrove.tracking.reports.explanation import explanation_report
from tests.jobs import artifact, search

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=window.hacked=1><b>x</b>"
NAMES = [
    "WWW_MONTHLY_MINIMUM_WHOLESALE_WAREHOUSE_MEASUREMENT_WINDOW_" * 2,
    "顧客の年間購入金額の合計（税込み）",
    "Средний ежемесячный доход",
    MARKUP,
]
PROBLEMS = Path(__file__).with_name("layout_problems.js").read_text()
FIGURES_END = "document.querySelector('.figures').getBoundingClientRect().bottom"


@pytest.fixture
def show(browser, request):
    """Opens a report in a sandboxed frame, as the MLflow UI does, and checks its layout."""
    page = browser.new_page(viewport={"width": 1320, "height": 800})
    page.on("request", lambda sent: pytest.fail(f"the page fetched {sent.url}"))

    def show(html):
        page.set_content(
            f'<iframe sandbox="allow-scripts" style="width: 960px; height: 560px" '
            f'srcdoc="{escape(html)}"></iframe>'
        )
        frame = page.frames[1]
        frame.wait_for_selector("[aria-selected=true]")
        for width, font in ((390, "monospace"), (514, "DejaVu Sans"), (1280, "Arial")):
            page.eval_on_selector("iframe", f"frame => frame.style.width = '{width}px'")
            frame.add_style_tag(content=f"text {{ font-family: {font} }}")
            frame.wait_for_function(f"innerWidth == {width}")
            for tab in frame.get_by_role("tab").all()[::-1]:
                tab.dispatch_event("click")
                assert frame.evaluate(PROBLEMS) == [], (width, tab.inner_text())
                if folder := os.environ.get("EVOGROVE_SCREENSHOTS"):
                    page.screenshot(
                        path=f"{folder}/{request.node.name} {width} {tab.inner_text()}.png"
                    )
            if width == 514:
                assert frame.evaluate(FIGURES_END) <= 560
        return frame

    yield show
    page.close()


def table(classes, rows=1500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((rows, 3)).round(3), columns=NAMES[:3]).assign(
        **{MARKUP: rng.choice(NAMES[1:], rows)}
    )
    signal = X[NAMES[0]] + 0.3 * X[NAMES[1]] + 0.1 * X[NAMES[2]] + 0.2 * (X[MARKUP] == MARKUP)
    return X, np.array([MARKUP, NAMES[1], *string.ascii_lowercase[2:]])[
        pd.qcut(signal, classes, labels=False)
    ]


@pytest.mark.parametrize(("classes", "splits"), [(2, 1), (26, 30)])
def test_an_explanation_is_tidy_and_its_front_can_be_clicked(show, classes, splits):
    X, answers = table(classes, rows=6000)
    explainer = SurrogateExplainer(
        max_complexity=splits, constructed=False, generations=2, stability_runs=1, random_state=0
    )
    explainer.fit(X[:5700], answers[:5700]).choose(position=-1)
    assert explainer.complexity_ >= 0.8 * splits
    assessments = explainer.assess_front(X[5700:], predictions=answers[5700:])
    frame = show(explanation_report(MARKUP, explainer, assessments).html(Remarks([MARKUP])))
    assert frame.inner_text("h1") == frame.inner_text(".warnings li") == MARKUP
    verdict = frame.locator(".finding b").first.inner_text()
    assert assessments[-1].verdict.startswith(verdict)
    drawing = frame.locator(".picture svg:visible")
    assert drawing.get_by_text("rule ").count() == explainer.n_leaves_
    assert drawing.locator("[stroke-dasharray]").count() == assessments[-1].per_leaf.weak.sum()
    frame.get_by_role("button", name="List of rules").click()
    assert frame.locator(".listed li:visible").count() == explainer.n_leaves_

    frame.get_by_role("tab", name="Other trees").click()
    frame.click("#point-0 use")
    assert "not the chosen tree" in frame.inner_text(".front > .panel:visible h3")
    assert "no better than" in frame.inner_text(".front > .panel:visible")
    assert frame.locator(".finding b").first.text_content() == verdict


@pytest.mark.parametrize("classes", [2, 26])
def test_an_ensembles_report_is_tidy(show, client, classes):
    X, y = table(classes, 600)
    X.assign(label=y).to_parquet("rows.parquet")
    settings = (
        {"job": "evolve", "preset": "thesis", "candidates": 24, "population": 8}
        if classes == 2
        else {}
    )
    frame = show(artifact(search("rows.parquet", **settings).run_id, "report.html").read_text())
    assert frame.locator(".matrix tbody tr").count() == classes
    assert frame.locator(".matrix thead span").first.text_content() == MARKUP
    assert frame.locator("td", has_text="★ winner").count() == 1


def test_a_tradeoff_report_is_tidy(show, client):
    X, y = table(3, 300)
    X.assign(label=y).to_parquet("rows.parquet")
    result = run_job("tradeoff", data="rows.parquet", candidates=2, seeds=1, cv=2, n_jobs=1)
    frame = show(artifact(result.run_id, "report.html").read_text())
    assert frame.text_content(".finding") == result.details["verdict"]
    assert frame.inner_text("h1") == "Does predicting label in rows need a black box?"
    assert "label = " in frame.inner_text("section")


def test_mains_report_and_an_evaluations_are_tidy(show, client):
    X, y = table(2, 900)
    X.assign(label=y).to_parquet("rows.parquet")
    quick = {"data": "rows.parquet", "cv": 2, "n_jobs": 1, "model_name": "m"}
    made = run_job("main", candidates=2, query_budget=500, stability_runs=0, **quick)
    frame = show(artifact(made.run_id, "report.html").read_text())
    headings = frame.locator("h2").all_text_contents()
    assert len(headings) == len(set(headings)) and headings[0] == "Who gets which answer"
    run_job("autovoter", candidates=1, threshold=0.9, positive_class=max(y), **quick)
    flags = {"model_uri": "models:/m/1", "data": "rows.parquet", "slice_by": MARKUP}
    X.assign(**{NAMES[1]: X[NAMES[1]] + 1, MARKUP: MARKUP}).to_parquet("moved.parquet")
    assert (
        show(run_job("evaluate", **flags | {"data": "moved.parquet"}).page).locator(".pair").count()
    )
    result = run_job("evaluate", against="models:/m/2", **flags)
    frame = show(artifact(result.run_id, "report.html").read_text())
    assert (
        frame.locator(".chart svg").count() == 4 and frame.locator(".history tbody tr").count() == 2
    )
    assert frame.locator(".drift tbody tr").count() == 4
