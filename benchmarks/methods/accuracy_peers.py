"""Other tools at their best on one core, each aiming at TabArena's error for the task."""

import tempfile
import time
from collections.abc import Callable
from importlib import import_module

import numpy as np

from benchmarks.harness.splits import Split


def measured(split: Split, fit: Callable[[], object], predict: Callable[[], object]) -> dict:
    started = time.perf_counter()
    fit()
    fitted = time.perf_counter()
    predictions = predict()
    return {
        "seconds": fitted - started,
        "scoring_seconds": time.perf_counter() - fitted,
        "loss": split.loss(predictions),
    }


def by_task(split: Split, numbers, two_classes, more_classes):
    if split.numeric:
        return numbers
    return two_classes if len(np.unique(split.y_train)) == 2 else more_classes


def answers(split: Split, model, rows):
    return model.predict(rows) if split.numeric else model.predict_proba(rows)


def autogluon(split: Split, budget: float) -> dict:
    """With its networks, its `zeroshot` portfolio and five-fold bagging."""
    from autogluon.tabular import TabularPredictor

    for learner in ("lightgbm", "catboost", "xgboost", "torch", "fastai.tabular.all"):
        import_module(learner)  # imports are outside everyone's budget

    for rows in (split.X_train, split.X_test):  # it takes no hour from a time by itself
        for name in rows.select_dtypes("datetime"):
            rows[f"{name}_hour"] = rows[name].dt.hour

    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(
            "label",
            problem_type=by_task(split, "regression", "binary", "multiclass"),
            eval_metric=by_task(split, "root_mean_squared_error", "roc_auc", "log_loss"),
            path=folder,
            verbosity=0,
        )

        def fit() -> None:
            model.fit(
                split.X_train.assign(label=split.y_train),
                time_limit=budget,
                hyperparameters="zeroshot",
                num_bag_folds=5,
                num_cpus=1,
                num_gpus=0,
                ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
            )
            model.persist()  # so that scoring reads no files

        def predict():
            found = answers(split, model, split.X_test)
            classes = np.unique(split.y_train)
            return found if split.numeric else found.reindex(columns=classes, fill_value=0.0)

        record = measured(split, fit, predict)
        families = {name.partition("_")[0] for name in model.model_names()}
        return record | {"models": len(model.model_names()), "families": sorted(families)}


def flaml(split: Split, budget: float) -> dict:
    from flaml import AutoML

    model = AutoML(
        task="regression" if split.numeric else "classification",
        time_budget=budget,
        metric=by_task(split, "rmse", "roc_auc", "log_loss"),
        eval_method="cv" if len(split.y_train) < 2000 else "auto",
        n_jobs=1,
        seed=0,
        verbose=0,
    )
    return measured(
        split,
        lambda: model.fit(split.X_train, split.y_train),
        lambda: answers(split, model, split.X_test),
    )


def xgboost(split: Split) -> dict:
    """At its defaults."""
    from xgboost import XGBClassifier, XGBRegressor

    train, test = split.one_hot()
    model = (XGBRegressor if split.numeric else XGBClassifier)(random_state=0, n_jobs=1)
    y = split.y_train if split.numeric else np.unique(split.y_train, return_inverse=True)[1]
    return measured(split, lambda: model.fit(train, y), lambda: answers(split, model, test))


def skrub(split: Split) -> dict:
    """Its default pipeline: text encoders and histogram boosting."""
    from skrub import tabular_pipeline

    model = tabular_pipeline("regressor" if split.numeric else "classifier")
    return measured(
        split,
        lambda: model.fit(split.X_train, split.y_train),
        lambda: answers(split, model, split.X_test),
    )
