"""The `explain` job: find rows, ask the model, search a tree, attach it."""

from dataclasses import replace

from evogrove.components.base.errors import InputError
from evogrove.mlproject.flags import ExplainFlags, narrowed
from evogrove.mlproject.jobs.from_flags import check_rows_flags, make_explainer, read_options
from evogrove.mlproject.jobs.output_paths import EXPLANATION_FILES, check_output_folder
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import explain, publish
from evogrove.mlproject.steps.delivery import delivering
from evogrove.mlproject.steps.explained_rows import (
    ExplainedRows,
    locate_rows,
    read_explained_rows,
    recording_obstacles,
)
from evogrove.mlproject.steps.gates import Bars
from evogrove.mlproject.steps.known_facts import output_kind
from evogrove.mlproject.steps.split import Columns
from evogrove.mlproject.steps.version_diff import Predecessor, find_earlier
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import model_setting
from evogrove.registry.explanations.reference_rows import ReferenceRows
from evogrove.registry.sources import data_name
from evogrove.registry.watcher import leases
from evogrove.tracking.progress import progress
from evogrove.tracking.run import open_run
from evogrove.tracking.stream import GenerationStream


def perform(flags: ExplainFlags) -> Result:
    check_rows_flags(flags)
    explainer, bars = make_explainer(flags), narrowed(flags, Bars)
    versions.check_names(flags.model_name)
    check_output_folder(flags.output, EXPLANATION_FILES, [flags.data, flags.test_data])
    reference, previous = versions.resolve(flags.model_uri), None
    if version := reference.version:
        if version.name == flags.model_name:
            raise InputError(
                "`model_name` is the surrogate's, and must not be its model's. Leave it out."
            )
        versions.check_registry()
        previous = attachment.latest_explained_version(version.name, below=int(version.version))
    output = output_kind(reference, flags.model_output)
    earlier = find_earlier(previous, flags.start_from, flags.preset)
    with recording_obstacles(reference):
        source = locate_rows(reference, flags.data, flags.data_map)
        with open_black_box(reference, flags.env_manager, output, flags.day_first) as model:
            target = flags.target or model_setting(reference, "evogrove.target")
            rows = read_explained_rows(
                source,
                model,
                read_options(flags),
                target,
                flags.test_data,
                flags.test_size,
                flags.seed,
            )
            explain.aim_at(explainer, model, rows, narrowed(flags, Columns), earlier, output)
            with open_run("explain", f"explain {reference.title}", vars(flags)) as run:
                run.set_tags({"evogrove.explains": reference.uri} | leases.run_tags())
                run.log_data(data_name(source.location), source.location, rows.train, "explaining")
                with GenerationStream(run.id) as stream, progress("explain") as show:
                    explain.fit_tree(explainer, rows, [stream, show])
                with delivering(run, rows.train, flags.output) as delivery:
                    delivery.include(stream)
                    delivery.keep({"surrogate": explainer.model_}, gated=bars != Bars())
                    names = (reference.title, f"version {version.version}" if version else "")
                    predecessor = previous and Predecessor(
                        previous, flags.env_manager, flags.day_first
                    )
                    explained = explain.assess_tree(
                        explainer, rows, names, bars, earlier, predecessor
                    )
                    findings = explained.findings
                    delivery.mark("surrogate", findings.gates.missed, flags.model_name)
                    publish.keep_reference_rows(run, _sample(model, rows, flags))
                    page = publish.render(findings.report, findings.gates.missed)
                    publish.write_findings(run, findings, page)
                    uri = delivery.send(
                        lambda: publish.publish_explanation(
                            run, explained, delivery, "surrogate", reference, flags.model_name
                        )
                    )
    return replace(publish.explanation_result(run, explained, uri, page), about=version)


def _sample(model: BlackBox, rows: ExplainedRows, flags: ExplainFlags) -> ReferenceRows:
    train, test = (
        table[rows.features].sample(min(len(table), flags.reference_rows), random_state=flags.seed)
        for table in (rows.train, rows.test)
    )
    sample = ReferenceRows(train, test, None, trained_on_test=False)
    return sample.needed_by(model.schema) if model.schema else sample
