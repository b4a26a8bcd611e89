"""The `explain` job: find rows, ask the model, search a tree, attach it."""

from dataclasses import replace

from evogrove.components.base.errors import InputError
from evogrove.mlproject.flags import ExplainFlags, narrowed
from evogrove.mlproject.jobs.from_flags import check_rows_flags, make_explainer, read_options
from evogrove.mlproject.jobs.output_paths import EXPLANATION_FILES, check_output_folder
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import explain, publish
from evogrove.mlproject.steps.bars import Bars
from evogrove.mlproject.steps.delivery import delivering
from evogrove.mlproject.steps.drawn_explanation import assess_drawn_tree, without_counts
from evogrove.mlproject.steps.explained_rows import (
    ExplainedRows,
    locate_rows,
    may_have_rows,
    read_explained_rows,
    recording_obstacles,
)
from evogrove.mlproject.steps.fitting_rows import RowFinder
from evogrove.mlproject.steps.known_facts import output_kind
from evogrove.mlproject.steps.split import Columns
from evogrove.mlproject.steps.version_diff import Predecessor, find_earlier
from evogrove.registry import versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.data_sources import model_setting, row_sources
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
        may_have_rows(reference, flags.data, flags.data_map, _may_draw(flags, reference))
        with open_black_box(reference, flags.env_manager, output, flags.day_first) as model:
            rows = _rows(flags, reference, model)
            if is_drawn := rows.source.kind == "drawn":  # such rows cannot compare two versions
                earlier = previous = None
                explainer.set_params(stability_runs=0)
            elif earlier:
                earlier = replace(earlier, model=earlier.model.named_like(rows.features))
            explain.aim_at(explainer, model, rows, narrowed(flags, Columns), earlier, output)
            with open_run("explain", f"explain {reference.title}", vars(flags)) as run:
                run.set_tags({"evogrove.explains": reference.uri} | leases.run_tags())
                if not is_drawn:
                    location = rows.source.location
                    run.log_data(data_name(location), location, rows.train, "explaining")
                with GenerationStream(run.id) as stream, progress("explain") as show:
                    explain.fit_tree(explainer, rows, [stream, show])
                with delivering(run, rows.train, flags.output) as delivery:
                    delivery.include(stream)
                    tree = without_counts(explainer.model_) if is_drawn else explainer.model_
                    delivery.keep({"surrogate": tree}, gated=bars != Bars())
                    if is_drawn:
                        explained = assess_drawn_tree(explainer, rows, reference.title)
                    else:
                        names = (reference.title, f"version {version.version}" if version else "")
                        predecessor = previous and Predecessor(
                            previous, flags.env_manager, flags.day_first
                        )
                        explained = explain.assess_tree(
                            explainer, rows, names, bars, earlier, predecessor
                        )
                        publish.keep_reference_rows(run, _sample(model, rows, flags))
                    findings = explained.findings
                    delivery.mark("surrogate", findings.gates.missed, flags.model_name)
                    page = publish.render(findings.report, findings.gates.missed)
                    publish.write_findings(run, findings, page)
                    uri = delivery.send(
                        lambda: publish.publish_explanation(
                            run, explained, delivery, "surrogate", reference, flags.model_name
                        )
                    )
    return replace(publish.explanation_result(run, explained, uri, page), about=version)


def _rows(
    flags: ExplainFlags,
    reference: versions.ModelReference,
    model: BlackBox,
) -> ExplainedRows:
    options = read_options(flags)
    target = flags.target or model_setting(reference, "evogrove.target")
    finder = RowFinder(reference, model, model.read_options(options), target)
    sources = row_sources(reference, flags.data, flags.data_map, evaluated=True)
    source = locate_rows(finder, sources, _may_draw(flags, reference), flags.seed)
    rows = read_explained_rows(
        source, model, options, target, flags.test_data, flags.test_size, flags.seed
    )
    return replace(rows, rejected=finder.rejected)


def _may_draw(flags: ExplainFlags, reference: versions.ModelReference) -> bool:
    """Made-up rows pass no gate, replace no tree from real rows, and do not check their own."""
    if narrowed(flags, Bars) != Bars() or flags.test_data is not None:
        return False
    version = reference.version
    if version is None or attachment.tag_of(version, "status") != "done":
        return True
    return attachment.is_drawn(version) and flags.start_from != reference.uri


def _sample(model: BlackBox, rows: ExplainedRows, flags: ExplainFlags) -> ReferenceRows:
    train, test = (
        table[rows.features].sample(min(len(table), flags.reference_rows), random_state=flags.seed)
        for table in (rows.train, rows.test)
    )
    sample = ReferenceRows(train, test, None, trained_on_test=False)
    return sample.needed_by(model.schema) if model.schema else sample
