"""The `rollback` job: give an alias back to the version that had it before."""

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError, cause_of
from evogrove.mlproject.flags import RollbackFlags
from evogrove.mlproject.result import Result
from evogrove.registry import record, versions
from evogrove.tracking.run import open_run


def perform(flags: RollbackFlags) -> Result:
    name, alias = flags.model_name, flags.alias
    if not name or not alias:
        raise InputError("Say which alias to give back: pass `model_name` and `alias`.")
    versions.check_registry(aliases_for="`alias`")
    current = versions.alias_holder(name, alias)
    if current is None:
        raise InputError(f"No version of {name!r} has the alias {alias!r}. Check both names.")
    by_hand = "Set the alias by hand, in the MLflow UI."
    number = record.previous_holder(current, alias)
    if number is None:
        raise InputError(
            f"There is no record of which version was {alias!r} before version {current.version}. "
            f"It was the first, or the alias was moved by hand or before evogrove 0.4.0. {by_hand}"
        )
    try:
        earlier = MlflowClient().get_model_version(name, number)
    except MlflowException as error:
        raise InputError(
            f"Version {number} had the alias, and cannot be found: {cause_of(error)}. {by_hand}"
        ) from error
    with open_run("rollback", f"rollback {name}@{alias}", vars(flags)) as run:
        record.give_back(current, earlier, alias, run.id)
    return Result(
        run.id,
        {},
        versions.version_uri(earlier),
        {"rolled_back_from": versions.version_uri(current)},
        [f"Version {number} is {alias!r} again, in place of version {current.version}."],
        about=earlier,
    )
