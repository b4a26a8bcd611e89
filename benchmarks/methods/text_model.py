"""AutoVoter with a sentence encoder or without, and skrub's pipeline with the same encoder."""

from importlib import import_module

from benchmarks.harness.splits import Split
from benchmarks.methods.accuracy_peers import answers, by_task, measured


def _measured(split: Split, model) -> dict:
    return measured(
        split,
        lambda: model.fit(split.X_train, split.y_train),
        lambda: answers(split, model, split.X_test),
    )


def autovoter(split: Split, budget: float, text_model: str | None) -> dict:
    from evogrove import AutoVoter, AutoVoterRegressor

    for library in ("catboost", "lightgbm", "xgboost"):  # imports are outside everyone's budget
        import_module(library)
    kind = AutoVoterRegressor if split.numeric else AutoVoter
    metric = by_task(split, "rmse", "roc_auc", "neg_log_loss")
    model = kind(time_budget=budget, metric=metric, text_model=text_model, random_state=0)
    return _measured(split, model) | {
        "kept": bool(model.schema_.embedded),
        "note": model.text_model_note_,
        "row_ms": model.row_latency_ms_,
        "model_mb": model.model_mb_,
    }


def skrub(split: Split, text_model: str) -> dict:
    """Its default pipeline, with `TextEncoder` for the columns of many values."""
    from skrub import TextEncoder, tabular_pipeline

    import_module("sentence_transformers")
    model = tabular_pipeline("regressor" if split.numeric else "classifier")
    encoder = TextEncoder(text_model, device="cpu", random_state=0)
    model.set_params(tablevectorizer__high_cardinality=encoder)
    model[-1].set_params(random_state=0)
    return _measured(split, model)
