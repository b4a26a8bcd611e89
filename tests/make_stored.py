"""Stores samples of today's formats: `python -m tests.make_stored FOLDER`. Never rewrite old
ones."""

import contextlib
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np

from evogrove import AutoVoter, AutoVoterRegressor, SurrogateExplainer, read_table
from evogrove.components.ensembles.members.refit import refit_on
from evogrove.components.ensembles.members.timing import timing
from evogrove.components.ensembles.tree import Vote
from evogrove.components.tables.expressions import Arithmetic, Cycle, Gaps, GroupStatistic, Value
from evogrove.components.tables.structure.finding import find_structure
from evogrove.mlproject.cli import run_job
from evogrove.registry.packaging.storage import save_model
from tests.mlproject import test_text_model
from tests.samples import customers, reviews, sales

OURS = "evogrove.components.tradeoff"
MEMBERS = {
    "xgboost.XGBClassifier": {"n_estimators": 2, "max_depth": 2},
    "sklearn.ensemble.RandomForestClassifier": {"n_estimators": 2, "max_depth": 2},
    "sklearn.linear_model.LogisticRegression": {},
    f"{OURS}.evolved_tree.EvolvedTree": {},
    f"{OURS}.rule_list.RuleList": {},
    f"{OURS}.decision_table.DecisionTable": {},
    f"{OURS}.bayes_network.BayesNetwork": {"augmented": True},
    f"{OURS}.model_tree.LogisticModelTree": {},
}
OWN = "evogrove.components.ensembles.own"
REGRESSORS = {
    "regressors": {
        "lightgbm": {"class": "lightgbm.LGBMRegressor", "params": {"n_estimators": 3}},
        "catboost": {
            "class": "catboost.CatBoostRegressor",
            "params": {"iterations": 3, "depth": 2},
        },
        "network": {
            "class": f"{OWN}.network.NetworkRegressor",
            "params": {"updates": 40, "width": 3, "ramps": 2},
        },
        "kernel": {"class": f"{OWN}.kernel.KernelRegressor", "params": {"centres": 10}},
        "log": {"class": "sklearn.linear_model.Ridge", "params": {"target": "log"}},
        "poisson": {
            "class": "xgboost.XGBRegressor",
            "params": {"n_estimators": 20, "target": "poisson"},
        },
    }
}


def search(checkpoint, X, y):
    return AutoVoter(
        space=["sklearn.naive_bayes.GaussianNB"],
        generations=1,
        cv=2,
        checkpoint=checkpoint,
        random_state=0,
    ).fit(X, y)


def voting(lone):
    """One model with the members of all."""
    fitted = {member: value for model in lone for member, value in model.fitted.items()}
    calibrations = {member: value for model in lone for member, value in model.calibrations.items()}
    tree = Vote("soft", tuple(fitted))
    return replace(lone[0], tree=tree, fitted=fitted, calibrations=calibrations)


def with_features(X, y):
    """A model with a glossary, and with every kind of evolved feature."""
    glossary = {"age": {"name": "Age", "code": "007", "group": "Person"}}
    settings = {"space": ["sklearn.linear_model.LogisticRegression"], "glossary": glossary}
    base = AutoVoter(candidates=1, cv=2, random_state=0, **settings).fit(X, y).model_
    [plain], at = base.fitted, {each.column.name: n for n, each in enumerate(base.schema.features)}
    features = (
        Arithmetic("/", Value(at["spend"]), Value(at["age"])),
        GroupStatistic("target", (at["plan"],)),
        Gaps((at["spend"], at["plan"])),
    )
    member = plain._replace(features=features)
    stages = {name: {member: getattr(base, name)[plain]} for name in ("fitted", "calibrations")}
    unfitted = replace(base, tree=Vote("soft", (member,)), **stages)
    return refit_on(unfitted, X, base.target.encode(y), None, 0)


