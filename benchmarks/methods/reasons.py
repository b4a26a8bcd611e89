"""An ensemble's reasons beside a long run of shap's permutation explainer."""

import numpy as np
import pandas as pd

from benchmarks.harness.splits import Split
from evogrove import AutoVoter

ROWS, MASKS = 30, 1200


def reasons(split: Split) -> dict:
    """On a third of the rows from each of the top 2%, the top 10% and all, by the rare class's
    probability. shap gets our background."""
    import shap

    rare = int(np.bincount(split.y_train).argmin())
    search = AutoVoter(candidates=6, random_state=0).fit(split.X_train, split.y_train)
    ranked = np.argsort(-search.predict_proba(split.X_test)[:, rare])
    places = np.outer([0.02, 0.1, 1], np.linspace(0, len(ranked) - 1, ROWS // 3)).astype(int)
    rows = split.X_test.iloc[ranked[np.unique(places)]]
    attribution = search.model_.attribution(rare)
    top = search.contributions(rows, rare)[attribution.columns].abs().to_numpy().argmax(axis=1)
    record = {"columns": len(attribution.columns)}

    def score(X: np.ndarray) -> np.ndarray:
        return attribution.score(pd.DataFrame(X.astype(np.float32)))[rare].to_numpy()

    background = attribution.background_features
    if attribution.weights is not None:  # shap takes no weights, so rows are repeated
        background = background.loc[background.index.repeat(np.rint(100 * attribution.weights))]
    masker = shap.maskers.Independent(background.to_numpy(float), len(background))
    values = shap.PermutationExplainer(score, masker, seed=0)(
        attribution.features(rows).to_numpy(float), max_evals=MASKS, silent=True
    ).values
    return record | {"same_top_reason": float(np.mean(np.abs(values).argmax(axis=1) == top))}
