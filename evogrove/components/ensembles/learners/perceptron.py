"""scikit-learn's neural network."""

import numpy as np
from sklearn.base import BaseEstimator

from evogrove.components.ensembles.learners.base import Learner, Params


class Perceptron(Learner):
    classes = ("sklearn.neural_network.MLPClassifier", "sklearn.neural_network.MLPRegressor")

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        """Choose the batch size and the epochs so that a fit takes about `updates` steps."""
        batch = int(np.clip(len(X) // 6, 16, 256))
        epochs = int(np.clip(params.pop("updates", 2000) * batch / len(X), 5, 200))
        return {"batch_size": min(batch, len(X)), "max_iter": epochs} | params

    def complexity(self, model: BaseEstimator) -> int:
        return int(sum(map(np.count_nonzero, model.coefs_)))
