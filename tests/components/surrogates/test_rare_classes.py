import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, r2_score

from evogrove import InputError
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import has_formula, leaves
from tests.components.surrogates.test_explainer import quick
from tests.samples import chance_of_event, rare_events

X, Y = rare_events(3000)
X_NEW, _ = rare_events(3000, seed=1)


def frauds(rows):
    return np.where(chance_of_event(rows) > 0.3, "fraud", "ok")


def grades(rows):
    return np.array(list("abcde"))[np.digitize(rows.debt, [-1, 0, 1, 2.2])]


def test_a_gate_that_the_majority_would_pass_does_not_pick_it():
    explainer = quick(frauds, min_fidelity=0.9, constructed=False).fit(X)
    assessment = explainer.assess(X_NEW)
    assert assessment.majority_fidelity > 0.9
    assert assessment.beats_majority
    assert assessment.balanced_fidelity > 0.85


def test_the_figures_are_scikit_learns_and_the_weakest_class_leads():
    explainer = quick(frauds, max_complexity=1, label_name="status").fit(X)
    assessment = explainer.assess(X_NEW)
    y_model, y_tree = frauds(X_NEW), explainer.predict(X_NEW)
    assert assessment.fidelity == pytest.approx(f1_score(y_model, y_tree, average="weighted"))
    assert assessment.balanced_fidelity == pytest.approx(f1_score(y_model, y_tree, average="macro"))
    true_positives = ((y_model == "fraud") & (y_tree == "fraud")).sum()
    assert (
        f"predicts status = fraud ({true_positives} of {(y_model == 'fraud').sum()})"
        in assessment.verdict
    )
    assert assessment.fidelity > 0.95
    assert not assessment.faithful


def test_the_empty_tree_is_faithful_only_to_a_model_with_one_answer():
    empty = quick(frauds).fit(X).choose(position=0).assess(X_NEW)
    assert "no better than always giving the commonest answer" in empty.verdict
    assert not empty.faithful
    assert quick(lambda rows: np.full(len(rows), "ok")).fit(X).assess(X_NEW).faithful


def test_a_leafs_shares_are_those_of_its_real_rows():
    model = quick(frauds, max_complexity=3).fit(X).model_
    counted = pd.crosstab(model.leaf_of(X), frauds(X))
    assert [list(leaf.value) for leaf in leaves(model.tree)] == counted.to_numpy().tolist()


def test_missing_classes_are_named_and_one_can_be_explained_against_the_rest():
    assessment = quick(grades, max_complexity=2).fit(X).assess(X_NEW)
    assert len(assessment.missing_classes) == 2
    assert "`for_class`" in assessment.verdict
    explainer = quick(grades, max_complexity=2, for_class="e").fit(X)
    assert set(explainer.predict(X_NEW)) == {"e", "not e"}
    assert explainer.assess(X_NEW).class_fidelity > 0.9
    with pytest.raises(InputError, match="'f'"):
        quick(grades, for_class="f").fit(X)


def test_imitating_probabilities_gives_leaf_means_and_r_squared():
    box = LogisticRegression().fit(X, Y)
    explainer = quick(box, imitate="probabilities", for_class="fraud", constructed=False).fit(X)
    model = Surrogate.from_json(explainer.model_.to_json())
    means = pd.Series(box.predict_proba(X)[:, 0]).groupby(model.leaf_of(X)).transform("mean")
    np.testing.assert_allclose(model.predict(X), means, atol=0.02)
    r_squared = r2_score(box.predict_proba(X_NEW)[:, 0], model.predict(X_NEW))
    assert explainer.assess(X_NEW).fidelity == pytest.approx(r_squared)
    assert "THEN the probability of fraud is 0." in str(explainer.rules_[0])


def test_averaged_labels_are_not_passed_off_as_scores():
    box = LogisticRegression().fit(X, Y == "fraud")
    with pytest.raises(InputError, match="not a score"):
        quick(box, task="regression").fit(X)
    with pytest.raises(InputError, match="no probabilities"):
        quick(frauds, imitate="probabilities").fit(X)


def test_a_formula_that_gains_little_gives_way_to_plain_splits():
    explainer = quick(lambda rows: rows.debt + 0.04 * rows.age > 0).fit(X)
    assert not any(has_formula(point.model.tree) for point in explainer.front_)


def test_a_regressors_rule_on_few_rows_is_flagged():
    explainer = quick(lambda rows: np.where(rows.debt > 2.7, 500.5, 0.5), task="regression").fit(X)
    assert re.search(
        r"Rules? .* (tested|fitted) on (only|at most) \d+ ", explainer.assess(X_NEW).verdict
    )


@pytest.mark.parametrize(("box", "rare", "max_debt"), [(frauds, "fraud", 0.3), (grades, "e", 1.3)])
def test_without_a_held_out_row_of_a_class_there_is_no_verdict(box, rare, max_debt):
    assessment = quick(box).fit(X).assess(X_NEW[(X_NEW.debt < max_debt) & (X_NEW.age > -2)])
    assert rare in assessment.unchecked_classes
    assert assessment.verdict.startswith("These held-out rows cannot show")
    assert not assessment.faithful


def test_a_rows_rule_names_a_gap_that_training_never_met():
    explainer = quick(frauds, max_complexity=1).fit(X)
    assert "or debt is missing" in explainer.explain_row(X.head(1).assign(debt=np.nan)).path[0]
    assert "missing" not in explainer.explain_row(X.head(1)).path[0]
