"""A newcomer's way through the real MLflow UI, and the run descriptions that it shows."""

import html
import re

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evogrove.components.base.errors import JobError
from evogrove.components.base.escaping import as_text, printable
from evogrove.mlproject.cli import run_job
from evogrove.tracking.notes import write_note
from tests.jobs import QUICK_EXPLAIN, all_runs, explanation_tags, search
from tests.samples import customers

NOTE = "mlflow.note.content"
LABEL = "[a](/b) <i>*c*</i> `d` @e :+1: _f_ www.g.test"


def test_the_report_is_a_click_from_the_main_run_and_from_the_version(
    client, server, browser, tmp_path, monkeypatch
):
    home = f"http://127.0.0.1:{server}/"
    mlflow.set_tracking_uri(home)
    experiment = mlflow.create_experiment("in the UI", str(tmp_path / "artifacts"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    table = customers()
    table[table.columns[-1]] = (
        table.iloc[:, -1].eq(table.iloc[0, -1]).map({True: LABEL, False: "no"})
    )
    table.to_csv("rows.csv", index=False)
    result = search("rows.csv", "main", model_name="a #1?", query_budget=300, stability_runs=0)
    [address] = re.findall(r"#/experiments/\S+", "\n".join(result.next_steps))
    with browser.new_context() as tabs:
        tabs.route(lambda url: url.startswith("http") and home not in url, lambda r: r.abort())

        def follow(page, title):
            with tabs.expect_page() as opened:
                page.get_by_role("link", name=title, exact=True).first.dispatch_event("click")
            return opened.value

        def report_title(page):
            return page.frame_locator("iframe").locator("h1").inner_text()

        page = tabs.new_page()
        page.goto(home + address)
        assert page.get_by_text(f"THEN {LABEL}").first.locator("*").count() == 0
        assert report_title(follow(page, "Report")) == "Model 'a #1?', which predicts outcome"
        version = follow(page, "a #1? version 1")
        version.get_by_text(re.compile(r"Inputs \(\d+\)")).click()
        for column in table.columns[:-1]:
            version.get_by_role("row").filter(has_text=column).first.wait_for()
        explanation = follow(version, "Explanation by evogrove")
        assert report_title(explanation) == "Model 'a #1?', which predicts outcome"
        assert "Fidelity" in explanation.frame_locator("iframe").locator("body").inner_text()


@pytest.mark.usefixtures("searched", "forked_explanations")
def test_a_watchers_explanations_are_nested_in_the_run_of_mlflow_run(client, monkeypatch):
    watcher = client.create_run(client.get_experiment_by_name("test").experiment_id).info.run_id
    monkeypatch.setenv("MLFLOW_RUN_ID", watcher)
    run_job("watch", once=True, **QUICK_EXPLAIN)
    explained = client.get_run(explanation_tags(client, "churn")["run_id"]).data.tags
    assert explained["mlflow.parentRunId"] == watcher and "Fidelity" in explained[NOTE]
    assert explained["evogrove.model_uri"] == "models:/churn-surrogate/1"
    assert client.get_run(watcher).info.run_name == "watch all models"


def test_a_failed_run_says_why(client, data, tmp_path):
    (tmp_path / "space.yaml").write_text("classifiers: {bad: {class: tests.samples.Failing}}")
    with pytest.raises(JobError):
        search(data, space="space.yaml")
    assert all_runs(client)[0].data.tags[NOTE].startswith("Error: Every candidate failed")


def test_a_long_note_keeps_its_links_and_a_users_note_stays(client):
    for own in (None, "Ours."):
        with mlflow.start_run(description=own) as run:
            write_note(run.info.run_id, ["a line"] * 2000, {"Report": "#/page"})
        note = client.get_run(run.info.run_id).data.tags[NOTE]
        assert note == own if own else re.fullmatch(r"\[Report]\(#/page\)(\n\na line)+\n\n…", note)


@given(st.text(st.sampled_from("ab1 _*[]()<>&#;:@`\\.\né")))
def test_escaped_text_reads_the_same_and_holds_no_markup(text):
    assert html.unescape(as_text(text)) == printable(text)
    assert not re.search(r"[*\[\]<>`\\&]", re.sub(r"&#\d+;", "", as_text(text)))
