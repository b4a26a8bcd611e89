"""The evolver finds features that pay, and every form of the model computes them alike."""

import random
import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

from evogrove import AutoVoterRegressor, EnsembleEvolver, EnsembleEvolverRegressor
from evogrove.components.ensembles.features.grammar import MAX_OPERANDS, Grammar
from evogrove.components.ensembles.members.evolved import EvolvedFeatures
from evogrove.components.ensembles.members.refit import refit_on
from evogrove.components.ensembles.monotone import worst_reversals
from evogrove.components.ensembles.tree import Member, Step, Vote, evolved_features
from evogrove.components.runtime.formulas import FormulaProgram, group_statistics
from evogrove.components.runtime.outputs import Line
from evogrove.components.tables.expressions import (
    Arithmetic,
    Gaps,
    GroupStatistic,
    Value,
    occurrences,
    operands,
    parts,
)
from evogrove.components.tables.inference import infer_schema
from evogrove.mlproject.cli import run_job
from evogrove.registry.exports.catalogue import export
from evogrove.registry.packaging.storage import load_model, save_model

LINEAR = {"regressors": {"ridge": {"class": Ridge, "scalers": ["standard"]}}}
LOGISTIC = {"classifiers": {"one": {"class": LogisticRegression, "scalers": ["standard"]}}}
QUICK = {"generations": 1, "population": 60, "cv": 3, "random_state": 0}


def loans(rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    applied = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 2000, rows), "D")
    table = pd.DataFrame(
        {
            "Mortgage": rng.lognormal(4, 0.7, rows).round(1),
            "Value": rng.lognormal(4.5, 0.7, rows).round(1),
            "age": rng.normal(40, 10, rows).round(1),
            "income": rng.normal(50, 10, rows).round(1),
            "region": rng.choice(list("abcde"), rows),
            "branch": rng.choice([f"b{n}" for n in range(15)], rows),
            "applied": applied,
            "paid": applied + pd.to_timedelta(rng.integers(0, 60, rows), "D"),
        }
    )
    table[["age", "income"]] = table[["age", "income"]].mask(rng.random((rows, 2)) < 0.2)
    return table


X, NEW = loans(), loans(600, seed=1)
NOISE = np.random.default_rng(2).normal(size=len(X))
PLANTED = {
    "Mortgage ÷ Value": lambda t: (t.Mortgage / t.Value).clip(upper=4),
    "by region and branch": lambda t: (t.region.map(ord) * t.branch.str[1:].astype(int)) % 3,
    "paid − applied": lambda t: ((t.paid - t.applied).dt.days - 30).abs() / 8,
    "number of missing cells": lambda t: 4.0 * (t.isna().sum(axis=1) == 1),
}


@pytest.mark.parametrize("words", list(PLANTED)[:2])
def test_a_planted_feature_is_found_named_and_pays_on_new_rows(words):
    truth = PLANTED[words]
    y = truth(X) + 0.3 * NOISE
    evolved = EnsembleEvolverRegressor(space=LINEAR, **QUICK).fit(X, y)
    plain = EnsembleEvolverRegressor(space=LINEAR, max_features=0, **QUICK).fit(X, y)
    best = evolved.features_.iloc[0]
    assert words in best.feature or "Value ÷ Mortgage" in best.feature
    assert best.gain > 0.1 and plain.features_.empty
    assert 1 - evolved.score(NEW, truth(NEW)) < 0.7 * (1 - plain.score(NEW, truth(NEW)))


@pytest.mark.parametrize("words", list(PLANTED)[2:])
def test_spans_of_time_and_counts_of_gaps_are_found(words):
    space = ["sklearn.ensemble.HistGradientBoostingRegressor"] if "paid" in words else LINEAR
    search = EnsembleEvolverRegressor(space=space, **QUICK | {"population": 150})
    found = search.fit(X, PLANTED[words](X) + 0.3 * NOISE).features_.feature[0]
    assert words in found or "applied − paid" in found


def test_on_noise_the_score_stays_at_chance_and_does_not_flatter():
    leads, chances = [], []
    for seed in range(4):
        y, new_y = np.split(np.random.default_rng(seed).random(1800) < 0.3, [1200])
        evolved, plain = (
            EnsembleEvolver(space=LOGISTIC, metric="roc_auc", max_features=most, **QUICK).fit(X, y)
            for most in (20, 0)
        )
        leads.append(evolved.cv_score_ - plain.cv_score_)
        chances.append(roc_auc_score(new_y, evolved.predict_proba(NEW)[:, 1]))
    assert np.mean(leads) < 0.01 and abs(np.mean(chances) - 0.5) < 0.03


