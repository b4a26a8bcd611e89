"""The `autovoter` job."""

from evogrove.components.ensembles.estimators.autovoter import AutoVoter, AutoVoterRegressor
from evogrove.mlproject.flags import AutovoterFlags
from evogrove.mlproject.jobs.training import Plan, plan_search, train
from evogrove.mlproject.result import Result


def plan(flags: AutovoterFlags) -> Plan:
    return plan_search("autovoter", flags, AutoVoter, AutoVoterRegressor)


def perform(flags: AutovoterFlags) -> Result:
    return train(plan(flags))
