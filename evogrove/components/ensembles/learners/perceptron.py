"""scikit-learn's neural network."""

from __future__ import annotations

from typing import Any

import numpy as np

from evogrove.components.ensembles.learners.base import Learner, Params


class Perceptron(Learner):
    classes = ("sklearn.neural_network.MLPClassifier", "sklearn.neural_network.MLPRegressor")

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        """Hold the number of weight updates, not of epochs, about level."""
        batch = int(np.clip(len(X) // 6, 16, 256))
        epochs = int(np.clip(params.pop("updates", 2000) * batch / len(X), 5, 200))
        return {"batch_size": min(batch, len(X)), "max_iter": epochs} | params

    def complexity(self, model: Any) -> int:
        return int(sum(map(np.count_nonzero, model.coefs_)))
