"""A registry of 20 models that are logged in the ways that the libraries' tutorials show.

The data sets are scikit-learn's own, and one made-up table with categories and gaps.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import catboost
import lightgbm
import mlflow
import numpy as np
import pandas as pd
import xgboost
from mlflow.models import infer_signature
from sklearn import datasets, ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from evogrove import SurrogateExplainer
from evogrove.components.surrogates.model import Surrogate

Logged = tuple[Callable, pd.DataFrame, pd.DataFrame]
"""A model's answers as a function, and its training and test rows in the form that it takes."""
RECIPES: dict[str, Callable[[], Logged]] = {}
_FOREST = {"n_estimators": 100, "random_state": 0}
_CATBOOST = {"iterations": 100, "verbose": 0, "allow_writing_files": False}


def recipe(function: Callable[[], Logged]) -> Callable[[], Logged]:
    RECIPES[function.__name__.replace("_", "-")] = function
    return function


def rows_of(name: str, as_frame: bool = True):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=as_frame)
    return train_test_split(X, y, test_size=0.25, random_state=0)


def passengers():
    rng, size = np.random.default_rng(0), 1300
    cabin = rng.choice(["first", "second", "third"], size, p=[0.25, 0.2, 0.55])
    sex, age = rng.choice(["female", "male"], size, p=[0.35, 0.65]), rng.gamma(4, 7.5, size).round()
    fare = (rng.lognormal(2.4, 0.5, size) * np.where(cabin == "first", 5, 1)).round(2)
    odds = 2.5 * (sex == "female") - 1.5 * (cabin == "third") + 2 * (age < 12) + fare / 80 - 1
    X = pd.DataFrame({"cabin": cabin, "sex": sex, "age": age, "fare": fare})
    X["age"] = X.age.mask(rng.random(size) < 0.15)
    y = pd.Series(odds > rng.logistic(size=size), name="target").astype(int)
    return train_test_split(X, y, test_size=0.25, random_state=0)


@contextmanager
def autologged(flavor) -> Iterator[None]:
    flavor.autolog()
    try:
        yield
    finally:
        flavor.autolog(disable=True)


def log_sklearn(model, **options) -> None:
    mlflow.sklearn.log_model(
        model, name="model", serialization_format="cloudpickle", pip_requirements=[], **options
    )


def log_file(X, y) -> None:
    path = Path(f"{mlflow.active_run().info.run_name}.csv").absolute()
    (table := X.assign(target=y)).to_csv(path, index=False)
    mlflow.log_input(mlflow.data.from_pandas(table, source=str(path), targets="target"), "training")


def by_autolog(flavor, model, rows) -> Logged:
    X, test, y, _ = rows
    with autologged(flavor):
        model.fit(X, y)
    return model.predict, X, test


@recipe
def logistic_with_training_rows_as_example() -> Logged:
    X, test, y, _ = rows_of("iris", as_frame=False)
    model = linear_model.LogisticRegression(max_iter=1000).fit(X, y)
    log_sklearn(model, signature=infer_signature(X, model.predict(X)), input_example=X)
    return model.predict, X, test


@recipe
def logistic_autologged() -> Logged:
    model = linear_model.LogisticRegression(max_iter=1000)
    return by_autolog(mlflow.sklearn, model, rows_of("iris", as_frame=False))


@recipe
def elastic_net_with_data_set() -> Logged:
    X, test, y, _ = rows_of("diabetes")
    log_file(X, y)
    model = linear_model.ElasticNet(alpha=0.005).fit(X, y)
    log_sklearn(model, signature=infer_signature(X, model.predict(X)))
    return model.predict, X, test


@recipe
def forest_regressor_autologged() -> Logged:
    model = ensemble.RandomForestRegressor(max_depth=6, max_features=3, **_FOREST)
    return by_autolog(mlflow.sklearn, model, rows_of("diabetes", as_frame=False))


@recipe
def forest_with_signature() -> Logged:
    X, test, y, _ = rows_of("wine")
    model = ensemble.RandomForestClassifier(**_FOREST).fit(X, y)
    log_sklearn(model, signature=infer_signature(X, model.predict(X)), input_example=X.head())
    return model.predict, X, test


@recipe
def grid_search_of_svc_autologged() -> Logged:
    model = GridSearchCV(SVC(), {"kernel": ("linear", "rbf"), "C": [1, 10]})
    return by_autolog(mlflow.sklearn, model, rows_of("iris", as_frame=False))


@recipe
def scaler_and_logistic_autologged() -> Logged:
    model = make_pipeline(StandardScaler(), linear_model.LogisticRegression())
    return by_autolog(mlflow.sklearn, model, rows_of("breast_cancer"))


def mixed_types(model):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((numbers, ["age", "fare"]), (words, ["cabin", "sex"]))
    return make_pipeline(steps, model)


@recipe
def mixed_types_and_logistic() -> Logged:
    X, test, y, _ = passengers()
    model = mixed_types(linear_model.LogisticRegression()).fit(X, y)
    log_sklearn(model, input_example=X.head(3))
    return model.predict, X, test


@recipe
def mixed_types_and_boosting_autologged() -> Logged:
    model = mixed_types(ensemble.GradientBoostingClassifier(random_state=0))
    return by_autolog(mlflow.sklearn, model, passengers())


def scaled_outside(model) -> Logged:
    X, test, y, _ = rows_of("breast_cancer")
    log_file(X, y)
    scaler = StandardScaler().fit(X)
    X, test = scaler.transform(X), scaler.transform(test)
    log_sklearn(model.fit(X, y), signature=infer_signature(X, model.predict(X)))
    return model.predict, X, test


