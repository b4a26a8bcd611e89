"""The `evolve` job."""

from evogrove.components.ensembles.estimators.evolver import (
    EnsembleEvolver,
    EnsembleEvolverRegressor,
)
from evogrove.mlproject.flags import EvolveFlags
from evogrove.mlproject.result import Result
from evogrove.mlproject.search.run import SearchJob


def checked(flags: EvolveFlags) -> SearchJob:
    return SearchJob.checked("evolve", flags, EnsembleEvolver, EnsembleEvolverRegressor)


def perform(flags: EvolveFlags) -> Result:
    return checked(flags).run()
