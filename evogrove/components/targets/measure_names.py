"""Each measure's name for readers, and what it means."""

_MEASURES = {
    "accuracy": ("Accuracy", "share of rows answered rightly"),
    "balanced_accuracy": ("Balanced accuracy", "share found, averaged over classes"),
    "f1_weighted": ("Weighted F1", "rightness, with classes by their size"),
    "f1_macro": ("Macro F1", "rightness, with all classes alike"),
    "f1": ("F1", "blend of recall and precision"),
    "recall": ("Recall", "share of the class that it finds"),
    "precision": ("Precision", "share of its claims that are right"),
    "average_precision": ("Average precision", "precision over all thresholds"),
    "matthews_corrcoef": ("Matthews correlation", "of its answers with the truth"),
    "roc_auc": ("AUC", "how well it ranks rows; 0.5 is chance"),
    "log_loss": ("Log loss", "error of its probabilities"),
    "neg_log_loss": ("Minus the log loss", "error of its probabilities, negated"),
    "brier": ("Brier score", "squared error of its probabilities"),
    "cost": ("Cost a row", "of its errors, at your costs"),
    "rmse": ("RMSE", "typical miss, heeding large ones"),
    "mae": ("MAE", "mean miss"),
    "mse": ("MSE", "mean squared miss"),
    "r2": ("R²", "share of the variation explained"),
    "coverage": ("Coverage", "share of rows within their interval"),
    "interval_width": ("Interval width", "on average"),
    "fidelity": ("Fidelity", "how well the tree matches the model"),
    "balanced_fidelity": ("Balanced fidelity", "the same, with all classes alike"),
    "class_fidelity": ("Weakest class", "its lower of recall and precision"),
    "explanation_fidelity": ("Explanation's fidelity", "how well the tree matches the model"),
    "largest_drift": ("Largest drift", "0 is no change, and 1 a complete one"),
}


def title_of(measure: str) -> str:
    return _MEASURES.get(measure, (measure,))[0]


def meaning_of(measure: str) -> str:
    return _MEASURES.get(measure, (measure, "the metric that you chose"))[1]
