"""One H2O cluster per benchmark worker, and frames with explicit column types."""

import warnings
from functools import cache

import h2o
import pandas as pd

from evogrove.registry.black_boxes.h2o_server import running_h2o

_server = running_h2o()


@cache
def _start() -> None:
    # Never left: the runner ends the JVM with the worker.
    _server.__enter__()


def fresh_cluster():
    _start()
    h2o.remove_all()
    return h2o


def to_frame(X: pd.DataFrame, y=None) -> h2o.H2OFrame:
    types = {name: "enum" if X[name].dtype == "category" else "real" for name in X}
    if y is not None:
        X = X.assign(label=[f"c{code}" for code in y])
        types = types | {"label": "enum"}
    return h2o.H2OFrame(X, column_types=types, na_strings=["nan", ""])


def predicted_codes(answer: pd.DataFrame):
    return answer["predict"].str[1:].astype(int).to_numpy()


def predict_codes(model, X: pd.DataFrame):
    with warnings.catch_warnings(record=True):  # H2O advertises polars at every conversion
        return predicted_codes(model.predict(to_frame(X)).as_data_frame())
