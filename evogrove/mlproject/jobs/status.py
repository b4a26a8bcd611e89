"""The `status` job: one page that shows which of a registry's models need attention."""

from evogrove.components.base.escaping import as_text
from evogrove.mlproject.flags import StatusFlags
from evogrove.mlproject.jobs.output_paths import STATUS_FILES, check_output_folder
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps.status_page import line_of, markdown_table, status_report, ui_address
from evogrove.registry import status, versions
from evogrove.tracking.progress import remarks
from evogrove.tracking.run import REPORT_FILE, open_run

_PRINTED = 20


def perform(flags: StatusFlags) -> Result:
    check_output_folder(flags.output, STATUS_FILES, [])
    versions.check_registry(aliases_for="`alias`" if flags.alias else None)
    found = status.of_registry(flags.name_pattern, flags.alias)
    for model, each in found:  # someone may have moved an alias by hand
        if not flags.alias and model.tags.get(status.STATUS_TAG, each.words) != each.words:
            status.refresh_tag(model.name)
    models = [each for _, each in found]
    lines = [line_of(each, ui_address()) for each in models]
    report = status_report(models, lines)
    page = report.html(remarks())
    with open_run("status", "status", vars(flags)) as run:
        run.write({REPORT_FILE: page})
        run.copy_to(flags.output)
        run.upload()
        run.log_metrics(
            {
                "models": len(models),
                "worse": sum(each.verdict == "worse" for each in models),
                "drifted": sum(each.has_drifted for each in models),
                "unchecked": sum(each.verdict == "unchecked" for each in models),
            }
        )
    shown = [f"{each.version.name} {each.words}" for each in models[:_PRINTED]]
    more = [f"report.html has the other {len(models) - _PRINTED:,}."] if models[_PRINTED:] else []
    return Result(
        run.id,
        run.metrics,
        details={"models": lines},
        lines=[*map(str, report.findings), *shown, *more],
        reports={"All models": run.id},
        page=page,
        markdown="\n\n".join([*map(as_text, map(str, report.findings)), markdown_table(lines)]),
    )
