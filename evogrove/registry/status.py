"""How each registered model stands, by its champion's record. `evogrove.status` is a view of it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from evogrove.components.base.errors import InputError
from evogrove.components.evaluation.alarm import ALARM
from evogrove.registry import record
from evogrove.registry.packaging.tags import KIND_TAG

STATUS_TAG = "evogrove.status"
_USUAL_ALIASES = ("champion", "production", "prod", "live")
_NOT_SERVING = ("challenger", "candidate", "staging", "shadow", "previous", "baseline")
_FEW_REQUESTS = 20
_EXPLANATION_WORDS = {
    "faithful": "faithful",
    "unfaithful": "not faithful",
    "close": "not surely faithful",
    "unchecked": "unchecked",
    "worse": "worse",
    "failed": "failed",
    "needs_data": "needs data",
    "running": "being made",
    "done": "made",
}
_SENTENCES = {
    "This tree is faithful": "faithful",
    "This tree is not faithful": "unfaithful",
    "It is too close to call": "close",
}


@dataclass(frozen=True)
class Status:
    """The state of a model's champion, which is its `version` in this `role`.

    `labelled` is its last check with labels, and `measured` the last that measured drift.
    `explanation` is its explanation's verdict, or why it has none, from the run `explained_in`.
    """

    version: ModelVersion
    role: str
    labelled: record.Entry | None
    measured: record.Entry | None
    missed_gate: bool
    explanation: str
    explained_in: str | None

    @classmethod
    def of(cls, version: ModelVersion, role: str) -> "Status":
        try:
            entries = record.Record.of(version).entries
        except InputError:  # one damaged record must not hide all the other models
            entries = {}
        kinds = (record.LABELLED, record.UNLABELLED)
        checks = sorted((entries[kind] for kind in kinds if kind in entries), reverse=True)
        tags = {k.removeprefix(record.EXPLANATION_TAGS): v for k, v in version.tags.items() if v}
        state, run_id = tags.get("status", "none"), tags.get("run_id")
        if state == "done":
            state = tags.get("verdict") or _described_verdict(version.description or "")
        made = entries[record.EXPLANATION].time if record.EXPLANATION in entries else ""
        for check in reversed(checks):
            if check.time >= made and check.facts.get("explanation_verdict") == "worse":
                state, run_id = "worse", check.run_id
        return cls(
            version,
            role,
            entries.get(record.LABELLED),
            next((check for check in checks if "largest_drift" in check.facts), None),
            bool(checks) and checks[0].facts.get("gate_missed") == "true",
            _EXPLANATION_WORDS.get(state, state),
            run_id,
        )

    @property
    def verdict(self) -> str:
        if not self.labelled:
            return "unchecked"
        facts = self.labelled.facts
        return (
            "worse" if facts.get("coverage_verdict") == "worse" else facts.get("verdict", "unknown")
        )

    @property
    def drift(self) -> float | None:
        return float(self.measured.facts["largest_drift"]) if self.measured else None

    @property
    def has_drifted(self) -> bool:
        return (self.drift or 0) >= ALARM

    @property
    def age_days(self) -> int:
        created = datetime.fromtimestamp(self.version.creation_timestamp / 1000, UTC)
        return (datetime.now(UTC) - created).days

    @property
    def troubles(self) -> list[bool]:
        """Whether it has each kind of trouble, the gravest first."""
        return [
            self.verdict == "worse",
            self.missed_gate,
            self.has_drifted,
            self.explanation in ("worse", "failed"),
            self.verdict != "holds",
            self.explanation != "faithful",
        ]

    @property
    def words(self) -> str:
        """The text of the tag. It holds dates and no ages, so that it stays true."""
        parts = ["not checked with labels"]
        if self.labelled:
            parts = [f"{self.verdict} on {self.labelled.date}"]
        parts += ["missed a gate"] * self.missed_gate + ["drifted"] * self.has_drifted
        parts.append(
            "no explanation" if self.explanation == "none" else f"explanation {self.explanation}"
        )
        return f"v{self.version.version}: {', '.join(parts)}"


def of_registry(pattern: str, alias: str | None) -> list[tuple[RegisteredModel, Status]]:
    """Give the status of each model whose name matches, worst first. Explanations are left out."""
    models = [m for m in mlflow.search_registered_models() if fnmatchcase(m.name, pattern)]
    chosen = [(model, *found) for model in models if (found := _champion(model, alias))]
    known = {(v.name, str(v.version)): v for model in models for v in model.latest_versions}
    if len(lacking := {(m.name, n) for m, n, _ in chosen} - known.keys()) > _FEW_REQUESTS:
        known |= {(v.name, str(v.version)): v for v in mlflow.search_model_versions()}
    else:
        known |= {key: MlflowClient().get_model_version(*key) for key in lacking}
    statuses = [
        (model, Status.of(version, role))
        for model, number, role in chosen
        if (version := known.get((model.name, number))) and not _is_explanation(version)
    ]
    statuses.sort(key=lambda pair: pair[1].labelled.time if pair[1].labelled else "")
    return sorted(statuses, key=lambda pair: pair[1].troubles, reverse=True)


def refresh_tag(name: str) -> None:
    """Make a model's tag true again. A user who may not edit the model leaves it as it is."""
    client = MlflowClient()
    with suppress(MlflowException):
        model = client.get_registered_model(name)
        if found := _champion(model, None):
            version = client.get_model_version(name, found[0])
            words = Status.of(version, found[1]).words
            if model.tags.get(STATUS_TAG) != words and not _is_explanation(version):
                client.set_registered_model_tag(name, STATUS_TAG, words)


def _champion(model: RegisteredModel, alias: str | None) -> tuple[str, str] | None:
    """Give the number and the role of the version that is most likely in use."""
    aliases = {name: str(number) for name, number in model.aliases.items()}
    if alias:
        return (aliases[alias], alias) if alias in aliases else None
    latest = sorted(model.latest_versions or (), key=lambda version: -int(version.version))
    candidates = [
        (aliases[n], n) for usual in _USUAL_ALIASES for n in aliases if n.lower() == usual
    ]
    candidates += [
        (str(v.version), "Production") for v in latest if v.current_stage == "Production"
    ]
    candidates += [(aliases[n], n) for n in sorted(aliases) if n.lower() not in _NOT_SERVING]
    candidates += [(str(version.version), "latest") for version in latest]
    return next(iter(candidates), None)


def _described_verdict(description: str) -> str:
    """Release 0.3.0 stored an explanation's verdict only as a sentence."""
    sentence = description.rpartition("\nVerdict: ")[2]
    return next((word for start, word in _SENTENCES.items() if sentence.startswith(start)), "done")


def _is_explanation(version: ModelVersion) -> bool:
    return bool(version.tags.get(KIND_TAG) == "surrogate")
