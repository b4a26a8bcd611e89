"""The record of a version's state. Its tags, its description and summary.md are views of this.

Each entry is one JSON tag, `evogrove.record.KIND`. A job writes only its own kind of entry, so
jobs cannot undo each other's work, and one search of the registry returns every record.
"""

import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from evogrove.components.base.escaping import as_text
from evogrove.components.base.setting_names import respelt
from evogrove.components.persistence.formats import Format, tag_text
from evogrove.registry.descriptions import replace_paragraph
from evogrove.registry.permissions import remove_tag
from evogrove.registry.ui_links import report_page

FORMAT = Format("evogrove.version-record", 1)
TRAINING, EXPLANATION, LABELLED, UNLABELLED = "training", "explanation", "labelled", "unlabelled"
EVALUATION_TAGS, EXPLANATION_TAGS = "evogrove.evaluation.", "evogrove.explanation."
_TITLES = {
    TRAINING: "Trained",
    EXPLANATION: "Explained",
    LABELLED: "Last checked with labels",
    UNLABELLED: "Last checked without a verdict",
}
_PREFIX, _ALIAS = "evogrove.record.", "alias."
_UNREFUTED = ("worse", "unknown")
_MAX_WORDS_LENGTH = 900


class Entry(NamedTuple):
    """What one run found: at which UTC `time`, in `words`, and as `facts` by their tags' names."""

    time: str
    run_id: str
    words: str
    facts: dict[str, str]

    @classmethod
    def now(cls, run_id: str, words: str, facts: Mapping[str, object]) -> "Entry":
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        texts = {
            name: _short(tag_text(value)) for name, value in facts.items() if value is not None
        }
        return cls(time, run_id, _short(words), texts)

    @property
    def date(self) -> str:
        return self.time[:10] or "an unknown date"


@dataclass(frozen=True)
class Record:
    """A version's entries, by their kind."""

    entries: dict[str, Entry]

    @classmethod
    def of(cls, version: ModelVersion) -> "Record":
        entries = {}
        for key, text in _tags_below(version, _PREFIX).items():
            with FORMAT.reading(text) as stored:
                entries[key] = Entry(*(stored[field] for field in Entry._fields))
        # Release 0.3.0 kept only the tags.
        facts = _tags_below(version, EVALUATION_TAGS)
        if LABELLED not in entries and any(name.startswith("test_") for name in facts):
            words = f"{facts.get('data')}. The verdict was: {facts.get('verdict', 'unknown')}."
            entries[LABELLED] = Entry("", facts.get("run_id", ""), words, facts)
        return cls(entries)

    @classmethod
    def fetch(cls, version: ModelVersion) -> "Record":
        return cls.of(MlflowClient().get_model_version(version.name, str(version.version)))

    @property
    def sentences(self) -> list[str]:
        """Each entry in words, oldest first."""
        entries = sorted(self.entries.items(), key=lambda pair: pair[1].time)
        return [
            f"{_TITLES.get(kind, 'Alias')}, on {each.date}: {each.words}" for kind, each in entries
        ]


def as_tag(kind: str, entry: Entry) -> dict[str, str]:
    stored = {"format": FORMAT.name, "version": FORMAT.version} | entry._asdict()
    return {_PREFIX + kind: json.dumps(stored, ensure_ascii=False)}


