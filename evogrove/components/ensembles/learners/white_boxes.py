"""The families of the interpretable classifiers in `components/tradeoff`."""

from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from evogrove.components.ensembles.learners.base import Learner, Params
from evogrove.components.ensembles.tree import Step

_HOME = "evogrove.components.tradeoff"


class ModelTree(Learner):
    classes: ClassVar[tuple[str, ...]] = (f"{_HOME}.model_tree.LogisticModelTree",)
    box = "white"
    additive = True
    max_rows = 50_000

    def complexity(self, model: BaseEstimator) -> int:
        return int(model.size_)

    def faithful_in_onnx(self, step: Step) -> bool:
        return False


class CategoricalWhiteBox(ModelTree):
    """The white boxes that read category codes, and so need each column's number of categories."""

    classes = (
        f"{_HOME}.evolved_tree.EvolvedTree",
        f"{_HOME}.rule_list.RuleList",
        f"{_HOME}.decision_table.DecisionTable",
        f"{_HOME}.bayes_network.BayesNetwork",
    )

    def takes_codes(self, step: Step) -> bool:
        return True

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        return params | {"category_counts": tuple(category_counts.tolist())}
