"""The `evolve` job."""

from functools import partial

from evogrove.components.ensembles.evolver import EnsembleEvolver
from evogrove.mlproject.flags import EvolveFlags
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps.job_rows import JobRows
from evogrove.mlproject.steps.resuming import with_stored_settings
from evogrove.mlproject.steps.search_job import run_search_job


def perform(flags: EvolveFlags, rows: JobRows | None = None) -> Result:
    flags = with_stored_settings("evolve", flags)
    return run_search_job(
        "evolve", flags, partial(EnsembleEvolver, crossover=flags.crossover), rows
    )
