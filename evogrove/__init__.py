"""Voting ensembles for tabular classification and regression, and trees that explain any model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evogrove.components.base.errors import InputError
    from evogrove.components.ensembles.autovoter import AutoVoter, AutoVoterRegressor
    from evogrove.components.ensembles.evolver import EnsembleEvolver, EnsembleEvolverRegressor
    from evogrove.components.io.reading import read_table
    from evogrove.components.surrogates.explainer import SurrogateExplainer
    from evogrove.components.tradeoff.search import TradeoffSearch

__version__ = "0.1.0"
__all__ = [
    "AutoVoter",
    "AutoVoterRegressor",
    "EnsembleEvolver",
    "EnsembleEvolverRegressor",
    "InputError",
    "SurrogateExplainer",
    "TradeoffSearch",
    "read_table",
]

# Imported on first use, so that `--help` is quick and a served model needs no search library.
_HOMES = {
    "AutoVoter": "ensembles.autovoter",
    "AutoVoterRegressor": "ensembles.autovoter",
    "EnsembleEvolver": "ensembles.evolver",
    "EnsembleEvolverRegressor": "ensembles.evolver",
    "InputError": "base.errors",
    "SurrogateExplainer": "surrogates.explainer",
    "TradeoffSearch": "tradeoff.search",
    "read_table": "io.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evogrove' has no attribute {name!r}")
    return getattr(import_module(f"evogrove.components.{_HOMES[name]}"), name)
