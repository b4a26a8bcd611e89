"""Target encoding and the features of texts, from the search to the exports."""

import runpy

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from evogrove import AutoVoter, AutoVoterRegressor, InputError, SurrogateExplainer
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.members.refit import refit_on
from evogrove.components.tables.checks.unseen_categories import UnseenCategories
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.parsing.cells import words_in
from evogrove.registry.exports.catalogue import export
from evogrove.registry.packaging.storage import load_model, save_model
from tests.samples import QUICK_SPACE, reviews

TABLE, NEW = reviews(1500), reviews(400, seed=1)
X, Y = TABLE.drop(columns="stars"), TABLE.stars
BOOSTED = {"class": "lightgbm.LGBMRegressor", "params": {"n_estimators": 60, "native": True}}


def search(space, **settings):
    return AutoVoterRegressor(space=space, generations=1, cv=3, random_state=0, **settings)


@pytest.fixture(scope="module")
def fitted():
    ridge = {"class": Ridge, "scalers": ["standard"]}
    return search({"regressors": {"boosted": BOOSTED, "ridge": ridge}}).fit(X, Y)


def test_words_are_learnt(fitted):
    assert fitted.score(NEW, NEW.stars) > 0.9
    assert fitted.score(NEW.assign(note="unheard of"), NEW.stars) < 0.2


def test_a_texts_features_are_the_same_to_the_last_digit_alone_and_in_a_batch(fitted):
    model = fitted.model_
    tables = next(iter(model.fitted.values()))[0].learnt
    rows = model.schema.encode(NEW.assign(note=NEW.note.mask(NEW.index % 9 == 0)), np.float32)
    alone = np.vstack([tables.transform(row[None]) for row in rows])
    np.testing.assert_array_equal(alone, tables.transform(rows))


def test_a_refit_on_other_rows_learns_their_words(fitted):
    renamed, new = (t.assign(note=t.note.str.replace("awful", "dire")) for t in (X, NEW))
    model = refit_on(fitted.model_, renamed, fitted.model_.target.encode(Y), None, seed=0)
    assert np.corrcoef(model.predict(new), NEW.stars)[0, 1] > 0.95


def test_many_categories_are_learnt():
    rows = reviews(3000).drop(columns="stars")
    odd, new_odd = (table.shop.str[1:].astype(int) % 2 for table in (rows, NEW))
    assert search([Ridge()], drop=["note"]).fit(rows, odd + rows.n / 10).score(NEW, new_odd) > 0.8


def test_columns_are_told_from_identifiers_and_codes():
    rows = X.head(600).assign(
        serial=[f"AB-{n:05}-x" for n in range(600)],
        job=[f"{a} {b} clerk" for a in "abcdefghij" for b in "klmnopqrst"] * 6,
        中文=[
            "".join(chr(0x4E00 + (n * k) % 23) for k in range(1, 9)) + str(n) for n in range(600)
        ],
    )
    read = {c.name: (c.kind, any(c.slots)) for c in infer_schema(rows, detail="words").columns}
    assert read["note"] == read["中文"] == ("text", True)
    assert read["job"] == ("category", True)
    assert read["shop"] == ("category", False)
    assert read["serial"] == ("left out", False)
    assert infer_schema(rows, text="serial", detail="words").columns[3].kind == "text"
    with pytest.raises(InputError, match="ONNX cannot carry text"):
        search([Ridge()], text=["note"], onnx=True).fit(X, Y)


@pytest.mark.parametrize("grouped", [False, True])
def test_no_row_learns_from_its_own_label_or_its_groups(grouped):
    rng, schema = np.random.default_rng(0), infer_schema(X, detail="words")
    groups = pd.factorize(X.shop)[0] if grouped else np.arange(len(X))
    noise = rng.normal(size=len(X))[groups]
    learnt = LearntFeatures.needed(schema.category_counts, schema.texts, 0)
    features = learnt.fit_transform(schema.encode(X, np.float32), noise, groups=groups)
    added = features[:, len(learnt.tables.passed) :]
    assert max(abs(np.corrcoef(f, noise)[0, 1]) for f in added.T if np.ptp(f)) < 0.15


def test_a_search_finds_nothing_in_noise():
    labels = np.random.default_rng(5).integers(2, size=len(X))
    model = AutoVoter(space=QUICK_SPACE, generations=1, cv=3, metric="roc_auc", random_state=0)
    assert model.fit(X, labels).cv_score_ < 0.55


def test_reasons_name_the_text_and_store_none_of_it(fitted):
    row = NEW[NEW.note.str.contains("awful", na=False)].head(1)
    assert fitted.predict_reasons(row).reason_1.item() == f'note is "{row.note.item()}"'
    assert list(fitted.contributions(row)) == list(X)
    assert set(" ".join(fitted.model_.background.note.dropna()).split()) == {"qzxjq"}


