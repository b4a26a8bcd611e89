"""Trees from rows that are drawn from a model, beside trees from its real training rows."""

import time

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.harness.splits import Split
from benchmarks.methods.surrogates import warm_up
from evogrove import SurrogateExplainer
from evogrove.components.traces.drawing import draw_rows
from evogrove.components.traces.misfits import find_misfits
from evogrove.components.traces.traces import Traces
from evogrove.registry.black_boxes.portable.loaders import wrap_object

MODELS = {
    "forest": (RandomForestClassifier, RandomForestRegressor),
    "xgboost": (XGBClassifier, XGBRegressor),
    "lightgbm": (LGBMClassifier, LGBMRegressor),
}
_ROWS = 4000
_SEARCH = {"max_complexity": 7, "generations": 6, "query_budget": 4000, "random_state": 0}


def _fitted(split: Split, box: str):
    X = split.X_train.sample(min(len(split.X_train), _ROWS), random_state=0)
    y = split.y_train[X.index]
    y = y if split.numeric else np.unique(y, return_inverse=True)[1]
    estimator = MODELS[box][split.numeric](n_estimators=40, random_state=0)
    return make_pipeline(split.one_hot_encoder(), estimator).fit(X, y), X, y


def _traces(model) -> Traces:
    loaded = wrap_object(model)
    return Traces.from_plain(loaded.columns, loaded.traces())


def loss(split: Split, box: str) -> dict:
    warm_up()
    model, X, y = _fitted(split, box)
    started = time.process_time()
    drawn = draw_rows(_traces(model), _ROWS + 1000, 0)
    seconds = time.process_time() - started

    def tree(rows) -> SurrogateExplainer:
        return SurrogateExplainer(model, categorical=split.categorical, **_SEARCH).fit(rows)

    from_drawn, test = tree(drawn.head(_ROWS)), split.X_test.head(2000)
    own, on_real = from_drawn.assess(drawn.tail(1000)), from_drawn.assess(test)
    real = tree(X).assess(test)
    return {
        "from_real": 100 * real.fidelity,
        "from_drawn": 100 * on_real.fidelity,
        "on_drawn": 100 * own.fidelity,
        "balanced_loss": 100 * (real.balanced_fidelity - on_real.balanced_fidelity),
        "standing": own.standing,
        "classes": 0 if split.numeric else len(np.unique(y)),
        "seconds": seconds,
    }


def check(split: Split, box: str) -> dict:
    """Whether the real test rows are rejected, and whether they are once they are standardised."""
    traces, test = _traces(_fitted(split, box)[0]), split.X_test.head(2000)
    figures = {"real_rejected": int(bool(find_misfits(test, traces, None).reasons))}
    if (numbers := test.select_dtypes("number")).shape[1]:
        scaled = test.assign(**(numbers - numbers.mean()) / numbers.std())
        figures["scaled_rejected"] = int(bool(find_misfits(scaled, traces, None).reasons))
    return figures
