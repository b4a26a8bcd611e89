"""A model that reads columns by position gets its own, or none."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

from evogrove import InputError
from evogrove.mlproject.cli import run_job
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import open_black_box
from tests.jobs import explain, log_function, log_sklearn

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.normal(size=(200, 2)).round(2), columns=["a", "b"]).assign(
    c=RANDOM.integers(0, 2, 200),
    y=lambda rows: 1 * (rows.a + rows.b + rows.c > 0.5),
    id=range(1000, 1200),
    words=lambda rows: rows.y.map({0: "no", 1: "yes"}),
    holed=lambda rows: rows.c.mask(rows.index % 9 == 0),
)
FEATURES = ["a", "b", "c"]


def fitted(estimator):
    return estimator.fit(ROWS[FEATURES].to_numpy(), ROWS.y)


def without_a_width():
    model = fitted(LogisticRegression())
    return log_function(lambda rows: model.predict(rows.to_numpy()))


def features(box, columns, target=None, kept=""):
    return box.feature_columns(ROWS[columns.split()], target, kept.split())


@pytest.mark.parametrize(
    "log",
    [
        lambda: log_sklearn(fitted(LogisticRegression())),
        lambda: log_sklearn(fitted(RandomForestClassifier(5, random_state=0))),
        lambda: log_sklearn(fitted(LinearRegression())),
        without_a_width,
    ],
    ids=["linear", "forest", "regressor", "pyfunc"],
)
def test_a_column_is_left_out_only_if_it_is_named_or_shows_itself_the_label(client, log):
    with open_black_box(versions.resolve(log().model_uri)) as box:
        for columns, named in [
            ("a b c", {}),
            ("a b c y", {}),
            ("a b c words", {}),
            ("y a b c", {"target": "y"}),
            ("id a b c", {"kept": "id"}),
            ("a id b c y", {"kept": "id"}),
            ("a b c y", {"kept": "y"}),
        ]:
            assert features(box, columns, **named) == FEATURES
        for columns in ("id a b c", "id a b holed", "y a b c"):
            with pytest.raises(InputError, match=r"takes 3 unnamed columns.*`target`.*`keep`"):
                features(box, columns)


def test_neither_a_kept_id_nor_a_label_fills_a_features_place(client):
    logged = log_sklearn(fitted(LogisticRegression()))
    with open_black_box(versions.resolve(logged.model_uri)) as box:
        for columns, kept in (("id a b", "id"), ("a b c y", "a")):
            with pytest.raises(InputError, match="does not get kept columns"):
                features(box, columns, kept=kept)


def test_a_pyfunc_that_picks_by_name_still_gets_a_kept_feature(client):
    with open_black_box(versions.resolve(log_function(lambda rows: rows.a > 0).model_uri)) as box:
        assert "a" in features(box, "id a b c", kept="id a")


def test_no_job_feeds_an_id_as_the_first_feature(client):
    uri = log_sklearn(fitted(LogisticRegression())).model_uri
    ROWS[["id", *FEATURES]].to_csv("rows.csv", index=False)
    for job in ("predict", "evaluate"):
        with pytest.raises(InputError, match="unnamed columns"):
            run_job(job, model_uri=uri, data="rows.csv")
    with pytest.raises(InputError, match="unnamed columns"):
        explain(uri, data="rows.csv")
