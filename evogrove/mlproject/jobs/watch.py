"""The `watch` job: explain every version that has no explanation, each in its own process."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from evogrove.components.base.errors import InputError, cause_of
from evogrove.components.base.validation import check_choice, check_count, check_positive
from evogrove.mlproject.flags import ExplainFlags, WatchFlags, narrowed
from evogrove.mlproject.jobs.from_flags import make_explainer
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps.explained_rows import may_have_rows, recording_obstacles
from evogrove.mlproject.watch_worker import explain_in_child
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import ENV_MANAGERS
from evogrove.registry.black_boxes.outputs import OUTPUT_KINDS
from evogrove.registry.explanations.attachment import Attachment, is_drawn, tag_of
from evogrove.registry.explanations.data_sources import mapped_location, read_data_map
from evogrove.registry.explanations.errors import NeedsDataError, ObstacleError
from evogrove.registry.packaging.tags import KIND_TAG
from evogrove.registry.watcher import leases
from evogrove.registry.watcher.fingerprints import Fingerprints
from evogrove.tracking.progress import say
from evogrove.tracking.run import CannotStartRunError, open_run
from evogrove.tracking.store import store_errors

_OUTCOMES = ("done", "failed", "needs_data", "skipped")


def perform(flags: WatchFlags) -> Result:
    _check(flags)
    counts: Counter[str] = Counter(dict.fromkeys(_OUTCOMES, 0))
    models = "all models" if flags.name_pattern == "*" else flags.name_pattern
    # A pass makes no run of its own, but fills in the one that `mlflow run` made.
    with (
        open_run("watch", f"watch {models}", vars(flags))
        if "MLFLOW_RUN_ID" in os.environ
        else nullcontext() as run
    ):
        try:
            _watch(flags, counts)
        except KeyboardInterrupt:
            if flags.once:
                raise
        metrics: dict[str, float] = {
            "explained" if outcome == "done" else outcome: count
            for outcome, count in counts.items()
        }
        if run:
            run.log_metrics(metrics)
    summary = ", ".join(
        f"{count:g} {outcome.replace('_', ' ')}" for outcome, count in metrics.items()
    )
    return Result(run.id if run else None, metrics, lines=[f"Versions: {summary}."])


def _check(flags: WatchFlags) -> None:
    """Check the flags first, so that a bad one is not recorded as every model's failure."""
    make_explainer(narrowed(flags, ExplainFlags))
    check_choice("env_manager", flags.env_manager, ENV_MANAGERS)
    check_choice("model_output", flags.model_output, OUTPUT_KINDS)
    check_positive("interval", flags.interval)
    check_positive("model_time_limit", flags.model_time_limit)
    check_count("max_attempts", flags.max_attempts)
    if flags.data_map:
        read_data_map(flags.data_map)
    versions.check_registry(aliases_for="`alias`" if flags.alias else None)


def _watch(flags: WatchFlags, counts: Counter[str]) -> None:
    force = flags.force
    refused: set[str] = set()
    while True:
        try:
            _make_pass(flags, force, counts, refused)
            force = False
        except store_errors(CannotStartRunError) as error:
            if flags.once:
                raise
            say(f"Warning: this pass stopped early and will be repeated: {cause_of(error)}.")
        if flags.once:
            return
        time.sleep(flags.interval)


def _make_pass(flags: WatchFlags, force: bool, counts: Counter[str], refused: set[str]) -> None:
    """Visit each version that is due. Those in `refused` were already reported as read-only."""
    matching = list(_matching_versions(flags))
    if flags.once and not matching:
        say("No version is registered that `name_pattern` and `alias` let through.")
    due = [version for version in matching if _is_due(version, flags, force)]
    fingerprints = Fingerprints(due, flags.model_output)
    data_map = read_data_map(flags.data_map) if flags.data_map else {}
    for version in due:
        digest = fingerprints.digest(version, mapped_location(data_map, version.name))
        is_waiting = tag_of(version, "status") == "needs_data"
        if not force and digest and digest == tag_of(version, "checked"):
            counts["needs_data"] += is_waiting
            if is_waiting or is_drawn(version):
                continue
        uri = versions.version_uri(version)
        try:
            outcome = _visit(version, flags, force)
            attachment = Attachment(version)
            lacks_rows = outcome == "needs_data" or attachment.get("data_source") == "drawn"
            if outcome or is_drawn(version):
                attachment.set(checked=digest if lacks_rows and outcome != "failed" else None)
        except store_errors() as error:
            MlflowClient().search_registered_models(max_results=1)  # raises if the store is away
            if uri in refused:
                continue
            say(f"{uri}: failed: it cannot be tagged: {cause_of(error)}. Check the permissions.")
            refused.add(uri)
            outcome = "failed"
        if outcome:
            counts[outcome] += 1


