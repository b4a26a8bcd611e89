"""Shows the status of a registry's models, as a page, as Markdown and as JSON."""

from collections.abc import Sequence
from typing import Any

import mlflow

from evogrove.components.base.errors import quoted_list
from evogrove.components.base.escaping import as_text
from evogrove.registry import ui_links
from evogrove.registry.status import Status
from evogrove.tracking.reports.report import Finding, Report

Line = dict[str, Any]
_LOCAL_UI = "http://127.0.0.1:5000"
_NAMED = 5
_HEADINGS = ("Model", "Champion", "Age", "Last verdict with labels", "Drift", "Explanation")


def ui_address() -> str:
    """Give the server's address without its credentials, or else that of `mlflow ui`."""
    scheme, _, rest = mlflow.get_tracking_uri().partition("://")
    if scheme not in ("http", "https"):
        return f"{_LOCAL_UI}/"
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0].rstrip('/')}/"


def line_of(status: Status, address: str) -> Line:
    labelled, measured = status.labelled, status.measured

    def link(run_id: str | None) -> str | None:
        return address + ui_links.run_by_id(run_id) if run_id else None

    return {
        "name": status.version.name,
        "version": str(status.version.version),
        "role": status.role,
        "age_days": status.age_days,
        "verdict": status.verdict,
        "verdict_date": labelled.time[:10] or None if labelled else None,
        "missed_gate": status.missed_gate,
        "drift": status.drift,
        "drifted": status.has_drifted,
        "drift_date": measured.time[:10] or None if measured else None,
        "explanation": status.explanation,
        "status": status.words,
        "links": {
            "version": address + ui_links.version_page(status.version),
            "verdict": link(labelled.run_id if labelled else None),
            "drift": link(measured.run_id if measured else None),
            "explanation": link(status.explained_in),
        },
    }


def cells_of(line: Line) -> list[tuple[str, str | None, str]]:
    """Give each cell's text, link and tone."""
    links, verdict, drift = line["links"], "never checked", "not measured"
    if line["verdict"] != "unchecked":
        verdict = f"{line['verdict']}, {line['verdict_date'] or 'date unknown'}"
    if line["drift"] is not None:
        drift = f"{'drifted' if line['drifted'] else 'steady'} ({line['drift']:.2f})"
    is_bad = line["verdict"] == "worse" or line["missed_gate"]
    explanation, days = line["explanation"], line["age_days"]
    return [
        (line["name"], None, ""),
        (f"version {line['version']} ({line['role']})", links["version"], ""),
        (f"{days:,} day{'' if days == 1 else 's'}", None, ""),
        (
            verdict + ("; missed a gate" if line["missed_gate"] else ""),
            links["verdict"],
            "bad" if is_bad else "good" if line["verdict"] == "holds" else "",
        ),
        (drift, links["drift"], "unsure" if line["drifted"] else ""),
        (explanation, links["explanation"], "bad" if explanation in ("worse", "failed") else ""),
    ]


def markdown_table(lines: Sequence[Line]) -> str:
    rows = [_HEADINGS, ["---"] * len(_HEADINGS)] + [
        [
            f"[{as_text(text)}]({link})" if link else as_text(text)
            for text, link, _ in cells_of(line)
        ]
        for line in lines
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) if lines else ""


def status_report(models: Sequence[Status], lines: Sequence[Line]) -> Report:
    def names(chosen: Sequence[Status]) -> str:
        return quoted_list([each.version.name for each in chosen], _NAMED)

    urgent = [each for each in models if any(each.troubles[:4])]
    worse = [each for each in urgent if each.verdict == "worse"]
    unsure = [each for each in models if each.verdict in ("unknown", "unchecked")]
    if not models:
        first = Finding(
            "unsure", "No registered model matches.", "Check `name_pattern` and `alias`."
        )
    elif urgent:
        headline = (
            f"{len(urgent):,} of {len(models):,} models need{'' if urgent[1:] else 's'} attention."
        )
        detail = (
            f"Worse on labelled rows: {names(worse)}." if worse else f"Start with {names(urgent)}."
        )
        first = Finding("bad" if worse else "unsure", headline, detail)
    else:
        first = Finding("neutral" if unsure else "good", "No model is known to be in trouble.")
    findings = [first]
    if unsure:
        headline = (
            f"For {len(unsure):,} of {len(models):,}, it is not known whether they still work."
        )
        findings.append(Finding("unsure", headline, "Run `evaluate` on recent labelled rows."))
    return Report("The registry's models, worst first", findings, []).filled(
        "status.html", headings=_HEADINGS, rows=list(map(cells_of, lines)), address=ui_address()
    )
