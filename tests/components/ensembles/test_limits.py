"""`max_latency` and `max_size` bound the vote that a search chooses."""

import re
import time

import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from evogrove import AutoVoter, EnsembleEvolver, InputError
from evogrove.components.ensembles.members import tasks
from evogrove.components.ensembles.members.footprint import Footprint
from evogrove.components.ensembles.tree import members
from tests.jobs import search
from tests.samples import customers_xy

X, _ = customers_xy(rows=500)
Y = (X.age > 50) ^ X.active  # beyond a linear model
QUICK = {"generations": 1, "cv": 2, "random_state": 0}
SPACE = [LogisticRegression(), GaussianNB(), ExtraTreesClassifier(n_estimators=60)]


class Sleepy(ExtraTreesClassifier):
    def predict_proba(self, X):
        time.sleep(0.05)
        return super().predict_proba(X)


def titles(model):
    return {member.classifier.title for member in members(model.tree_)}


def test_the_leaderboard_estimates_each_members_footprint():
    model = AutoVoter(space=SPACE, **QUICK).fit(X, Y)
    board = model.leaderboard_
    assert (board[["row_latency_ms", "model_mb"]] > 0).all(axis=None)
    assert board.model_mb[board.winner].item() == pytest.approx(model.model_mb_, rel=0.6)
    assert "ExtraTrees" in titles(model) and model.unlimited_cv_score_ is None


@pytest.mark.parametrize(
    "kind",
    [
        AutoVoter,
        EnsembleEvolver,
        lambda **given: EnsembleEvolver(preset="thesis", population=8, **given),
    ],
)
def test_a_size_limit_rules_out_the_forest_and_says_what_that_cost(kind):
    model = kind(space=SPACE, max_size=0.03, **QUICK).fit(X, Y)
    assert model.model_mb_ <= 0.03 and "ExtraTrees" not in titles(model)
    assert model.unlimited_cv_score_ > model.cv_score_ + 0.1


@pytest.mark.parametrize("estimates_fail", [False, True])
def test_a_latency_limit_holds_even_if_the_estimates_are_wrong(estimates_fail, monkeypatch):
    if estimates_fail:
        real = tasks.member_footprints
        monkeypatch.setattr(
            tasks,
            "member_footprints",
            lambda *given: [Footprint(each.latency_ms / 100) for each in real(*given)],
        )
    model = AutoVoter(space=[GaussianNB(), Sleepy(5)], max_latency=30, **QUICK).fit(X, Y)
    assert titles(model) == {"GaussianNB"} and model.row_latency_ms_ < 30


def test_a_booster_is_cut_to_the_size_that_fits():
    family = {
        "class": "lightgbm.LGBMClassifier",
        "params": {"n_estimators": 256, "learning_rate": 0.02},
    }
    free = AutoVoter(space={"classifiers": {"one": family}}, **QUICK).fit(X, Y)
    limit = free.model_mb_ / 2
    cut = AutoVoter(space={"classifiers": {"one": family}}, max_size=limit, **QUICK).fit(X, Y)
    assert limit / 4 < cut.model_mb_ <= limit


def test_a_limit_that_nothing_meets_names_the_least_that_is_possible():
    with pytest.raises(InputError, match=r"max_size is 0.0001 MB") as refusal:
        AutoVoter(space=SPACE, max_size=1e-4, **QUICK).fit(X, Y)
    least = float(re.search(r"about ([\d.]+) MB", str(refusal.value))[1])
    assert AutoVoter(space=SPACE, max_size=1.1 * least, **QUICK).fit(X, Y).model_mb_ <= 1.1 * least


def test_a_job_logs_the_footprint_and_gates_on_it(client, data, tmp_path):
    result = search(data, max_size=5.0, output="out")
    stored = sum(file.stat().st_size for file in tmp_path.glob("out/model/artifacts/*/*"))
    assert result.metrics["model_mb"] == pytest.approx(stored / 1e6, rel=0.02)
    assert result.metrics["row_latency_ms"] > 0 and "The limits cost" in " ".join(result.lines)
    (tmp_path / "tree.yaml").write_text(
        "classifiers: {a: {class: sklearn.ensemble.ExtraTreesClassifier}}"
    )
    forest = {"space": "tree.yaml", "candidates": 1, "test_size": 0.5, "model_name": "m"}
    limit = 1.4 * search(data, **forest).metrics["model_mb"]
    assert "model_mb is" in search(data, max_size=limit, refit_all=True, **forest).missed_gate