def test_max_features_and_monotone_columns_bound_the_features():
    y = sum(truth(X) for truth in PLANTED.values()) + 0.3 * NOISE
    search = EnsembleEvolverRegressor(
        space=LINEAR, max_features=2, monotone={"Mortgage": "up"}, **QUICK
    ).fit(X, y)
    assert 0 < len(search.features_) <= 2 and "Mortgage" not in "".join(search.features_.feature)
    assert max(worst_reversals(search.model_, NEW).values()) < 1e-6
    assert list(search.contributions(NEW.head(2))) == list(X)


@pytest.mark.parametrize("split", ["groups", "time"])
def test_a_search_with_groups_or_time_order_resumes_with_the_same_features(split, tmp_path):
    y = PLANTED["by region and branch"](X) + 0.3 * NOISE
    cv, groups = (3, X.index // 4) if split == "groups" else (TimeSeriesSplit(3), None)
    search = EnsembleEvolverRegressor(space=LINEAR, checkpoint=tmp_path, **QUICK | {"cv": cv})
    first = search.fit(X, y, groups=groups).predict(NEW)
    assert len(search.features_) and search.n_fits_
    np.testing.assert_array_equal(search.fit(X, y, groups=groups).predict(NEW), first)
    assert search.n_fits_ == 0


SCHEMA = infer_schema(X)
ENCODED = SCHEMA.encode(X, np.float32)


def drawn(seed):
    rng = random.Random(seed)
    grammar = Grammar(SCHEMA, ENCODED, dict.fromkeys(range(ENCODED.shape[1]), 1.0), [0], rng)
    found = [grammar.draw() for _ in range(6)]
    for _ in range(20):
        found.append(grammar.mutate(grammar.cross(rng.choice(found), rng.choice(found))))
    return tuple(dict.fromkeys(found))


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_any_bred_expression_is_well_typed_and_served_as_it_was_trained(seed):
    expressions = drawn(seed)
    dates = {n for n, feature in enumerate(SCHEMA.features) if feature.date_part == "date"}
    for expression in expressions:
        assert len(operands(expression)) <= MAX_OPERANDS
        for _, part in parts(expression):
            if isinstance(part, Arithmetic) and {part.left, part.right} & set(map(Value, dates)):
                assert part.operator == "-" and set(occurrences(part)) == dates
            assert not isinstance(part, Value) or not SCHEMA.category_counts[part.feature]
    whole, half = (EvolvedFeatures(expressions, SCHEMA.origins, 0) for _ in range(2))
    trained = whole.fit_columns(ENCODED, NOISE)
    stages = [half.fit(ENCODED[:600], NOISE[:600]).formulas_, whole.formulas_]
    with np.errstate(all="ignore"):
        together = FormulaProgram(stages).columns(ENCODED).T.astype(np.float32)
    np.testing.assert_array_equal(together, np.hstack([each.columns(ENCODED) for each in stages]))
    plain = [not group_statistics([expression]) for expression in expressions]
    np.testing.assert_array_equal(whole.formulas_.columns(ENCODED)[:, plain], trained[:, plain])


def test_a_training_rows_statistics_hold_neither_its_label_nor_itself():
    ids = np.repeat(np.arange(75.0), 8)[:, None].astype(np.float32)
    y = np.random.default_rng(0).normal(size=600)
    stage = EvolvedFeatures((GroupStatistic("target", (0,)), GroupStatistic("count", (0,))), [0], 0)
    mean, count = stage.fit_columns(ids, y).T
    assert abs(np.corrcoef(mean, y)[0, 1]) < 0.15 and (count == 7).all()
    assert np.corrcoef(stage.formulas_.columns(ids)[:, 0], y)[0, 1] > 0.25


def test_every_kind_of_feature_is_stored_exported_and_refitted(tmp_path):
    table, new = (t.drop(columns=["applied", "paid"]).eval("Value = Value + 1e7") for t in (X, NEW))
    y = (X.Mortgage / X.Value + PLANTED["by region and branch"](X)).to_numpy()
    base = AutoVoterRegressor(space=LINEAR, candidates=1, cv=2, random_state=0).fit(table, y).model_
    features = (
        Arithmetic("/", Value(0), Value(1)),
        Arithmetic("-", Value(2), GroupStatistic("mean", (4,), 2)),
        GroupStatistic("target", (4, 5)),
        GroupStatistic("count", (4, 5)),
        Gaps((2, 3)),
    )
    booster = Step.of("lightgbm.LGBMRegressor", {"n_estimators": 20, "native": True})
    ridge = Member(Step("sklearn.linear_model.Ridge"), "standard")
    chosen = (ridge, ridge._replace(features=features[1:3]), Member(booster, features=features))
    stages = {"fitted": dict.fromkeys(chosen, base.fitted[ridge]), "tree": Vote("soft", chosen)}
    unfitted = replace(base, calibrations=dict.fromkeys(chosen, Line()), **stages)
    model = refit_on(unfitted, table, base.target.encode(y), None, 0)
    new.loc[:9, "branch"], new.loc[5:14, "region"] = "unseen", None
    save_model(model, tmp_path)
    loaded = load_model(tmp_path)
    assert set(evolved_features(loaded.tree)) == set(features)
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))
    assert loaded.predict_row(new.iloc[7])["prediction"] == pytest.approx(model.predict(new)[7])
    exports = [export(loaded, name, tmp_path, new) for name in ("onnx", "python")]
    assert [each.agreement for each in exports] == [1, 1]
    script = runpy.run_path(str(exports[1].path))["build"]().fit(table, y)
    assert np.corrcoef(script.predict(new), model.predict(new))[0, 1] > 0.98


