"""A leaf's true rate is counted on rows that the model did not train on."""

import re

import mlflow
import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from tests.jobs import artifact, explain, log_sklearn


def noisy_rows(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(400, 2)).round(3), columns=["a", "b"])
    return rows.assign(y=np.where(rows.a + 2 * random.normal(size=400) > 0, "yes", "no"))


def test_true_rates_are_those_of_unseen_rows_or_are_not_given(client):
    train, new = noisy_rows(0), noisy_rows(1)
    train.to_csv("train.csv", index=False)
    new.to_csv("new.csv", index=False)
    model = DecisionTreeClassifier(random_state=0).fit(train[["a", "b"]], train.y)
    flags = {"data": "train.csv", "target": "y", "max_complexity": 3}
    uri = log_sklearn(model).model_uri

    unknown = explain(uri, **flags)
    for name in ("tree.svg", "report.html"):
        assert "truly" not in artifact(unknown.run_id, name).read_text()

    known = explain(uri, test_data="new.csv", **flags)
    tree = mlflow.pyfunc.load_model(known.model_uri)
    right = (tree.predict(new) == new.y).groupby(
        tree.predict(new, {"predict_method": "predict_rule"}).rule
    )
    expected = [
        f"{len(leaf)} held-out rows: {leaf.mean():.0%}" for _, leaf in right if len(leaf) > 4
    ]
    picture = artifact(known.run_id, "tree.svg").read_text()
    assert set(re.findall(r"(\d+ held-out rows: \d+%) truly", picture)) == set(expected) != set()
    assert expected[0] in artifact(known.run_id, "report.html").read_text()