def _matching_versions(flags: WatchFlags) -> Iterator[ModelVersion]:
    # Searches leave out aliases, and cannot ask for a tag's absence.
    holder = cache(
        lambda name: str(MlflowClient().get_registered_model(name).aliases.get(flags.alias))
    )
    for version in mlflow.search_model_versions(order_by=["name", "version_number"]):
        ours = version.tags.get(KIND_TAG) == "surrogate"
        if (
            not ours
            and fnmatchcase(version.name, flags.name_pattern)
            and (not flags.alias or holder(version.name) == str(version.version))
        ):
            yield version


def _is_due(version: ModelVersion, flags: WatchFlags, force: bool) -> bool:
    lease = leases.Lease.parse(tag_of(version, "claim"))
    status = tag_of(version, "status")
    if lease and lease.alive:
        return False
    if status == "failed" or is_drawn(version):
        return force or _attempts(tag_of(version, "attempts")) < flags.max_attempts
    return force or status not in ("done", "skipped")


def _visit(version: ModelVersion, flags: WatchFlags, force: bool) -> str | None:
    """Explain a version, and return its status. That is None if there was nothing to do.

    A tree from drawn rows is explained again only on real rows, and is kept if it holds there.
    """
    attachment, uri = Attachment(version), versions.version_uri(version)
    rechecks = is_drawn(version) and not force
    try:
        reference = versions.resolve(uri)
        if (reference.metadata.metadata or {}).get(KIND_TAG) == "surrogate":
            return None
        assert reference.version is not None
        is_as_listed = tag_of(reference.version, "run_id") == tag_of(version, "run_id")
        if not (is_as_listed and _is_due(reference.version, flags, force)):  # another watcher came
            return None
        with recording_obstacles(reference):
            may_have_rows(reference, None, flags.data_map, draws=not rechecks)
    except ObstacleError as obstacle:
        if rechecks:
            return None
        if str(obstacle) != tag_of(version, "reason"):
            say(f"{uri}: {obstacle}")
        return obstacle.status
    except Exception as error:  # if the store is away, recording this fails too
        return _record_failure(attachment, uri, _reason(error))
    if abandoned := leases.Lease.parse(tag_of(reference.version, "claim")):
        leases.end_runs(abandoned.token, "KILLED")
    try:
        return _explain(attachment, uri, replace(flags, start_from=uri) if rechecks else flags)
    except NeedsDataError as error:
        say(f"{uri}: {'its tree stays unchecked. ' if rechecks else ''}{error}")
        return None if rechecks else error.status


def _explain(attachment: Attachment, uri: str, flags: WatchFlags) -> str | None:
    if (token := leases.take(attachment)) is None:
        return None
    say(f"{uri}: explaining")
    attachment.set_unless_done("running", None)
    try:
        failure = explain_in_child(
            narrowed(flags, ExplainFlags, model_uri=uri, json=False, config=None),
            token,
            flags.model_time_limit,
            lambda: leases.renew(attachment, token),
        )
        if failure is None:
            if rejected := attachment.get("rejected"):
                say(f"{uri}: {rejected}")
            rows = ", on made-up rows" if attachment.get("data_source") == "drawn" else ""
            say(
                f"{uri}: done, fidelity {float(attachment.get('fidelity') or 'nan'):.3f} "
                f"at complexity {attachment.get('complexity')}{rows}"
            )
            return "done"
        leases.end_runs(token, "FAILED")
        if (status := attachment.get("status")) == "skipped":
            say(f"{uri}: {attachment.get('reason')}")
            return status
        return _record_failure(attachment, uri, failure)
    except NeedsDataError:
        leases.end_runs(token, "FAILED")
        raise
    except KeyboardInterrupt:
        leases.end_runs(token, "KILLED")
        raise
    finally:
        if leases.holds(attachment, token):
            attachment.set(claim=None)


def _record_failure(attachment: Attachment, uri: str, reason: str) -> str:
    attachment.set(attempts=_attempts(attachment.get("attempts")) + 1)
    attachment.set_unless_done("failed", reason)
    say(f"{uri}: failed: {reason}")
    return "failed"


def _attempts(tag: str | None) -> int:
    return int(tag) if tag and tag.isdecimal() else 0


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{cause_of(error)}."
