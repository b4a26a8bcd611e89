"""What the reports tell a reader who knows the business, and not the libraries."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evogrove import SurrogateExplainer
from evogrove.components.ensembles.spaces import loading
from evogrove.components.ensembles.tree import Member, Step, Vote
from evogrove.components.ensembles.words import name_of, tree_words
from evogrove.components.evaluation.drift import drift_table, why_not_drifted
from evogrove.components.tables.schema import Column, Schema
from evogrove.mlproject.cli import run_job
from evogrove.tracking.reports.explanation import explanation_report
from tests.jobs import QUICK_EXPLAIN, artifact, search
from tests.samples import customers, houses


def visible(page, heading=None):
    """Give the text of a page or of one section, without what is folded away."""
    if heading:
        page = page.partition(f"<h2>{heading}")[2].partition("</section>")[0]
    page = re.sub(r"(?s)<(details|style|script)\b.*?</\1>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_every_member_of_our_spaces_has_a_name_in_words():
    spaces = "".join(path.read_text() for path in Path(loading.__file__).parent.glob("*.yaml"))
    members = [Member(Step(path)) for path in set(re.findall(r"class: ([\w.]+)", spaces))]
    assert len(members) > 20
    assert [each for each in members if name_of(each) == each.classifier.title] == []
    forest, own = Member(Step("sklearn.ensemble.RandomForestClassifier")), Member(Step("a.Own"))
    vote = Vote("soft", (own, forest), (1, 3))
    assert tree_words(vote) == "a vote of 2 models: 75% random forest, 25% Own"


def test_a_search_uses_the_glossary_and_folds_its_code_away(client, tmp_path):
    customers().rename(columns={"plan": "PLN", "age": "AGE"}).to_csv("rows.csv", index=False)
    (tmp_path / "names.yaml").write_text("PLN: Tariff\nAGE: Years")
    named = {"slice_by": "PLN", "monotone": "AGE=up", "positive_class": "leave"}
    result = search("rows.csv", glossary="names.yaml", **named)
    columns = visible(result.page, "How the columns were read")
    assert "PLN Tariff" in columns and "AGE Years" in columns
    rest = visible(result.page).replace(columns, "") + " ".join(result.lines)
    assert "never falls as Years rises" in rest and "Rows with Tariff =" in rest
    assert not re.search(r"PLN|AGE|\w=\w|\bsays\b", rest)
    weights = re.findall(r"(\d+)%", visible(result.page, "What the model is made of"))
    assert len(weights) == result.metrics["members"] and sum(map(int, weights)) in (99, 100, 101)
    assert client.get_run(result.run_id).data.tags["evogrove.decision"].startswith("says ")


def test_the_verdict_and_the_short_rules_name_the_weak_rule():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((1200, 2)).round(2), columns=["a", "b"])
    answers = np.where((X.a > 0.8) | (X.b > 0.8), "yes", "no")
    explainer = SurrogateExplainer(
        max_complexity=2, constructed=False, generations=2, stability_runs=0, random_state=0
    ).fit(X[:800], answers[:800])
    spoilt = ((X.b > 0.8) & (X.a < 0.4)).to_numpy()
    later = np.where(spoilt, "no", answers)[800:]
    assessments = explainer.assess_front(X[800:], predictions=later)
    page = explanation_report("A tree", explainer, assessments).html()
    [weak] = assessments[-1].per_leaf.query("weak").rule
    others = " and ".join(str(rule) for rule in (1, 2, 3) if rule != weak)
    assert re.search(f"can rely on rules {others}: .* Do not rely on rule {weak}", visible(page))
    short = visible(page, "Who gets which answer")
    assert re.findall(r"(\w) [≥>] [\d.]+ weak Rule (\d)", short) == [("b", str(weak))]
    assert short.count("the model agrees on") == 2
    chosen = page.partition("rules: the chosen tree")[2].partition("</section>")[0]
    assert 'class="picture"' in chosen


def test_a_regression_is_told_in_the_labels_units(client):
    houses().to_csv("rows.csv", index=False)
    made = search("rows.csv", "main", candidates=1, model_name="m", **QUICK_EXPLAIN)
    miss, baseline = re.search(
        r"miss of price is ([\d,.]+), against ([\d,.]+) for always", visible(made.page)
    ).groups()
    assert number(miss) == pytest.approx(made.metrics["test_mae"], rel=0.001)
    assert number(baseline) > number(miss)
    rules = pd.read_csv(artifact(made.details["explanation_run_id"], "rules.csv")).dropna()
    [shown] = re.findall(r"([\d,.]+) Tree's miss", visible(made.page))
    assert number(shown) ** 2 == pytest.approx(
        np.average(rules.rmse**2, None, rules.rows), rel=0.01
    )
    note = client.get_run(made.run_id).data.tags["mlflow.note.content"]
    assert re.match(rf"\[Report]\(\S+/{made.run_id}/artifacts/report.html", note)

    rival = search("rows.csv", candidates=1, drop="area", model_name="m")
    new = houses(100, seed=1)
    new.assign(price=2 * new.price).to_csv("new.csv", index=False)
    later = run_job("evaluate", model_uri=made.model_uri, against=rival.model_uri, data="new.csv")
    [bias] = re.findall(r"too low, by ([\d,.]+) on average", later.lines[0])
    assert number(bias) == pytest.approx(new.price.mean(), rel=0.1)
    assert "version 2 misses by" in visible(later.page, "Where the two models differ")
    changes = pd.read_csv(artifact(later.run_id, "changes.csv"))
    assert changes["version 1 misses by"].mean() == pytest.approx(later.metrics["test_mae"])


def number(text):
    return float(text.replace(",", ""))


def test_a_large_psi_that_is_no_drift_says_why():
    def row(then, now):
        schema = Schema((Column("x", "category", categories=tuple("abcdefgh")),))
        return drift_table(schema, pd.DataFrame({"x": then}), pd.DataFrame({"x": now})).iloc[0]

    few = row(list("abcdefgh") * 50, list("abcdefg") * 3)
    rare = row(list("ab") * 2000, list("ab") * 1900 + ["c"] * 200)
    moved = row(list("ab") * 2000, list("abbb") * 1000)
    assert min(few.psi, rare.psi, moved.psi) > 0.25
    assert [few.drifted, rare.drifted, moved.drifted] == [False, False, True]
    reasons = [why_not_drifted(each["size"], each.drift, each.psi) for each in (few, rare, moved)]
    assert "chance" in reasons[0] and "only 5% of rows moved" in reasons[1] and not reasons[2]
