"""How true AutoVoter's probabilities are on a rare class, and how good its decisions."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, f1_score

from benchmarks.harness.splits import Split
from evogrove import AutoVoter

CANDIDATES = 10


def autovoter(split: Split, fits: str | None, **settings) -> dict:
    """Limited by a count, so that load changes nothing. `fits` is a folder to reuse fits from."""
    rare = int(np.bincount(split.y_train).argmin())
    with tempfile.TemporaryDirectory() as scratch:
        search = AutoVoter(
            candidates=CANDIDATES, checkpoint=Path(fits or scratch), random_state=0, **settings
        ).fit(split.X_train, split.y_train)
    labels, happened = search.predict(split.X_test), split.y_test == rare
    probability = search.predict_proba(split.X_test)[:, rare]
    return {
        "base_rate": float(happened.mean()),
        "mean_probability": float(probability.mean()),
        "brier": float(brier_score_loss(happened, probability)),
        "f1": float(f1_score(split.y_test, labels, average="weighted")),
        "balanced_accuracy": float(balanced_accuracy_score(split.y_test, labels)),
    }
