"""Voting ensembles for tabular classification and regression, and trees that explain any model."""

from importlib import import_module
from typing import TYPE_CHECKING

from evogrove.components.base.telemetry import switch_off_telemetry

if TYPE_CHECKING:
    from evogrove.components.base.errors import InputError
    from evogrove.components.ensembles.estimators.autovoter import AutoVoter, AutoVoterRegressor
    from evogrove.components.ensembles.estimators.evolver import (
        EnsembleEvolver,
        EnsembleEvolverRegressor,
    )
    from evogrove.components.ensembles.own.kernel import KernelClassifier, KernelRegressor
    from evogrove.components.ensembles.own.network import NetworkClassifier, NetworkRegressor
    from evogrove.components.io.reading import read_table
    from evogrove.components.surrogates.explainer import SurrogateExplainer
    from evogrove.components.tradeoff.search import TradeoffSearch
    from evogrove.mlproject.api import evaluate, explain, train
    from evogrove.registry.flavor import log_model, save_model
    from evogrove.registry.loaded_models import load_model

switch_off_telemetry()

__version__ = "0.4.0"
__all__ = [
    "AutoVoter",
    "AutoVoterRegressor",
    "EnsembleEvolver",
    "EnsembleEvolverRegressor",
    "InputError",
    "KernelClassifier",
    "KernelRegressor",
    "NetworkClassifier",
    "NetworkRegressor",
    "SurrogateExplainer",
    "TradeoffSearch",
    "evaluate",
    "explain",
    "load_model",
    "log_model",
    "read_table",
    "save_model",
    "train",
]

# Imported on first use, so that `--help` is quick.
_MODULES = {
    "AutoVoter": "ensembles.estimators.autovoter",
    "AutoVoterRegressor": "ensembles.estimators.autovoter",
    "EnsembleEvolver": "ensembles.estimators.evolver",
    "EnsembleEvolverRegressor": "ensembles.estimators.evolver",
    "InputError": "base.errors",
    "KernelClassifier": "ensembles.own.kernel",
    "KernelRegressor": "ensembles.own.kernel",
    "NetworkClassifier": "ensembles.own.network",
    "NetworkRegressor": "ensembles.own.network",
    "SurrogateExplainer": "surrogates.explainer",
    "TradeoffSearch": "tradeoff.search",
    "read_table": "io.reading",
}


def __getattr__(name: str) -> object:
    if name == "load_model":
        return import_module("evogrove.registry.loaded_models").load_model
    if name in ("log_model", "save_model"):
        return getattr(import_module("evogrove.registry.flavor"), name)
    if name in ("evaluate", "explain", "train"):
        return getattr(import_module("evogrove.mlproject.api"), name)
    if name not in _MODULES:
        raise AttributeError(f"module 'evogrove' has no attribute {name!r}")
    return getattr(import_module(f"evogrove.components.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