def test_text_is_stored_and_scripted_but_refused_by_onnx(fitted, tmp_path):
    save_model(fitted.model_, tmp_path)
    model = load_model(tmp_path)
    np.testing.assert_array_equal(model.predict_interval(NEW), fitted.predict_interval(NEW))
    assert export(model, "python", tmp_path, NEW).agreement == 1
    script = runpy.run_path(str(tmp_path / "model.py"))["build"]().fit(X, Y)
    assert script.score(NEW, NEW.stars) > 0.9
    with pytest.raises(InputError, match="cannot carry the text in 'note'"):
        export(model, "onnx", tmp_path, NEW)


def test_target_encoding_is_faithful_in_onnx(tmp_path):
    table = reviews(3000)
    estimator = search({"regressors": {"boosted": BOOSTED}}, onnx=True)
    model = estimator.fit(table.drop(columns="stars"), table.stars).model_
    assert len(model.schema.used[0].categories) > 250
    rows = NEW.assign(shop=NEW.shop.mask(NEW.n < 0.1, "new").mask(NEW.n > 0.9))
    assert export(model, "onnx", tmp_path, rows).agreement == 1


def test_catboost_encodes_categories_itself_and_says_that_onnx_cannot(tmp_path):
    params = {"iterations": 20, "learning_rate": 0.3, "depth": 3, "native": True}
    space = {"regressors": {"own": {"class": "catboost.CatBoostRegressor", "params": params}}}
    fitted = search(space, drop=["note"]).fit(X, Y)
    save_model(fitted.model_, tmp_path)
    model = load_model(tmp_path)
    np.testing.assert_array_equal(model.predict(NEW), fitted.predict(NEW))
    assert export(model, "python", tmp_path, NEW).agreement == 1
    with pytest.raises(InputError, match="Search again with `onnx"):
        export(model, "onnx", tmp_path, NEW)


def test_an_explanation_splits_on_a_word(fitted, tmp_path):
    explainer = SurrogateExplainer(
        fitted, max_complexity=2, generations=2, query_budget=300, random_state=0
    ).fit(X)
    conditions = {condition for rule in explainer.rules_ for condition in rule.conditions}
    assert {'note contains "awful"', 'note does not contain "awful"'} <= conditions
    assert explainer.score(NEW) > 0.85
    save_model(explainer.model_, tmp_path)
    assert export(load_model(tmp_path), "python", tmp_path, NEW).agreement == 1
    for name in ("sql", "onnx"):
        with pytest.raises(InputError, match="cannot carry"):
            export(explainer.model_, name, tmp_path, NEW)


@pytest.mark.parametrize("name", ["onnx", "sql"])
def test_a_tree_that_asks_about_no_word_is_exported_as_before(name, tmp_path):
    tree = SurrogateExplainer(generations=1, max_complexity=1, random_state=0).fit(X, X.n > 0.5)
    assert export(tree.model_, name, tmp_path, NEW).agreement == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't pay ❤️ 2x", ["don", "t", "pay", "2x"]),
        ("पैसे वापस चाहिए", ["पैसे", "वापस", "चाहिए"]),
        ("பணம் வேண்டும்", ["பணம்", "வேண்டும்"]),
        ("İPTAL iptal", ["iptal", "iptal"]),
        ("คืนเงิน ok", ["คื", "น", "เ", "งิ", "น", "ok"]),
        ("退款ok", ["退", "款", "ok"]),
    ],
)
def test_words_stay_whole_in_any_script(text, words):
    assert words_in(text) == words


def test_words_with_vowel_signs_make_a_text():
    words = np.random.default_rng(0).choice(["पैसे", "वापस", "चाहिए", "नहीं", "सेवा"], (200, 9))
    rows = pd.DataFrame({"note": list(map(" ".join, words))})
    [column] = infer_schema(rows, detail="words").columns
    assert (column.kind, column.note) == ("text", "the first 27 words are read")


def test_a_reason_quotes_the_start_of_a_text_without_spaces(fitted):
    row = NEW.head(1).assign(note="退" * 61 + " awful")
    reasons = fitted.predict_reasons(row).iloc[0].tolist()
    assert f'note is "{"退" * 60} …"' in reasons


def test_wordier_rows_are_read_on_and_past_that_are_warned_of(fitted):
    [note] = (column for column in fitted.model_.schema.used if column.kind == "text")
    longest = int(X.note.str.split().str.len().max())
    wordier, cut = (NEW.assign(note="um " * n + NEW.note) for n in (longest, note.slots[0]))
    assert fitted.score(wordier, NEW.stars) > 0.85
    assert not list(UnseenCategories([note]).count(wordier).warnings())
    [warning] = UnseenCategories([note]).count(cut).warnings()
    assert f"100% of the texts go on after the {note.slots[0]} words" in warning
