"""What a family of learners can tell the searches, the storage and the exports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import has_fit_parameter

from evogrove.components.ensembles.learners.early_stopping import EarlyStopping
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

NATIVE = "native"
"""The parameter that has a booster take categories as they are, not one-hot."""

BoxType = Literal["white", "grey", "black"]
Params = dict[str, Any]
Stages = Iterator[np.ndarray]


class Learner:
    """As it stands, it serves any scikit-learn estimator of which nothing more is known.

    classes : the import paths of the family's classifiers and regressors
    box : its place in Freitas's taxonomy
    defaults : parameters unless the member says otherwise; iteration caps belong here
    additive : its log-scores are sums, so a probability of 0 is only an underflow
    holds_rows : a fitted model contains training rows
    max_rows : it is fitted on a sample of this size, to bound time or memory
    size_parameter : members that differ only in this share one fit, by `stages` and `cut`
    rungs, rung_ratio : how many sizes are worth comparing, and how far apart
    stops_early : its `fit` heeds a `EarlyStopping`
    takes_batches : its time goes by its size, and not by the rows
    averaged : its fold models are kept and averaged, since one fit owes much to chance
    monotone_parameter : takes a sign for each column, along which its scores are then monotone
    poisson : the parameters that give a regressor the Poisson loss, if it has one
    """

    classes: ClassVar[tuple[str, ...]] = ()
    box: ClassVar[BoxType] = "black"
    defaults: ClassVar[Mapping[str, Any]] = {}
    additive = False
    holds_rows = False
    max_rows: ClassVar[int | None] = None
    size_parameter: ClassVar[str] = ""
    rungs, rung_ratio = 4, 2.0
    stops_early = False
    takes_batches = False
    averaged = False
    monotone_parameter: ClassVar[str] = ""
    poisson: ClassVar[Mapping[str, Any]] = {}

    def takes_codes(self, step: Step) -> bool:
        """Whether it reads category codes and missing values itself."""
        return False

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        """The parameters for a fit on the prepared rows `X`."""
        return params

    def fit(
        self, model: Any, X: np.ndarray, y: np.ndarray, weights: Any, watch: EarlyStopping | None
    ) -> None:
        if weights is not None and has_fit_parameter(model, "sample_weight"):
            model.fit(X, y, sample_weight=weights)
        else:
            model.fit(X, y)

    def inputs(self, model: Any, X: np.ndarray) -> Any:
        """Prepared rows in the form that the model takes."""
        return X

    def can_be_monotone(self, step: Step) -> bool:
        return bool(self.monotone_parameter)

    def monotone_params(self, signs: np.ndarray) -> Params:
        """`signs` say per column which way the last output may move; 0 is either."""
        return {self.monotone_parameter: signs.tolist()} if self.monotone_parameter else {}

    def disobedient(self, model: Any, signs: np.ndarray) -> np.ndarray:
        """Per column, whether the fitted model goes against its sign; it is refitted without."""
        return np.zeros(len(signs), bool)

    def shared_size(self, step: Step) -> int:
        """Its size within a shared fit; 0 if it shares none."""
        return int(step.get(self.size_parameter) or 0)

    def stages(self, model: Any, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        """The probabilities, or the numbers, at each of the rising `sizes`."""
        raise NotImplementedError

    def cut(self, model: Any, size: int) -> Any:
        """The model that a separate fit of that size would give."""
        raise NotImplementedError

    def complexity(self, model: Any) -> int:
        """How much there is to read: splits, conditions, coefficients or stored rows."""
        return 0

    def save(self, model: Any, stem: Path) -> Params | None:
        """Write the model in its library's own format, and return what `load` needs besides.
        None leaves it to skops."""
        return None

    def load(self, step: Step, stem: Path, params: Params) -> Any:
        raise NotImplementedError

    def requirements(self) -> list[str]:
        """What a served model pins for it; if nothing, the package of its class."""
        return []

    def faithful_in_onnx(self, step: Step) -> bool:
        return bool(self.classes)

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        """Nodes that give its probabilities, or its numbers, from the prepared floats `X`."""
        from skl2onnx import to_onnx

        sample = np.zeros((1, model.n_features_in_), np.float32)
        options = None if is_regressor(model) else {id(model): {"zipmap": False}}
        converted = to_onnx(model, sample, options=options, target_opset=graph.opsets)
        return graph.embed(converted, X, output=-1)


class Growing(Learner):
    """A family whose fit goes on until a `EarlyStopping` ends it."""

    stops_early = True
    rungs, rung_ratio = 15, 2**0.5

    def fit(
        self, model: Any, X: np.ndarray, y: np.ndarray, weights: Any, watch: EarlyStopping | None
    ) -> None:
        if watch is None:
            super().fit(model, X, y, weights, None)
        else:
            self.grow(model, X, y, weights, watch)

    def grow(
        self, model: Any, X: np.ndarray, y: np.ndarray, weights: Any, watch: EarlyStopping
    ) -> None:
        raise NotImplementedError
