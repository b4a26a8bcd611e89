"""The `evolve` job."""

from evogrove.components.ensembles.estimators.evolver import (
    EnsembleEvolver,
    EnsembleEvolverRegressor,
)
from evogrove.mlproject.flags import EvolveFlags
from evogrove.mlproject.jobs.training import Plan, plan_search, train
from evogrove.mlproject.result import Result


def plan(flags: EvolveFlags) -> Plan:
    return plan_search("evolve", flags, EnsembleEvolver, EnsembleEvolverRegressor)


def perform(flags: EvolveFlags) -> Result:
    return train(plan(flags))
