"""Other AutoML tools and two default learners, each on one core."""

import tempfile
import time
from importlib import import_module

import numpy as np

from benchmarks.harness.splits import Split


def _timed_fit(model, *args, **kwargs) -> dict[str, float]:
    started = time.perf_counter()
    model.fit(*args, **kwargs)
    return {"seconds": time.perf_counter() - started}


def _auc_scorer(split: Split, binary: str, multiclass: str) -> str:
    return binary if len(np.unique(split.y_train)) == 2 else multiclass


def random_forest(split: Split, budget: float, metric: str) -> dict:
    from sklearn.ensemble import RandomForestClassifier

    train, test = split.one_hot()
    model = RandomForestClassifier(random_state=0)
    timing = _timed_fit(model, train, split.y_train)
    return timing | split.scores(model.predict(test), model.predict_proba(test))


def xgboost(split: Split, budget: float, metric: str) -> dict:
    from xgboost import XGBClassifier

    train, test = split.one_hot()
    classes, codes = np.unique(split.y_train, return_inverse=True)
    model = XGBClassifier(random_state=0, n_jobs=1)
    timing = _timed_fit(model, train, codes)
    return timing | split.scores(classes[model.predict(test)], model.predict_proba(test))


def _weighted_f1_loss(X_val, y_val, estimator, *args, **kwargs):
    from sklearn.metrics import f1_score

    return 1 - f1_score(y_val, estimator.predict(X_val), average="weighted"), {}


def flaml(split: Split, budget: float, metric: str) -> dict:
    from flaml import AutoML

    auc = _auc_scorer(split, "roc_auc", "roc_auc_ovr_weighted")
    model = AutoML()
    timing = _timed_fit(
        model,
        split.X_train,
        split.y_train,
        task="classification",
        time_budget=budget,
        metric=auc if metric == "auc" else _weighted_f1_loss,
        eval_method="cv" if len(split.y_train) < 2000 else "auto",
        n_jobs=1,
        seed=0,
        verbose=0,
    )
    return timing | split.scores(model.predict(split.X_test), model.predict_proba(split.X_test))


def autogluon(split: Split, budget: float, metric: str) -> dict:
    from autogluon.tabular import TabularPredictor

    for learner in ("lightgbm", "catboost", "xgboost", "torch", "fastai.tabular.all"):
        import_module(learner)  # imports are outside everyone's budget

    auc = _auc_scorer(split, "roc_auc", "roc_auc_ovr_weighted")
    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(
            "label",
            problem_type=_auc_scorer(split, "binary", "multiclass"),
            eval_metric=auc if metric == "auc" else "f1_weighted",
            path=folder,
            verbosity=0,
        )
        timing = _timed_fit(
            model,
            split.X_train.assign(label=split.y_train),
            time_limit=budget,
            num_bag_folds=5,
            num_cpus=1,
            num_gpus=0,
            hyperparameters="zeroshot",
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        shares = model.predict_proba(split.X_test)
        shares = shares.reindex(columns=np.unique(split.y_train), fill_value=0.0)
        return timing | split.scores(model.predict(split.X_test), shares)


def tpot(split: Split, budget: float, metric: str) -> dict:
    from distributed import Client, LocalCluster
    from tpot import TPOTClassifier

    train, test = split.one_hot()
    classes, codes = np.unique(split.y_train, return_inverse=True)
    auc = _auc_scorer(split, "roc_auc", "roc_auc_ovr_weighted")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # The cluster starts, and imports TPOT, outside the budget.
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        client.run(lambda: import_module("tpot").__name__)
        model = TPOTClassifier(
            search_space="linear-light" if budget < 30 else "linear",
            scorers=[auc if metric == "auc" else "f1_weighted"],
            scorers_weights=[1],
            cv=5,
            max_time_mins=budget / 60,
            max_eval_time_mins=budget / 240,
            # TPOT checks its clock between generations, so they must be short.
            population_size=10,
            client=client,
            random_state=0,
            verbose=0,
        )
        timing = _timed_fit(model, train, codes)
    pipeline = model.fitted_pipeline_
    labels = pipeline.predict(test).astype(int)
    has_shares = hasattr(pipeline, "predict_proba")
    shares = pipeline.predict_proba(test) if has_shares else np.eye(len(classes))[labels]
    return timing | split.scores(classes[labels], shares)


def h2o_automl(split: Split, budget: float, metric: str) -> dict:
    """H2O cannot rank by weighted F1; it ranks by its own default for the number of classes."""
    from h2o.automl import H2OAutoML

    from benchmarks.methods.h2o_frames import fresh_cluster, predicted_codes, to_frame

    fresh_cluster()
    train = to_frame(split.X_train, split.y_train)
    test = to_frame(split.X_test)
    model = H2OAutoML(max_runtime_secs=int(budget), seed=0, verbosity=None)
    started = time.perf_counter()
    model.train(y="label", training_frame=train)
    timing = {"seconds": time.perf_counter() - started}
    answer = model.leader.predict(test).as_data_frame()
    shares = answer[[f"c{label}" for label in np.unique(split.y_train)]]
    return timing | split.scores(predicted_codes(answer), shares)