@recipe
def logistic_scaled_outside_with_raw_data_set() -> Logged:
    return scaled_outside(linear_model.LogisticRegression())


@recipe
def forest_scaled_outside_with_raw_data_set() -> Logged:
    return scaled_outside(ensemble.RandomForestClassifier(**_FOREST))


@recipe
def histogram_boosting_in_a_child_run() -> Logged:
    X, test, y, _ = rows_of("wine")
    log_file(X, y)
    with mlflow.start_run(nested=True):
        log_sklearn(model := ensemble.HistGradientBoostingClassifier(random_state=0).fit(X, y))
    return model.predict, X, test


@recipe
def xgboost_booster_autologged() -> Logged:
    X, test, y, _ = rows_of("iris", as_frame=False)
    with autologged(mlflow.xgboost):
        model = xgboost.train(
            {"objective": "multi:softprob", "num_class": 3}, xgboost.DMatrix(X, y)
        )
    return lambda rows: model.predict(xgboost.DMatrix(np.asarray(rows))).argmax(axis=1), X, test


@recipe
def xgboost_regressor_autologged() -> Logged:
    model = xgboost.XGBRegressor(n_estimators=20, max_depth=3)
    return by_autolog(mlflow.xgboost, model, rows_of("diabetes"))


@recipe
def xgboost_classifier_with_example() -> Logged:
    X, test, y, _ = rows_of("breast_cancer")
    model = xgboost.XGBClassifier().fit(X, y)
    mlflow.xgboost.log_model(model, name="model", input_example=X.head(), pip_requirements=[])
    return model.predict, X, test


@recipe
def lightgbm_booster_autologged() -> Logged:
    X, test, y, _ = rows_of("iris", as_frame=False)
    with autologged(mlflow.lightgbm):
        settings = {"objective": "multiclass", "num_class": 3, "verbose": -1}
        model = lightgbm.train(settings, lightgbm.Dataset(X, y), 10)
    return lambda rows: model.predict(np.asarray(rows)).argmax(axis=1), X, test


@recipe
def lightgbm_classifier_with_categories() -> Logged:
    X, test, y, _ = passengers()
    X, test = (part.astype({"cabin": "category", "sex": "category"}) for part in (X, test))
    model = lightgbm.LGBMClassifier(verbose=-1).fit(X, y)
    mlflow.lightgbm.log_model(model, name="model", pip_requirements=[])
    return model.predict, X, test


@recipe
def catboost_regressor() -> Logged:
    X, test, y, _ = rows_of("diabetes")
    model = catboost.CatBoostRegressor(**_CATBOOST).fit(X, y)
    mlflow.catboost.log_model(model, name="model", pip_requirements=[])
    return model.predict, X, test


@recipe
def catboost_classifier_with_categories() -> Logged:
    X, test, y, _ = passengers()
    model = catboost.CatBoostClassifier(cat_features=["cabin", "sex"], **_CATBOOST).fit(X, y)
    signature = infer_signature(X, model.predict(X))
    mlflow.catboost.log_model(model, name="model", signature=signature, pip_requirements=[])
    return model.predict, X, test


@recipe
def torch_network_with_data_set() -> Logged:
    import torch

    torch.manual_seed(0)
    X, test, y, _ = rows_of("iris")
    log_file(X, y)
    layers = (torch.nn.Linear(4, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3))
    network, cells = torch.nn.Sequential(*layers), X.to_numpy("float32")
    optimiser, labels = torch.optim.Adam(network.parameters(), 0.02), torch.tensor(y.to_numpy())
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(torch.tensor(cells)), labels).backward()
        optimiser.step()
    mlflow.pytorch.log_model(network, name="model", input_example=cells[:5], pip_requirements=[])

    def predict(rows) -> np.ndarray:
        return network(torch.tensor(np.asarray(rows, "float32"))).argmax(dim=1).numpy()

    return predict, X, test


def one_pass(split: None, names: list[str]) -> dict:
    """Register these models, run `watch --once`, and judge each tree on the real test rows."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        mlflow.set_experiment(experiment_id=mlflow.create_experiment("models", f"{folder}/files"))
        logged = {}
        for name in names:
            with mlflow.start_run(run_name=name):
                logged[name] = RECIPES[name]()
            mlflow.register_model(mlflow.last_logged_model().model_uri, name)
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "evogrove", "watch", "--once"], check=True)
        seconds = time.monotonic() - started
        models = {name: _judged(name, *each) for name, each in logged.items()}
    return {"seconds": seconds, "models": json.dumps(models)}


def _judged(name: str, predict: Callable, X, test) -> dict:
    tags = mlflow.MlflowClient().get_model_version(name, "1").tags
    told = {
        key: tags.get(f"evogrove.explanation.{key}") for key in ("status", "data_source", "verdict")
    }
    if told["status"] != "done":
        return told
    run_id = tags["evogrove.explanation.run_id"]
    tree = Surrogate.from_json(mlflow.artifacts.load_text(f"runs:/{run_id}/tree.json"))
    frame = pd.DataFrame(test).set_axis([each.name for each in tree.schema.columns], axis="columns")
    wanted, given = predict(test), tree.predict(frame)
    if tree.classes is None:
        fidelity, task = r2_score(wanted, given), "regression"
    else:
        fidelity, task = f1_score(wanted, given, average="weighted"), "classification"
    peer = SurrogateExplainer(predict, task=task, generations=6, query_budget=4000, random_state=0)
    return told | {
        "claimed": 100 * float(tags["evogrove.explanation.fidelity"]),
        "on real rows": 100 * float(fidelity),
        "tree from real rows": 100 * peer.fit(X).score(test),
    }
