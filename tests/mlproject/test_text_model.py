"""`text_model`, with an encoder that knows which of 4,000 made-up words are praise."""

import itertools
import json
import pickle
import shutil
import time
from collections import Counter

import mlflow
import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import evogrove
from evogrove import AutoVoter, AutoVoterRegressor, load_model, save_model
from evogrove.components.base.errors import InputError
from evogrove.components.tables.encoder import Encoder
from evogrove.components.tables.encoder_files import SUGGESTED, load_encoder
from evogrove.components.tables.inference import ColumnWarning
from evogrove.registry.exports.catalogue import export

WORDS = ["".join(letters) for letters in itertools.product("bcdfghkl", repeat=4)][:4000]
OPENINGS = ["we thought that it was", "my friend said it looked", "all in all this seems"]
QUICK = {"candidates": 1, "cv": 3, "random_state": 0, "scheduler": "synchronous"}
SIZE = 64


def reviews(rows, seed):
    """No word of praise or blame is in enough rows to be learnt."""
    rng = np.random.default_rng(seed)
    liked = rng.integers(2, size=rows)
    words = 2 * rng.integers(len(WORDS) // 2, size=(rows, 3)) + liked[:, None]
    texts = [" ".join([rng.choice(OPENINGS), *(WORDS[n] for n in own)]) for own in words]
    return pd.DataFrame({"review": texts, "age": rng.normal(size=rows)}), liked


def write_encoder(folder, knows_praise=True, size=SIZE):
    """Like a real one, its graph quantises by the range of the whole batch."""
    table = np.random.default_rng(0).normal(size=(len(WORDS) + 1, size)).astype(np.float32)
    table[:, 0] += 4 * knows_praise * (np.arange(len(table)) % 2 - 0.5)
    table[-1] = 0
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        encoder (int64[b, t] input_ids, int64[b, t] attention_mask) => (float[b, t, {size}] out) {{
            vectors = Gather(table, input_ids)
            rounded, scale, zero = DynamicQuantizeLinear(vectors)
            out = DequantizeLinear(rounded, scale, zero)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, folder / "model.onnx")
    vocabulary = {word: code for code, word in enumerate([*WORDS, "?"])}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def search(**settings):
    return AutoVoter(space=[LogisticRegression()], **QUICK | settings)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def fitted(encoder):
    return search(text_model=encoder).fit(*reviews(300, 0))


@pytest.fixture
def encoded(monkeypatch):
    """How often each text has been run through an encoder."""
    counts, run = Counter(), Encoder._run
    monkeypatch.setattr(
        Encoder, "_run", lambda self, text: counts.update([text]) or run(self, text)
    )
    return counts


def test_an_encoder_that_pays_is_kept_and_gets_the_credit_as_one_column(fitted):
    X, y = reviews(200, 1)
    assert search().fit(*reviews(300, 0)).score(X, y) < 0.65
    assert fitted.score(X, y) > 0.95
    assert "carries the text model" in fitted.text_model_note_
    contributions = fitted.contributions(X.head(20))
    assert list(contributions) == ["review", "age"]
    assert ((contributions.review > 0.2) == y[:20]).all()
    assert ((contributions.review < -0.2) != y[:20]).all()


def test_an_encoder_that_does_not_pay_leaves_the_model_as_without_it(tmp_path):
    X, y = reviews(300, 0)
    y = X.age + np.random.default_rng(0).normal(size=300)
    settings = {"space": [Ridge()], **QUICK}
    tried = AutoVoterRegressor(text_model=write_encoder(tmp_path, False), **settings).fit(X, y)
    assert "is not used" in tried.text_model_note_
    assert tried.model_mb_ < 0.1
    assert (tried.predict(X) == AutoVoterRegressor(**settings).fit(X, y).predict(X)).all()


def test_an_answer_does_not_depend_on_the_other_rows(fitted):
    X = reviews(150, 2)[0]
    X.loc[:3, "review"] = [None, "", "bbbc " * 5000, "☃"]
    together = pickle.loads(pickle.dumps(fitted)).predict_proba(X)[:, 1]
    alone = [fitted.predict_row(row)["probability_1"] for row in X.to_dict("records")]
    assert alone == pytest.approx(together, abs=1e-6)


def test_a_saved_model_needs_no_other_file_and_holds_no_text(encoder, tmp_path):
    X, y = reviews(300, 0)
    y[0] = 2  # a class of one row
    model = search(text_model=shutil.copytree(encoder, tmp_path / "own")).fit(X, y)
    save_model(model, tmp_path / "model")
    shutil.rmtree(tmp_path / "own")
    new = reviews(30, 1)[0]
    assert (load_model(tmp_path / "model").predict_proba(new) == model.predict_proba(new)).all()
    assert (mlflow.pyfunc.load_model(tmp_path / "model").predict(new) == model.predict(new)).all()
    requirements = (tmp_path / "model" / "requirements.txt").read_text()
    assert "tokenizers==" in requirements and "onnxruntime==" in requirements
    assert "hugging" not in requirements

    files = [path.read_bytes() for path in (tmp_path / "model").rglob("*") if path.is_file()]
    stored = b"".join([*files, pickle.dumps(model)])
    assert not any(text.encode() in stored for text in X.review)
    vectors = np.array([model.schema_.encoder.vector(text) for text in X.review], float)
    with np.load(next((tmp_path / "model").rglob("arrays.npz"))) as arrays:
        learnt = np.column_stack([a for a in arrays.values() if a.shape[:1] == (SIZE,)])
    learnt = learnt[:, learnt.any(axis=0)]
    assert 12 < learnt.shape[1] < 20
    assert np.abs(vectors @ learnt / np.linalg.norm(learnt, axis=0)).max() < 0.7


def test_later_searches_keep_the_encoder_unless_told_otherwise(fitted, encoder, tmp_path):
    X, y = reviews(300, 3)
    new = reviews(200, 1)
    assert search(start_from=fitted).fit(X, y).score(*new) > 0.95
    assert search(start_from=fitted, generations=0).fit(X, y).score(*new) > 0.95
    assert search(start_from=fitted, text_model="none").fit(X, y).score(*new) < 0.65

    first = search(text_model=encoder, checkpoint=tmp_path / "fits").fit(X, y)
    resumed = search(text_model=encoder, checkpoint=tmp_path / "fits").fit(X, y)
    assert (resumed.predict_proba(new[0]) == first.predict_proba(new[0])).all()
    with pytest.raises(InputError, match="another `text_model`"):
        search(text_model=write_encoder(tmp_path, False), checkpoint=tmp_path / "fits").fit(X, y)


@pytest.mark.parametrize("limit", [{"time_budget": 5}, {"max_latency": 15}, {"max_size": 0.5}])
def test_an_encoder_that_would_break_a_limit_is_left_out(encoder, encoded, monkeypatch, limit):
    run = Encoder._run
    monkeypatch.setattr(Encoder, "_run", lambda self, text: time.sleep(0.01) or run(self, text))
    with pytest.warns(ColumnWarning, match=f"`{next(iter(limit))}`"):
        model = search(text_model=encoder, **limit).fit(*reviews(500, 0))
    assert not model.schema_.embedded
    assert len(encoded) < 50


@pytest.mark.parametrize("format_name", ["onnx", "python", "sql"])
def test_exports_refuse_the_encoder(fitted, tmp_path, format_name):
    with pytest.raises(InputError, match="cannot carry this model's text model"):
        export(fitted.model_, format_name, tmp_path, reviews(5, 0)[0])


def test_a_job_encodes_each_text_once_through_its_refits_and_explanation(client, encoder, encoded):
    X, y = reviews(400, 0)
    rows = X.assign(day=pd.date_range("2024-01-01", periods=400), liked=y)
    limits = {
        "candidates": 1,
        "generations": 1,
        "max_complexity": 3,
        "scheduler": "synchronous",
        "seed": 0,
    }
    result = evogrove.train(rows, text_model=encoder, time_column="day", **limits)
    counts = Counter(encoded[text] for text in X.review)
    assert 0 not in counts and counts[1] >= 400 - 2 * 9  # the others are timed, in two places
    assert len(encoded) < 450
    new, truth = reviews(200, 1)
    served = load_model(result.model_uri)
    assert served.model_.training_rows == 400
    assert served.score(new.assign(day=rows.day.max()), truth) > 0.95


def test_a_job_suggests_the_flag_once_and_refuses_a_bad_one_first(
    client, tmp_path, capsys, monkeypatch
):
    X, y = reviews(100, 0)
    rows = X.assign(liked=y)
    (tmp_path / "broken").mkdir()
    (write_encoder(tmp_path / "broken") / "model.onnx").write_text("no graph")
    causes = {"./absent": "no folder", ".": "No tokenizer.json", "broken": "does not run"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            evogrove.train(rows, text_model=name, seed=0)
    with pytest.raises(InputError, match="no text is read"):
        evogrove.train(rows, text_model="broken", onnx=True, seed=0)
    assert not client.search_runs([each.experiment_id for each in client.search_experiments()])
    capsys.readouterr()
    with pytest.raises(ZeroDivisionError):  # the search itself is not needed
        monkeypatch.setattr(AutoVoter, "fit", lambda *given, **named: 1 / 0)
        evogrove.train(rows, seed=0)
    assert capsys.readouterr().err.count(SUGGESTED) == 1


@pytest.mark.slow
def test_a_real_encoder_is_found_by_its_name():
    try:
        encoder = load_encoder(SUGGESTED)
    except InputError as error:
        if "does not run" in str(error):
            raise
        pytest.skip(str(error))
    texts = ["The dress is lovely.", "What a beautiful gown!", "The engine leaks oil."]
    dress, gown, engine = (encoder.vector(text).astype(float) for text in texts)
    assert dress @ gown > 0.6 > 0.2 > dress @ engine


def test_reasons_are_against_typical_texts_and_not_an_empty_one(fitted, tmp_path):
    save_model(fitted, tmp_path / "model")
    model, (rows, _) = load_model(tmp_path / "model"), reviews(40, 1)
    typical = model.predict_proba(model.model_.background)[:, 1]
    assert typical.min() < 0.3 and typical.max() > 0.7
    reasons = model.predict_reasons(rows, 1)
    assert reasons.baseline[0] == pytest.approx(0.5, abs=0.08)
    assert (reasons.reason_1_column == "review").mean() > 0.9
