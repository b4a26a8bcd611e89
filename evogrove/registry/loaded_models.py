"""`load_model`, which starts quickly: what it returns predicts without any search library."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evogrove.components.ensembles.estimators.predicting import ClassPredicting, NumberPredicting
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.tables.predicting import Predicting
from evogrove.registry.packaging.folders import own_files, read_own

_ASKED_BY_LIBRARIES = ("__sklearn_tags__", "__sklearn_clone__", "_repr_html_", "_repr_mimebundle_")


def load_model(model_uri: str | os.PathLike[str]) -> Any:
    """Load one of our models, of any release, as a fitted estimator.

    The installed evogrove reads the model's files. Load only models that you trust. A folder is
    read without loading MLflow or scikit-learn.

    Parameters
    ----------
    model_uri : str or path
        Such as models:/NAME/VERSION, models:/NAME@ALIAS, runs:/RUN_ID/NAME, or a folder.

    Returns
    -------
    model : estimator
        It has the predicting methods of the estimator that made it, and the attributes that
        describe the model, such as `classes_` and `tree_`. It has none that describe the search.
    """
    folder = Path(model_uri)
    if own_files(folder):
        stored = read_own(folder)
    else:
        from evogrove.registry import versions
        from evogrove.registry.black_boxes.loading import load_own

        stored = load_own(versions.resolve(os.fspath(model_uri)))
    if isinstance(stored, Surrogate):
        return LoadedSurrogate(stored)
    return (LoadedRegressor if stored.classes is None else LoadedClassifier).holding(stored)


class _Loaded(Predicting, PlainState):
    """Leaves all but predicting to a whole scikit-learn estimator, which is made on first use."""

    def __getattr__(self, name: str) -> Any:
        is_ours = name.startswith("_") or name in ("model_", "feature_names_in_")
        if is_ours and name not in _ASKED_BY_LIBRARIES:
            raise AttributeError(name)
        return getattr(self._estimator, name)

    @cached_property
    def _estimator(self) -> Predicting:
        from evogrove.components.ensembles.estimators import base
        from evogrove.components.surrogates.explainer import SurrogateExplainer

        if isinstance(self.model_, Surrogate):
            return SurrogateExplainer.holding(self.model_)
        kind = base.EnsembleRegressor if self.model_.classes is None else base.EnsembleClassifier
        return kind.holding(self.model_)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class LoadedClassifier(ClassPredicting, _Loaded):
    """A stored ensemble that predicts classes."""


class LoadedRegressor(NumberPredicting, _Loaded):
    """A stored ensemble that predicts numbers."""


class LoadedSurrogate(_Loaded):
    """A stored tree that imitates another model."""

    def __init__(self, model: Surrogate) -> None:
        self._take_columns(model.schema)
        self.model_, self.classes_ = model, model.classes

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give the label, or the number, of each row's leaf."""
        return np.asarray(self.model_.predict(self._new_frame(X)))