def test_a_job_logs_cheap_generations_and_lists_its_features(client, tmp_path):
    X.assign(risk=PLANTED["Mortgage ÷ Value"](X) + 0.3 * NOISE).to_csv("loans.csv", index=False)
    (tmp_path / "space.yaml").write_text("regressors: {r: {class: sklearn.linear_model.Ridge}}")
    result = run_job("evolve", data="loans.csv", space="space.yaml", candidates=2, n_jobs=1)
    means, scores = (
        [metric.value for metric in client.get_metric_history(result.run_id, name)]
        for name in ("mean_feature_fitness", "best_cv_rmse")
    )
    assert len(means) >= 10 and means[-1] > means[0] and scores[-1] < scores[0]
    listed = pd.read_csv(client.download_artifacts(result.run_id, "features.csv", tmp_path))
    assert len(listed) == result.metrics["evolved_features"] > 0
    assert listed.feature[0] in result.page and listed.feature[0] in " ".join(result.lines)


def test_a_job_says_when_it_loses_to_a_random_forest(client, tmp_path):
    X.assign(label=(X.Mortgage > 55) ^ (X.Value > 90)).to_csv("loans.csv", index=False)
    for kind, warns in (("naive_bayes.GaussianNB", True), ("tree.DecisionTreeClassifier", False)):
        (tmp_path / "space.yaml").write_text(f"classifiers: {{one: {{class: sklearn.{kind}}}}}")
        flags = {"space": "space.yaml", "candidates": 1, "n_jobs": 1, "drop": "applied,paid,age"}
        assert (
            "random forest beats" in run_job("autovoter", data="loans.csv", **flags).page
        ) == warns


def test_a_feature_that_fails_its_trial_is_in_no_member():
    y = PLANTED["Mortgage ÷ Value"](X) + 0.3 * NOISE
    search = EnsembleEvolverRegressor(space=["sklearn.dummy.DummyRegressor"], **QUICK).fit(X, y)
    assert search.n_evaluations_ == 2
    assert not search.leaderboard_.candidate.str.contains("evolved").any()


def test_a_count_of_gaps_is_inherited_beside_a_monotone_column():
    y = 4.0 * (X.isna().sum(axis=1) == 1) + X.age.fillna(40) / 20
    settings = {"space": LINEAR, "monotone": {"age": "up"}} | QUICK
    first = EnsembleEvolverRegressor(**settings).fit(X, y)
    again = EnsembleEvolverRegressor(**settings | {"generations": 0, "start_from": first}).fit(X, y)
    assert "missing cells" in "".join(first.features_.feature)
    assert list(again.features_.feature) == list(first.features_.feature)
