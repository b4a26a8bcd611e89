"""The `autovoter` job."""

from evogrove.components.ensembles.estimators.autovoter import AutoVoter, AutoVoterRegressor
from evogrove.mlproject.flags import AutovoterFlags
from evogrove.mlproject.result import Result
from evogrove.mlproject.search.run import SearchJob


def checked(flags: AutovoterFlags) -> SearchJob:
    return SearchJob.checked("autovoter", flags, AutoVoter, AutoVoterRegressor)


def perform(flags: AutovoterFlags) -> Result:
    return checked(flags).run()
