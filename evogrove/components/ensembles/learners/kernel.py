"""The family of our own Gaussian process, which is in `own/kernel.py`."""

from evogrove.components.ensembles.learners.base import Learner
from evogrove.components.ensembles.own.kernel import KernelClassifier, KernelRegressor
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.predictors import Matern

_HOME = "evogrove.components.ensembles.own.kernel"
_Model = KernelClassifier | KernelRegressor


class Kernel(Learner):
    classes = (f"{_HOME}.KernelClassifier", f"{_HOME}.KernelRegressor")
    max_rows = 30_000

    def complexity(self, model: _Model) -> int:
        return len(model.points_)

    def compile(self, model: _Model, step: Step) -> Matern:
        factor = model.sharpness if isinstance(model, KernelClassifier) else 1.0
        weights, bias = factor * model.coef_, factor * model.mean_
        made_up = hasattr(model, "made_up_")
        return Matern(model.points_, weights, bias, model.scales_, bool(model.smooth), made_up)