def in_time(rows):
    """A model whose members have timings and a cycle, and whose columns have a mark for a gap."""
    X, y = rows.drop(columns="sold"), rows.sold
    ridge = {"regressors": {"ridge": {"class": "sklearn.linear_model.Ridge"}}}
    base = AutoVoterRegressor(space=ridge, candidates=1, cv=2, random_state=0).fit(X, y).model_
    [plain] = base.fitted
    members = (
        plain._replace(time=timing("trend", 0.3), features=(Cycle(0, 7.0),)),
        plain._replace(time=timing("calendar")),
    )
    stages = {
        name: dict.fromkeys(members, getattr(base, name)[plain])
        for name in ("fitted", "calibrations")
    }
    unfitted = replace(base, tree=Vote("soft", members), **stages)
    structure = find_structure(X, y.to_numpy(), "date", None, None, None)
    return refit_on(unfitted, X, base.target.encode(y), None, 0, structure)


def make(folder):
    folder.mkdir(parents=True)
    table = customers(120)
    table.to_csv(folder / "rows.csv", index=False)
    X = read_table(folder / "rows.csv").drop(columns="outcome")
    y = table.outcome
    lone = [
        AutoVoter(
            space={
                "classifiers": {"one": {"class": name, "params": params, "scalers": ["squash"]}}
            },
            generations=1,
            cv=2,
            costs={"leave": 3},
            random_state=0,
        )
        .fit(X, y)
        .model_
        for name, params in MEMBERS.items()
    ]
    flat = voting(lone)
    members = flat.tree.children
    tree = Vote(
        "soft", (Vote("hard", members[:3]), *members), tuple(range(1, len(members) + 2)), 0.3
    )
    models = {"ensemble": replace(flat, tree=tree), "features": with_features(X, y)}
    for preset in ("default", "thesis"):
        models[f"surrogate-{preset}"] = (
            SurrogateExplainer(models["ensemble"], preset=preset, random_state=0).fit(X).model_
        )
    for name, model in models.items():
        save_model(model, folder / name)
    (folder / "expected.json").write_text(
        json.dumps(
            {name: model.predict_proba(X)[:, 0].round(6).tolist() for name, model in models.items()}
        )
    )
    labels = {name: model.predict(X).tolist() for name, model in models.items()}
    (folder / "labels.json").write_text(json.dumps(labels))
    worded = reviews(120)
    worded.to_csv(folder / "reviews.csv", index=False)
    regressor = voting(
        [
            AutoVoterRegressor(
                space={"regressors": {name: family}}, candidates=1, cv=3, random_state=0
            )
            .fit(worded.drop(columns="stars"), worded.stars)
            .model_
            for name, family in REGRESSORS["regressors"].items()
        ]
    )
    save_model(regressor, folder / "regressor")
    numbers = np.c_[regressor.predict(worded), regressor.predict_interval(worded)]
    (folder / "numbers.json").write_text(json.dumps({"regressor": numbers.round(5).tolist()}))
    sales(400)[::9].assign(price=lambda t: t.price.mask(t.price > 5.8, -9)).to_csv(
        folder / "sales.csv", index=False
    )
    save_model(timed := in_time(read_table(folder / "sales.csv", missing=["-9"])), folder / "timed")
    sold = timed.predict(read_table(folder / "sales.csv"))
    (folder / "sales.json").write_text(json.dumps(sold.round(4).tolist()))
    search(folder / "checkpoint", X, y)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        table.to_csv("rows.csv", index=False)
        run_job("autovoter", data="rows.csv", candidates=1, model_name="m")
        run_id = run_job(
            "explain", model_uri="models:/m/1", stability_runs=0, reference_rows=20
        ).run_id
        tags = mlflow.MlflowClient().get_model_version("m", "1").tags
        entries = {name: text for name, text in tags.items() if name.startswith("evogrove.record.")}
        (folder / "record.json").write_text(json.dumps(entries, indent=1))
        texts, liked = test_text_model.reviews(300, 0)
        encoder = test_text_model.write_encoder(Path(scratch), size=16)
        embedding = test_text_model.search(text_model=encoder).fit(texts, liked).model_
        save_model(embedding, folder / "embedding")
        texts = texts.head(20).assign(expected=embedding.predict_proba(texts.head(20))[:, 1])
        texts.to_csv(folder / "texts.csv", index=False)
        for name in ("explanation.json", "settings.json", "reference"):
            mlflow.artifacts.download_artifacts(
                run_id=run_id, artifact_path=name, dst_path=str(folder / "run")
            )


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
