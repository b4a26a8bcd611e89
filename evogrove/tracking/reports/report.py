"""What all reports are made of: findings, a few figures, and sections under tabs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from markupsafe import Markup

from evogrove.components.base.setting_names import respelt
from evogrove.tracking.progress import Remarks
from evogrove.tracking.reports.pages import PAGES

Tone = Literal["good", "bad", "unsure", "neutral"]
TABS = (
    "Summary", "Scores", "Columns", "Drift", "Rules", "Changes", "Other trees", "Size", "History",
    "Details",
)  # fmt: skip


class Finding(NamedTuple):
    """One answer, in a `headline` that can stand alone. Its `tone` gives it a colour."""

    tone: Tone
    headline: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.headline} {self.detail}".rstrip()


class Figure(NamedTuple):
    """A number with its name, its `meaning`, and the `baseline` to read it against."""

    name: str
    value: str
    meaning: str
    baseline: str
    lower_is_better: bool = False


class Section(NamedTuple):
    """A part of a tab. One that is `wide` has the page's whole width to itself."""

    tab: str
    heading: str
    body: Markup
    wide: bool


@dataclass(frozen=True)
class Report:
    """A page that opens with its first two `findings` and its `figures`."""

    title: str
    findings: list[Finding]
    figures: list[Figure]
    sections: list[Section] = field(default_factory=list)

    def filled(self, template: str, /, **values: object) -> "Report":
        """Add the sections that a template declares with `{% call section(tab, heading) %}`."""

        def section(
            tab: str, heading: str, wide: bool = False, *, caller: Callable[[], str]
        ) -> str:
            self.sections.append(Section(tab, heading, Markup(caller()), wide))
            return ""

        PAGES.get_template(template).render(values, section=section)
        return self

    def html(self, remarks: Remarks | None = None) -> str:
        """Render a single file that needs no network."""
        remarks = remarks or Remarks()
        used = {"Summary", "Details", *(section.tab for section in self.sections)}
        page = PAGES.get_template("page.html").render(
            report=self,
            tabs=sorted(used, key=TABS.index),
            warnings=list(dict.fromkeys(remarks.warnings)),
            notes=list(dict.fromkeys(remarks.notes)),
        )
        return respelt(page)


def joined(reports: Sequence[Report]) -> Report:
    """Make one report of a search's and its explanation's, if it has one. Nothing shows twice."""
    if len(reports) == 1:
        return reports[0]
    search, explanation = reports
    findings = [search.findings[0], explanation.findings[0]]
    findings += search.findings[1:] + explanation.findings[1:]
    figures = search.figures[:3] + explanation.figures[:1]
    headings = {section.heading for section in search.sections}
    added = [section for section in explanation.sections if section.heading not in headings]
    opening = [section for section in added if section.tab == "Summary"]
    rest = [section for section in added if section.tab != "Summary"]
    return Report(search.title, findings, figures, opening + search.sections + rest)


def gate_finding(missed_gate: str | None) -> list[Finding]:
    return [Finding("bad", "Gate missed.", missed_gate)] if missed_gate else []
