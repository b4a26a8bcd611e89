"""The `autovoter` job."""

from functools import partial

from evogrove.components.ensembles.autovoter import AutoVoter
from evogrove.mlproject.flags import AutovoterFlags
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps.job_rows import JobRows
from evogrove.mlproject.steps.resuming import with_stored_settings
from evogrove.mlproject.steps.search_job import run_search_job


def perform(flags: AutovoterFlags, rows: JobRows | None = None) -> Result:
    flags = with_stored_settings("autovoter", flags)
    return run_search_job("autovoter", flags, partial(AutoVoter, strategy=flags.strategy), rows)