def add_check(version: ModelVersion, entry: Entry, is_labelled: bool) -> None:
    """Record an evaluation.

    One without labels leaves the last verdict standing, and only evidence replaces "worse".
    """
    labelled = Record.fetch(version).entries.get(LABELLED)
    if labelled and (labelled.facts.get("verdict"), entry.facts.get("verdict")) == _UNREFUTED:
        is_labelled = False
    labelled = entry if is_labelled else labelled
    facts, words = entry.facts, f", on {entry.words}"
    if labelled:
        _add(version, LABELLED, labelled)
    if not is_labelled:
        _add(version, UNLABELLED, entry)
    if labelled and not is_labelled:
        kept = ("verdict", "coverage_verdict")
        facts = facts | {
            k: v for k, v in labelled.facts.items() if k in kept or k.startswith("test_")
        }
        if labelled.facts.get("gate_missed") == tag_text(True):
            facts["gate_missed"] = tag_text(True)
        words += f" The last check with labels, on {labelled.date}, was on {labelled.words}"
    outdated = _tags_below(
        MlflowClient().get_model_version(version.name, str(version.version)), EVALUATION_TAGS
    )
    set_tags(version, EVALUATION_TAGS, dict.fromkeys(outdated) | facts | {"run_id": entry.run_id})
    replace_paragraph(
        version,
        "Latest evaluation",
        report_page(entry.run_id),
        as_text(words),
        "Earlier evaluation",
    )


def add_explanation(version: ModelVersion, entry: Entry) -> None:
    _add(version, EXPLANATION, entry)
    facts = dict(entry.facts)
    changes, earlier_report = facts.pop("changes", None), facts.pop("earlier_report", None)
    set_tags(version, EXPLANATION_TAGS, facts)
    text = f": fidelity {float(facts['fidelity']):.3f} at complexity {facts['complexity']}"
    text += ", on made-up rows." if facts.get("data_source") == "drawn" else "."
    text += f"\nVerdict: {as_text(entry.words)}" if entry.words else ""
    text += f"\n\nChanges: {as_text(changes)}" if changes else ""
    text += f" [The earlier tree]({earlier_report})" if earlier_report else ""
    replace_paragraph(
        version, "Explanation by evogrove", report_page(entry.run_id), text, "Earlier explanation"
    )


def move_alias(version: ModelVersion, alias: str, run_id: str, previous: str | None) -> None:
    """Give a version the alias, and record which version had it."""
    words = f"It became {alias!r}" + (f", in place of version {previous}." if previous else ".")
    _add(version, _ALIAS + alias, Entry.now(run_id, words, {"previous": previous}))
    MlflowClient().set_registered_model_alias(version.name, alias, str(version.version))


def previous_holder(version: ModelVersion, alias: str) -> str | None:
    entry = Record.of(version).entries.get(_ALIAS + alias)
    return entry.facts.get("previous") if entry else None


def give_back(current: ModelVersion, earlier: ModelVersion, alias: str, run_id: str) -> None:
    """Undo `move_alias`. The earlier version keeps its own entry, so one can go further back."""
    MlflowClient().set_registered_model_alias(earlier.name, alias, str(earlier.version))
    words = f"It gave {alias!r} back to version {earlier.version}."
    _add(current, _ALIAS + alias, Entry.now(run_id, words, {"previous": earlier.version}))


def set_tags(version: ModelVersion, prefix: str, values: Mapping[str, object]) -> None:
    """Write the tags whose values have changed, and remove those that are given as None."""
    client, key = MlflowClient(), (version.name, str(version.version))
    present = client.get_model_version(*key).tags
    for name, value in values.items():
        if value is None and present.get(prefix + name):
            remove_tag(*key, prefix + name)
        elif value is not None and present.get(prefix + name) != tag_text(value):
            try:
                client.set_model_version_tag(*key, prefix + name, tag_text(value))
            except MlflowException:  # another writer created the tag in the same instant
                client.set_model_version_tag(*key, prefix + name, tag_text(value))


def _add(version: ModelVersion, kind: str, entry: Entry) -> None:
    set_tags(version, "", as_tag(kind, entry))


def _tags_below(version: ModelVersion, prefix: str) -> dict[str, str]:
    return {
        k.removeprefix(prefix): v for k, v in version.tags.items() if v and k.startswith(prefix)
    }


def _short(text: str) -> str:
    text = respelt(text)
    return (
        text
        if len(text) <= _MAX_WORDS_LENGTH
        else textwrap.shorten(text, _MAX_WORDS_LENGTH, placeholder=" …")
    )
