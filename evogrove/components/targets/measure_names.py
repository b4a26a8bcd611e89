"""Each measure's name for readers, and what it means."""

_MEASURES = {
    "accuracy": ("Accuracy", "share of rows predicted correctly"),
    "balanced_accuracy": ("Balanced accuracy", "mean of each class's recall"),
    "f1_weighted": ("Weighted F1", "F1 of each class, weighted by its size"),
    "f1_macro": ("Macro F1", "recall and precision in one score, over all classes"),
    "f1": ("F1", "recall and precision in one score"),
    "recall": ("Recall", "share of the class's rows that are found"),
    "precision": ("Precision", "share correct when it predicts the class"),
    "average_precision": ("Average precision", "precision, averaged over thresholds"),
    "matthews_corrcoef": ("Matthews correlation", "between predicted and true classes"),
    "roc_auc": ("AUC", "how well it ranks rows; 0.5 is chance"),
    "log_loss": ("Log loss", "error of the predicted probabilities"),
    "neg_log_loss": ("Negative log loss", "error of the probabilities, negated"),
    "brier": ("Brier score", "mean squared error of the probabilities"),
    "cost": ("Cost per row", "mean cost of the errors, at your costs"),
    "rmse": ("RMSE", "typical miss, with large misses counting more"),
    "mae": ("MAE", "average miss, in the label's own units"),
    "mse": ("MSE", "mean squared error"),
    "r2": ("R²", "share of the variation explained"),
    "coverage": ("Coverage", "share of true values within their interval"),
    "interval_width": ("Interval width", "mean width of the prediction intervals"),
    "fidelity": ("Fidelity", "how well the tree matches the model"),
    "balanced_fidelity": ("Balanced fidelity", "fidelity with equal weight for each class"),
    "class_fidelity": ("Weakest class", "lowest recall or precision of any class"),
    "explanation_fidelity": ("Explanation's fidelity", "how well the tree matches the model"),
    "explanation_miss": ("Tree's miss", "how far the tree typically is from the model"),
    "largest_drift": ("Largest drift", "from 0 (no change) to 1 (no overlap)"),
}


def title_of(measure: str) -> str:
    return _MEASURES.get(measure, (measure,))[0]


def meaning_of(measure: str) -> str:
    return _MEASURES.get(measure, (measure, "the metric that you chose"))[1]
