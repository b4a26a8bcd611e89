"""A search starts from an earlier model's recipe, and from nothing that was fitted or scored."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import evogrove
from evogrove import AutoVoter, AutoVoterRegressor, EnsembleEvolverRegressor, InputError
from evogrove.components.base.start_from import InheritanceWarning
from evogrove.components.ensembles.tree import influence, members
from evogrove.registry.packaging.storage import load_model
from tests.components.ensembles.test_evolved_features import LINEAR, NOISE, PLANTED
from tests.components.ensembles.test_evolved_features import X as LOANS
from tests.samples import QUICK_SPACE, customers_xy, houses_xy

QUICK = {"cv": 2, "random_state": 0}
X, Y = customers_xy(rows=400)


@pytest.fixture(scope="module")
def parent():
    return AutoVoter(candidates=3, **QUICK).fit(X, Y)


def test_with_no_generations_the_recipe_is_refitted_and_nothing_leaks(parent):
    shuffled = np.random.default_rng(0).permutation(Y)
    child = clone(AutoVoter(start_from=parent, generations=0, **QUICK)).fit(X, shuffled)
    assert child.tree_ == parent.tree_ and child.n_evaluations_ == len(members(parent.tree_))
    assert child.model_.calibrations != parent.model_.calibrations
    new_X, new_y = customers_xy(rows=2000, seed=5)
    old, new = (roc_auc_score(new_y, each.predict_proba(new_X)[:, 1]) for each in (parent, child))
    assert old > 0.8 > new


def test_the_vote_comes_first_and_then_what_was_not_tried(parent, client, tmp_path):
    tmp_path /= "model"
    evogrove.save_model(parent, tmp_path)
    heirs = len(members(parent.tree_))
    first, later = (
        AutoVoter(start_from=str(tmp_path), candidates=count, **QUICK).fit(X, Y)
        for count in (heirs, heirs + 2)
    )
    assert set(first.model_.tried) == set(parent.model_.tried)
    assert len(later.model_.tried) == len(parent.model_.tried) + 2
    assert first.cv_score_ == pytest.approx(parent.cv_score_, abs=0.02)


def test_features_follow_their_columns_and_what_is_gone_is_named():
    y = PLANTED["Mortgage ÷ Value"](LOANS) + PLANTED["by region and branch"](LOANS) + 0.3 * NOISE
    old = EnsembleEvolverRegressor(space=LINEAR, generations=1, **QUICK).fit(LOANS, y)
    moved = LOANS.drop(columns="branch").assign(extra=NOISE[::-1]).iloc[:, ::-1]
    with pytest.warns(InheritanceWarning):
        new = AutoVoterRegressor(start_from=old, generations=0, **QUICK).fit(moved, y)
    kept = {text for text in old.features_.feature if "branch" not in text}
    assert set(new.features_.feature) == kept and 0 < len(kept) < len(old.features_)
    assert new.features_.gain.isna().all()
    notes = " ".join(new.inheritance_notes_)
    assert all(word in notes for word in ("read 'branch'", "reads 'extra'", "by region and branch"))


def test_new_classes_lost_constraints_and_forbidden_members_are_said():
    old = AutoVoter(
        space=QUICK_SPACE[:1], candidates=1, monotone={"age": "up"}, positive_class="stay", **QUICK
    ).fit(X, Y)
    y = Y.where(np.arange(len(Y)) % 5 > 0, "pause")
    with pytest.warns(InheritanceWarning):
        new = AutoVoter(start_from=old, space=[GaussianNB()], candidates=1, **QUICK).fit(X, y)
    notes = " ".join(new.inheritance_notes_)
    assert all(word in notes for word in ("'pause'", "monotone in 'age'", "LogisticRegression"))
    assert [member.classifier.title for member in influence(new.tree_)] == ["GaussianNB"]
    with pytest.raises(InputError, match="Nothing is left to refit"):
        new.set_params(generations=0).fit(X, y)


def test_another_task_or_a_foreign_model_gets_a_message(parent):
    with pytest.raises(InputError, match="predicts classes, and this target is numbers"):
        AutoVoterRegressor(start_from=parent, **QUICK).fit(*houses_xy())
    with pytest.raises(InputError, match="this LogisticRegression is not"):
        AutoVoter(start_from=LogisticRegression(), **QUICK).fit(X, Y)


@pytest.mark.filterwarnings("ignore::evogrove.components.base.start_from.InheritanceWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_an_earlier_format_will_do(version):
    folder = Path(__file__).parents[2] / "stored" / str(version)
    old = load_model(folder / "ensemble")
    rows = evogrove.read_table(folder / "rows.csv")
    new = AutoVoter(start_from=old, generations=0, **QUICK).fit(rows, old.predict(rows))
    assert influence(new.tree_) == influence(old.tree) and new.model_.calibration
