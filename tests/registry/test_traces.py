"""Rows are drawn from each library's models, and checked against them."""

import json

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from evogrove.components.traces.drawing import draw_rows
from evogrove.components.traces.misfits import find_misfits
from evogrove.components.traces.traces import Traces
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.black_boxes.portable.json_codec import pack, unpack
from evogrove.registry.black_boxes.portable.loaders import wrap_object

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "yearly income": _rng.normal(50_000, 8000, 1500),
        "plan": pd.Categorical(_rng.choice(["a", "b", "c"], 1500, p=[0.7, 0.2, 0.1])),
        "age": _rng.integers(20, 70, 1500),
    }
)
Y = ((TABLE["yearly income"] > 55_000) | (TABLE.plan == "c") | (TABLE.age < 25)).to_numpy(int)
NUMBERS = TABLE.drop(columns="plan")


def prepared(model, scaler=preprocessing.StandardScaler, encoder=preprocessing.OneHotEncoder):
    numbers = make_pipeline(SimpleImputer(), scaler())
    steps = make_column_transformer((encoder(), ["plan"]), (numbers, list(NUMBERS)))
    return make_pipeline(steps, model).fit(TABLE, Y)


def forest():
    return ensemble.RandomForestClassifier(8, random_state=0)


def cat(**settings):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return catboost.CatBoostClassifier(8, depth=3, **quiet, **settings)


TREES = {
    "forest": lambda: prepared(forest()),
    "searched": lambda: GridSearchCV(prepared(forest()), {}, cv=2).fit(TABLE, Y),
    "boosting": lambda: prepared(
        ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
        preprocessing.PowerTransformer,
        preprocessing.OrdinalEncoder,
    ),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=8).fit(TABLE, Y),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=3, enable_categorical=True).fit(TABLE, Y),
    "scaled xgboost": lambda: prepared(
        xgboost.XGBClassifier(n_estimators=3), preprocessing.MinMaxScaler
    ),
    "lightgbm": lambda: lightgbm.train(
        {"objective": "binary", "verbose": -1},
        lightgbm.Dataset(TABLE.rename(columns={"yearly income": "yearly_income"}), Y),
        8,
    ),
    "catboost": lambda: prepared(cat()),
    "deep catboost": lambda: prepared(cat(grow_policy="Depthwise")),
}


def traces_of(model):
    with open_black_box(versions.resolve(model)) as box:
        return box.traces


@pytest.mark.parametrize("name", TREES)
def test_drawn_rows_fall_where_the_training_rows_did(name):
    traces = traces_of(TREES[name]())
    drawn = draw_rows(traces, 1500, 0).set_axis(TABLE.columns, axis="columns")
    shares = [
        [(t["yearly income"] > 55_000).mean(), (t.plan == "c").mean(), (t.age < 24.5).mean()]
        for t in (drawn, TABLE)
    ]
    np.testing.assert_allclose(*shares, atol=0.07)
    real = TABLE.set_axis(traces.names, axis="columns")
    assert find_misfits(real.tail(100), traces, None).reasons == {}
    in_months = real.assign(age=12 * real.age)
    assert list(find_misfits(in_months, traces, None).reasons) == ["age"]


@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.StandardScaler(), LogisticRegression()],
        [PCA(), LogisticRegression()],
        [GaussianNB()],
        [KNeighborsClassifier()],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_other_steps_give_means_and_spreads(steps):
    traces = traces_of(make_pipeline(*steps).fit(NUMBERS, Y))
    drawn = draw_rows(traces, 2000, 0)
    np.testing.assert_allclose(drawn.agg(["mean", "std"]), NUMBERS.agg(["mean", "std"]), rtol=0.07)
    assert find_misfits(NUMBERS, traces, None).reasons == {}
    assert find_misfits((NUMBERS - NUMBERS.mean()) / NUMBERS.std(), traces, None).are_most


def test_xgboost_on_sparse_rows_takes_a_zero_for_missing():
    steps = make_column_transformer((preprocessing.OneHotEncoder(), ["plan", "age"]))
    model = make_pipeline(steps, xgboost.XGBClassifier(n_estimators=3)).fit(TABLE, Y)
    drawn = draw_rows(traces_of(model), 1500, 0)
    assert (drawn.plan == "c").mean() == pytest.approx(0.1, abs=0.03)


def test_columns_of_which_nothing_is_recorded_are_named():
    assert traces_of(LogisticRegression().fit(NUMBERS, Y)).unknown == list(NUMBERS)
    assert traces_of(cat(cat_features=["plan"]).fit(TABLE, Y)).unknown == ["plan"]
    logged = make_column_transformer(
        (preprocessing.FunctionTransformer(np.log), ["age"]), remainder="passthrough"
    )
    assert traces_of(make_pipeline(logged, forest()).fit(NUMBERS, Y)).unknown == ["age"]


def test_traces_survive_the_way_from_another_environment():
    plain = wrap_object(prepared(forest())).traces()
    sent = unpack(json.loads(json.dumps(pack(plain))))
    rows = [draw_rows(Traces.from_plain(list(TABLE), each), 50, 0) for each in (plain, sent)]
    pd.testing.assert_frame_equal(*rows)
